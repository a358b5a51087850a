# `mcmctl guard` for one shoot, in the seed. Replace `shoot--dev--web` with the shoot's control-plane namespace.
#
# It needs an image of yours that has mcmctl as its entry point, and the Secret `mcmctl-guard-shoot`, whose key
# `kubeconfig` logs in to the shoot as someone with the role mcmctl-drain of rbac.yaml. Apply fence-policy.yaml first.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mcmctl-guard
  namespace: shoot--dev--web
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mcmctl-guard
  namespace: shoot--dev--web
rules:
- apiGroups: [machine.sapcloud.io]
  resources: [machinedeployments, machines]
  verbs: [get, list, watch, patch]
- apiGroups: [machine.sapcloud.io]
  resources: [machinesets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [machine.sapcloud.io]
  resources: [machinedeployments/status]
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
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mcmctl-guard
  namespace: shoot--dev--web
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mcmctl-guard}
subjects:
- {kind: ServiceAccount, name: mcmctl-guard, namespace: shoot--dev--web}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mcmctl-guard
  namespace: shoot--dev--web
spec:
  # A second guard of the same pools exits 6, so the old Pod has to end before the new one starts. An update that
  # comes in between waits.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: mcmctl-guard}
  template:
    metadata:
      labels:
        app: mcmctl-guard
        # Gardener's network policies let a Pod of this namespace reach only what its labels name.
        networking.gardener.cloud/to-dns: allowed
        networking.gardener.cloud/to-runtime-apiserver: allowed
        networking.resources.gardener.cloud/to-kube-apiserver-tcp-443: allowed
    spec:
      serviceAccountName: mcmctl-guard
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: mcmctl
        image: mcmctl:0.2.0
        # The gate is that the Pods become Ready on the new machines. A --check of your own needs `sh` in the image.
        # Up to Gardener v1.137, add --park=held.
        args: [guard, --all, --target-kubeconfig=/var/run/secrets/shoot/kubeconfig, --output=json]
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        resources:
          requests: {cpu: 50m, memory: 64Mi}
        volumeMounts:
        - {name: shoot, mountPath: /var/run/secrets/shoot, readOnly: true}
      volumes:
      - name: shoot
        secret: {secretName: mcmctl-guard-shoot}
