# Both use the service account of rbac.yaml, and an image of yours that has mcmctl as its entry point. Where the Nodes
# are in another cluster, mount its kubeconfig and add --target-kubeconfig to both.
#
# A rollout that may outlast a CI runner. When its Pod is evicted the pool is paused, and the next Pod continues.
apiVersion: batch/v1
kind: Job
metadata:
  name: roll-shard-a
  namespace: machines
spec:
  backoffLimit: 4
  podFailurePolicy: # Only an interruption is worth another try. Kubernetes before 1.26 ignores this.
    rules:
    - action: FailJob
      onExitCodes: {operator: In, values: [2, 3, 4, 5]}
  template:
    spec:
      serviceAccountName: mcmctl
      restartPolicy: Never
      containers:
      - name: mcmctl
        image: mcmctl:0.2.0
        args: [rolling-update, --selector=shard=a, --class=v2, --output=json]
        resources:
          requests: {cpu: 50m, memory: 64Mi}
---
# Hands the pools whose mcmctl was killed back to the controller, paused, so that they follow their replicas again.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: pause-stale-rollouts
  namespace: machines
spec:
  schedule: "*/5 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          serviceAccountName: mcmctl
          restartPolicy: Never
          containers:
          - name: mcmctl
            image: mcmctl:0.2.0
            args: [pause, --stale, --parallel=10, --output=json]
