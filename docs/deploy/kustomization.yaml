# The guard of one shoot, for `kubectl apply -k` in the seed. Fill in the three values that are marked.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shoot--dev--web # 1: the shoot's control-plane namespace
images:
- name: mcmctl
  newName: mcmctl # 2: your image, built from the Dockerfile
patches:
- target: {kind: Deployment, name: mcmctl-guard}
  patch: |-
    - op: replace
      path: /spec/template/spec/volumes/0/projected/sources/0/secret/name
      value: generic-token-kubeconfig # 3: the Secret that MCM's Pod mounts, whose name ends in a hash
resources:
- guard.yaml
- guard-rights.yaml
- guard-monitoring.yaml
secretGenerator:
- name: mcmctl-guard-in-shoot
  files: [guard-in-shoot.yaml]
  options: {disableNameSuffixHash: true}
