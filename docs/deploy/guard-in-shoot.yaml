# The guard's rights in the shoot, which are those of mcmctl-drain in rbac.yaml. For --surge-pods, add `patch` on Pods.
# Gardener applies this file there, through the ManagedResource of guard-rights.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mcmctl-guard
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
  name: mcmctl-guard
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mcmctl-guard}
subjects:
- {kind: ServiceAccount, name: mcmctl-guard, namespace: kube-system}
