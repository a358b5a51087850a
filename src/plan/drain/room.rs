//! When an emptied machine may go before its Pods are ready: only when its going is what lets them run.

use crate::plan::capacity::{resize, victims};
use crate::plan::ledger::{Account, Ledger, MovedPod};
use crate::plan::pod_rules::Occupants;
use crate::plan::run::Rollout;

#[derive(Clone, Copy)]
pub struct Room {
    /// Nothing new can boot until a drained machine has gone.
    is_stuck_at_ceiling: bool,
    is_below_size: bool,
    /// Nothing so far suggests that another new Node would be of no use.
    another_node_may_help: bool,
}

impl Room {
    pub fn of(rollout: &Rollout, ledger: &Ledger) -> Self {
        let is_stuck_at_ceiling = is_stuck_at_ceiling(rollout);
        let is_below_size = is_stuck_at_ceiling && victims::serving(rollout).all < rollout.desired();
        let is_on_trial = |account: &Account| account.awaited().any(MovedPod::is_on_new_node);
        let lacks_room = ledger.short_accounts().any(Account::lacks_room);
        let another_node_may_help =
            lacks_room && !ledger.short_accounts().any(is_on_trial) && !has_empty_new_node(rollout);
        Self { is_stuck_at_ceiling, is_below_size, another_node_may_help }
    }

    /// Whether the pool stays below its size until a drained machine has gone.
    pub fn is_lacking(self) -> bool {
        self.is_below_size
    }

    /// Whether the canary cannot boot until a drained machine has gone, which would otherwise wait for that canary.
    pub fn is_lacking_for_canary(self, rollout: &Rollout) -> bool {
        rollout.rules.canary.is_some() && self.is_stuck_at_ceiling
    }

    /// Whether the workload's Pods can start only after a drained machine has gone, so that waiting would never end.
    pub fn depends_on_a_deletion(self, account: &Account) -> bool {
        let is_homeless = |moved: &MovedPod| moved.pod.is_unschedulable;
        if !account.lacks_room() || !account.awaited().all(is_homeless) {
            return false;
        }
        let is_spread = account.awaited().all(|moved| moved.pod.shape.needs.spreads_over_cordoned_nodes);
        is_spread && account.is_proven || self.is_below_size && self.another_node_may_help
    }
}

fn is_stuck_at_ceiling(rollout: &Rollout) -> bool {
    let Some(target) = rollout.view.target else { return false };
    let wants_more = target.set.replicas < rollout.rules.canary.unwrap_or(rollout.desired());
    let is_booting = target.healthy() < target.set.replicas;
    let is_being_freed = rollout.view.sets.iter().any(|set| set.doomed() + set.leaving() > 0);
    wants_more && !is_booting && !is_being_freed && resize::room(rollout, true) == 0
}

/// A Pod that finds no place beside an empty new Node would find none on a second.
fn has_empty_new_node(rollout: &Rollout) -> bool {
    let healthy = rollout.view.target.into_iter().flat_map(|target| target.members.healthy());
    let mut new_machines = healthy.filter(|machine| !rollout.record.is_bystander(machine));
    new_machines.any(|machine| rollout.occupants(machine).is_some_and(Occupants::is_empty))
}
