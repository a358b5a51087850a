# The fence policy keeps the controller from rolling a pool in the moment after Gardener's reconcile, before mcmctl has
# taken hold again. A guard needs it, and so does a gate on a pool of Gardener's. It needs Kubernetes 1.30, and is
# applied once to the cluster that has the pools.
#
# It looks only at MachineSets that carry one of mcmctl's two marks. It is a seat belt and not access control: any
# client can call itself mcmctl or remove a mark, and the scale subresource, which the controller never uses, is open.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: mcmctl-fence
spec:
  # A policy that cannot be evaluated must not stop every pool of the seed. mcmctl tests it before it relies on it.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups: [machine.sapcloud.io]
      apiVersions: ["*"]
      resources: [machinesets]
      operations: [CREATE, UPDATE]
  matchConditions:
  - name: the-writer-is-not-mcmctl
    expression: request.?options.?fieldManager.orValue('') != 'mcmctl'
  # `mcmctl guard` marks the deployment, and the controller copies the mark to a set that it creates.
  # A control-plane migration restores a set with its marks and with no owner, and is let through.
  # A run marks the sets that it holds with its own ID. A later run replaces the fence, and so voids that mark.
  - name: the-set-is-guarded-or-held
    expression: >-
      request.operation == 'CREATE'
      ? object.metadata.?annotations[?'mcmctl/guard'].hasValue()
      && object.metadata.?ownerReferences.orValue([]).size() > 0
      : oldObject.metadata.?annotations[?'mcmctl/held'].hasValue()
      && oldObject.metadata.annotations[?'mcmctl/held'] == oldObject.metadata.annotations[?'mcmctl/fence']
  # mcmctl recognises a denial by the words "mcmctl's fence policy".
  validations:
  - expression: request.operation != 'CREATE'
    reason: Forbidden
    message: >-
      mcmctl's fence policy leaves the new MachineSets of a guarded pool to `mcmctl guard`;
      if no guard is running, `mcmctl release` frees the pool
  # The controller leaves out a `replicas` of 0.
  - expression: >-
      request.operation != 'UPDATE'
      || object.?spec.?replicas.orValue(0) == oldObject.?spec.?replicas.orValue(0)
    reason: Forbidden
    message: >-
      mcmctl's fence policy leaves the size of this MachineSet to the mcmctl that holds its pool;
      `mcmctl pause` or `mcmctl release` frees the pool
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: mcmctl-fence
spec:
  policyName: mcmctl-fence
  validationActions: [Deny]
