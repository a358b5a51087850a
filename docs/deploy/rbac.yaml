# The least rights for each way of using mcmctl. Replace the namespace `machines` with that of your pools.
# rbac-seed-wide.yaml has the roles for -A.
#
# mcmctl-reader: get, status, history and --dry-run.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mcmctl-reader
  namespace: machines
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
# mcmctl-operator: every command.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mcmctl-operator
  namespace: machines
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
  verbs: [get, list, create] # create is only for -f with MachineClasses
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, patch, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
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
---
# mcmctl-target, in the cluster that the Nodes are in, is enough for --no-drain, pause and scale.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mcmctl-target
rules:
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch, patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mcmctl
  namespace: machines
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mcmctl-reader
  namespace: machines
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mcmctl-target
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mcmctl-target}
subjects:
- {kind: ServiceAccount, name: mcmctl, namespace: machines}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mcmctl-operator
  namespace: machines
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mcmctl-operator}
subjects:
- {kind: ServiceAccount, name: mcmctl, namespace: machines}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mcmctl-reader
  namespace: machines
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mcmctl-reader}
subjects:
- {kind: ServiceAccount, name: mcmctl-reader, namespace: machines}
---
# mcmctl-drain, in the cluster that the Nodes are in: every command. It includes all of mcmctl-target.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mcmctl-drain
rules:
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch, patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, delete] # delete is only for dead Pods that block the way back
- apiGroups: [""]
  resources: [persistentvolumeclaims, persistentvolumes]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments, statefulsets, replicasets]
  verbs: [get]
- apiGroups: [""]
  resources: [events]
  verbs: [create] # optional: it tells the owners of a Pod why it was evicted
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mcmctl-drain
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mcmctl-drain}
subjects:
- {kind: ServiceAccount, name: mcmctl, namespace: machines}
---
# mcmctl-surge-pods, in the cluster that the Nodes are in: what --surge-pods needs on top of mcmctl-drain. It allows
# any change to any Pod's labels and image, so it is bound to nobody. To bind it:
#   kubectl create clusterrolebinding mcmctl-surge-pods --clusterrole mcmctl-surge-pods --serviceaccount NAMESPACE:mcmctl
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mcmctl-surge-pods
rules:
- apiGroups: [""]
  resources: [pods]
  verbs: [patch]
---
# mcmctl-node-reader, in the cluster that the Nodes are in: what status and --dry-run need in order to see the Pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mcmctl-node-reader
rules:
- apiGroups: [""]
  resources: [nodes, pods, persistentvolumeclaims, persistentvolumes]
  verbs: [get, list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mcmctl-node-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mcmctl-node-reader}
subjects:
- {kind: ServiceAccount, name: mcmctl-reader, namespace: machines}
