//! The labels, annotations and other fixed names that MCM, its neighbours and mcmctl put on objects.

pub const API_VERSION: &str = "machine.sapcloud.io/v1alpha1";
pub const FINALIZER: &str = "machine.sapcloud.io/machine-controller-manager";
/// A strategy type that MCM does not know, which makes it ignore the deployment.
pub const HELD_STRATEGY: &str = "External";

pub const HASH: &str = "machine-template-hash";
pub const NODE: &str = "node";
/// On a Node: the name of its Machine.
pub const MACHINE_NAME: &str = "node.gardener.cloud/machine-name";
pub const FREEZE: &str = "freeze";
/// On a Machine: MCM deletes it without a drain.
pub const FORCE_DELETION: &str = "force-deletion";
pub const GARDENER_POOL: &str = "worker.gardener.cloud/pool";

pub const REVISION: &str = "deployment.kubernetes.io/revision";
pub const REVISION_HISTORY: &str = "deployment.kubernetes.io/revision-history";
pub const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
pub const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";
pub const CHANGE_CAUSE: &str = "kubernetes.io/change-cause";
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub const PRIORITY: &str = "machinepriority.machine.sapcloud.io";
pub const MARKED_FOR_DELETION: &str = "machine.sapcloud.io/marked-for-deletion-time";
pub const TRIGGER_DELETION: &str = "node.machine.sapcloud.io/trigger-deletion-by-mcm";
pub const UNFREEZE: &str = "safety.machine.sapcloud.io/unfreeze";
/// On a set, this deletes its marked Machines whatever `replicas` says.
pub const SCALER_TIME: &str = "machine.sapcloud.io/last-deployment-replica-change-by-scaler-time";
/// The taint on old Nodes, and the annotation by which MCM notes that a set's Nodes have it.
pub const TAINT: &str = "deployment.machine.sapcloud.io/prefer-no-schedule";
/// Gardener's taint on a new Node. MCM keeps the Machine pending for as long as it is there.
pub const CRITICAL_COMPONENTS: &str = "node.gardener.cloud/critical-components-not-ready";
pub const SHIELD: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/// Marks [`SHIELD`] as set by a rollout, and so as removable.
pub const SHIELD_BY_ROLLOUT: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled-by-mcm";

const OUR_PREFIX: &str = "mcmctl/";
pub const RECORD: &str = "mcmctl/rollout";
pub const FENCE: &str = "mcmctl/fence";
/// On a set: the fence policy lets nobody else resize it. It counts only while it equals the set's fence, so a
/// release that does not know it voids it by taking the pool over.
pub const HELD: &str = "mcmctl/held";
/// On a deployment that `guard` watches. MCM copies it to a set that it creates, which the fence policy then denies.
pub const GUARD: &str = "mcmctl/guard";
/// On the Lease of a guarded pool: the name of the Lease that its guard renews for all of its pools.
pub const PULSE: &str = "mcmctl/pulse";
pub const HISTORY: &str = "mcmctl/history";
/// On a Lease of its own: the last runs of a pool.
pub const RUNS: &str = "mcmctl/runs";
pub const RESTART: &str = "mcmctl/restart";
/// On a pool: who has locked it, why and until when.
pub const LOCK: &str = "mcmctl/lock";
/// On a set: the revision number that a rollback gave it.
pub const ROLLBACK_REVISION: &str = "mcmctl/rollback-revision";
/// On a set: the revision number under which its rollout was given up.
pub const GIVEN_UP_REVISION: &str = "mcmctl/given-up-revision";
/// On a Machine that a drain has taken out of service: `draining`, or the time at which it was drained.
pub const DRAIN: &str = "mcmctl/drain";
/// On a Node that mcmctl has cordoned, as opposed to a person: the pool that is being rolled.
pub const CORDON: &str = "mcmctl/cordon";
/// A label on a Pod that `--surge-pods` has taken out of its ReplicaSet: the `pod-template-hash` to put back.
pub const SURGED: &str = "mcmctl/surged";
/// On the same Pod: which run did that, and when.
pub const SURGE: &str = "mcmctl/surge";
/// On a Pod whose deletion cost mcmctl has lowered: the cost to put back.
pub const COST_BEFORE: &str = "mcmctl/cost-before";
/// On a Machine that `replace` has taken out of its set, so that the set builds another: the name of that set.
pub const DETACHED: &str = "mcmctl/detached";
/// On a set that a stop has taken out of its deployment, so that the paused controller leaves it alone.
pub const ASIDE: &str = "mcmctl/aside";
/// On a deployment: the Machines and Nodes that `replace` has been asked to replace.
pub const REPLACED: &str = "mcmctl/replaced";
/// On a Machine whose priority mcmctl lowered: the priority to put back.
pub const PRIORITY_BEFORE: &str = "mcmctl/priority-before";

/// Whether an annotation travels between a deployment and its sets.
pub fn is_copied(key: &str) -> bool {
    const STAYS: [&str; 9] = [
        LAST_APPLIED,
        REVISION,
        REVISION_HISTORY,
        DESIRED_REPLICAS,
        MAX_REPLICAS,
        TAINT,
        UNFREEZE,
        TRIGGER_DELETION,
        SCALER_TIME,
    ];
    !STAYS.contains(&key) && !key.starts_with(OUR_PREFIX)
}
