# `mcmctl guard` for one shoot, in the seed. kustomization.yaml applies it with all that it needs; see ../guard.md.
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
# Gardener's token requestor makes this ServiceAccount in the shoot, and keeps a fresh token of it in this Secret.
apiVersion: v1
kind: Secret
metadata:
  name: shoot-access-mcmctl-guard
  namespace: shoot--dev--web
  labels:
    resources.gardener.cloud/class: shoot
    resources.gardener.cloud/purpose: token-requestor
  annotations:
    serviceaccount.resources.gardener.cloud/name: mcmctl-guard
    serviceaccount.resources.gardener.cloud/namespace: kube-system
---
apiVersion: v1
kind: Service
metadata:
  name: mcmctl-guard
  namespace: shoot--dev--web
  labels: {app: mcmctl-guard}
  annotations:
    networking.resources.gardener.cloud/from-all-scrape-targets-allowed-ports: '[{"protocol":"TCP","port":8080}]'
spec:
  # A guard that is not ready is the one whose metrics matter.
  publishNotReadyAddresses: true
  selector: {app: mcmctl-guard}
  ports:
  - {name: metrics, port: 8080}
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
      # That of MCM, whose updates wait for the guard.
      priorityClassName: gardener-system-300
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: mcmctl
        image: mcmctl:0.2.0
        args:
        - guard
        - --all
        - --target-kubeconfig=/var/run/secrets/gardener.cloud/shoot/generic-kubeconfig/kubeconfig
        - --listen=:8080
        - --output=json
        ports:
        - {name: metrics, containerPort: 8080}
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          timeoutSeconds: 5
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        resources:
          requests: {cpu: 50m, memory: 64Mi}
        volumeMounts:
        - {name: shoot, mountPath: /var/run/secrets/gardener.cloud/shoot/generic-kubeconfig, readOnly: true}
      volumes:
      - name: shoot
        projected:
          sources:
          - secret:
              name: generic-token-kubeconfig
              items: [{key: kubeconfig, path: kubeconfig}]
          - secret:
              name: shoot-access-mcmctl-guard
              items: [{key: token, path: token}]
