# The CronJob of jobs.yaml for every namespace at once. It uses the service account of rbac-seed-wide.yaml, and an image
# of yours that has mcmctl as its entry point.
#
# Without a shoot's kubeconfig it cannot lift the cordons of a run that was killed in mid-drain. It then leaves that pool
# held, says so and exits 1. To lift them too, mount the kubeconfigs and add --target-kubeconfig=/shoots/{namespace}.yaml.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: pause-stale-rollouts
  namespace: mcmctl-system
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
            args: [pause, --stale, --all-namespaces, --all, --parallel=10, --output=json]
