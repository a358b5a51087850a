# The roles of rbac.yaml for every namespace at once, which is what -A needs. The service accounts are in the namespace
# mcmctl-system, which has to exist. In each shoot, bind mcmctl-drain of rbac.yaml to the user of that shoot's
# kubeconfig, or mcmctl-node-reader for a reader.
#
# mcmctl-seed-reader: get, status, history and --dry-run.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mcmctl-seed-reader
rules:
- apiGroups: [machine.sapcloud.io]
  resources: [machinedeployments, machinesets, machines]
  verbs: [get, list, watch]
- apiGroups: [machine.sapcloud.io]
  resources: [machineclasses]
  verbs: [get, list]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get]
---
# mcmctl-seed-operator: every command, except that -f cannot create MachineClasses. RBAC cannot tell mcmctl's Leases from
# the seed's others, so this role may change them all. To limit it, grant it with a RoleBinding in each shoot's namespace,
# and bind only mcmctl-seed-reader to the whole seed.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mcmctl-seed-operator
rules:
- apiGroups: [machine.sapcloud.io]
  resources: [machinedeployments, machines]
  verbs: [get, list, watch, patch]
- apiGroups: [machine.sapcloud.io]
  resources: [machinesets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [machine.sapcloud.io]
  resources: [machinedeployments/status, machinedeployments/scale, machinesets/scale]
  verbs: [patch]
- apiGroups: [machine.sapcloud.io]
  resources: [machineclasses]
  verbs: [get, list]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, patch, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mcmctl
  namespace: mcmctl-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mcmctl-reader
  namespace: mcmctl-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mcmctl-seed-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mcmctl-seed-operator}
subjects:
- {kind: ServiceAccount, name: mcmctl, namespace: mcmctl-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mcmctl-seed-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mcmctl-seed-reader}
subjects:
- {kind: ServiceAccount, name: mcmctl-reader, namespace: mcmctl-system}
---
# mcmctl-shoot-window, in the pools' cluster: what --window shoot needs. A Cluster has the whole spec of its Shoot, so the
# role is bound to nobody. To limit it to one shoot, add its namespace under resourceNames. To bind it:
#   kubectl create clusterrolebinding mcmctl-shoot-window --clusterrole mcmctl-shoot-window --serviceaccount NAMESPACE:mcmctl
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mcmctl-shoot-window
rules:
- apiGroups: [extensions.gardener.cloud]
  resources: [clusters]
  verbs: [get]
