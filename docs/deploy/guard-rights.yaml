# Has the shoot's gardener-resource-manager apply guard-in-shoot.yaml, which kustomization.yaml puts into this Secret.
apiVersion: resources.gardener.cloud/v1alpha1
kind: ManagedResource
metadata:
  name: mcmctl-guard
  namespace: shoot--dev--web
  labels:
    # Gardener deletes the ManagedResources that have this label when it deletes the shoot.
    origin: gardener
spec:
  secretRefs:
  - name: mcmctl-guard-in-shoot
