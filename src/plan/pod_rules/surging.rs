//! Which Pods `--surge-pods` can spare, as far as the Pods and their budgets show.

use super::{Obstacle, obstacles};
use crate::model::pods::{DisruptionBudget, Pod, Pods};
use crate::model::values::Time;

/// Whether the Pod's ReplicaSet could run a second like it. Its Deployment's strategy and the room have a say too.
pub fn may_be_surged(pods: &Pods, pod: &Pod, now: Time) -> bool {
    let is_only_paced = |obstacle: Obstacle| !obstacle.rules_eviction_out();
    pod.shape.replica_set.is_some()
        && pod.is_ready()
        && !pod.shape.has_volumes
        && !pods.budgets_of(pod).any(DisruptionBudget::says_never)
        && obstacles(pods, pod, now).all(is_only_paced)
}
