//! The order in which the workloads try a new class: one Pod in all, then one of each workload, and lone Pods last.

use std::cmp::Reverse;

use super::context::Context;
use crate::model::objects::Machine;
use crate::model::pods::Pod;
use crate::plan::gates::moved_pods;
use crate::plan::ledger::Account;
use crate::plan::pod_rules::{Effect, gravest_obstacle, may_be_surged};
use crate::plan::run::Rollout;

/// The greater it is, the less the Pod's workload would miss it.
pub type Fitness = (bool, bool, u32, bool);

fn serves(pod: &Pod) -> bool {
    pod.is_ready() && pod.replica_of().is_some() && !pod.is_out()
}

/// Whether nothing but its turn keeps the Pod from moving.
fn is_free_to_move(context: &Context, pod: &Pod) -> bool {
    let obstacle = gravest_obstacle(context.pods, pod, context.rollout.now);
    serves(pod) && obstacle.is_none_or(|obstacle| obstacle.effect() <= Effect::Reluctant)
}

fn size_of_workload(context: &Context, pod: &Pod) -> u32 {
    let Some(workload) = pod.replica_of() else { return 0 };
    context.ledger.account(workload).map_or(0, |account| account.noted.ready).max(context.pods.ready_count(workload))
}

fn fitness(context: &Context, pod: &Pod) -> Fitness {
    let Rollout { record, now, .. } = *context.rollout;
    let may_cost_nothing = record.options.surges_pods() && may_be_surged(context.pods, pod, now);
    (may_cost_nothing, is_free_to_move(context, pod), size_of_workload(context, pod), !pod.shape.has_volumes)
}

/// How good a scout the machine could send, if any.
pub fn best_on(context: &Context, machine: &Machine) -> Option<Fitness> {
    context.occupants(machine).to_move().filter(|pod| serves(pod)).map(|pod| fitness(context, pod)).max()
}

/// Whether a Pod is out to try the class. One that can start only after a drained machine has gone holds up no other.
fn is_on_trial(context: &Context, account: &Account) -> bool {
    !account.is_proven && !context.room.depends_on_a_deletion(account)
}

fn is_scouting(context: &Context) -> bool {
    let options = context.rollout.record.options.of_gate::<moved_pods::Flags>();
    // New Nodes that are meant to turn the Pods away would keep the pool scouting to its end.
    context.needs_evidence() && !options.allow_idle_canary
}

/// The name of the one Pod that may leave while it serves, if any may.
#[derive(Clone, Copy)]
pub struct Scout<'a>(Option<&'a str>);

impl Scout<'_> {
    /// A Pod that is down or has been replaced needs no scout.
    pub fn allows(self, pod: &Pod) -> bool {
        !serves(pod) || self.0 == Some(pod.name())
    }
}

/// Chooses among these Pods until a moved one is steady on the new class. A Pod that is surged costs nothing.
pub fn only_one_to_go<'a>(
    context: &Context,
    to_evict: &[(&Machine, &'a Pod)],
    to_surge: &[(&Machine, &'a Pod)],
) -> Option<Scout<'a>> {
    let is_one_away = context.ledger.short_accounts().any(|account| is_on_trial(context, account));
    if !is_scouting(context) || !is_one_away && !context.ledger.is_complete() {
        return None;
    }
    let fittest = |chosen: &[(&Machine, &'a Pod)]| {
        chosen.iter().map(|(_, pod)| *pod).filter(|pod| serves(pod)).min_by_key(|pod| Reverse(fitness(context, pod)))
    };
    Some(Scout(fittest(to_surge).or_else(|| fittest(to_evict)).filter(|_| !is_one_away).map(Pod::name)))
}

/// Whether the Pod's workload would be down without it.
pub fn is_lone(context: &Context, pod: &Pod) -> bool {
    serves(pod) && size_of_workload(context, pod) == 1
}

/// Whether the lone Pods of a machine have to wait: for the other Pods that are leaving it, or for those on trial.
pub fn lone_pods_wait(context: &Context, leaving: &[&Pod]) -> bool {
    if context.rollout.record.is_abort() || !leaving.iter().any(|pod| is_lone(context, pod)) {
        return false;
    }
    let goes_first = |pod: &Pod| is_free_to_move(context, pod) && !is_lone(context, pod);
    let has_better_scout = |machine: &Machine| {
        let occupants = context.occupants(machine);
        occupants.effect() < Some(Effect::Protected) && occupants.to_move().any(goes_first)
    };
    // One lone Pod that is on its way is no reason for the next to wait.
    let is_awaited = |account: &Account| account.noted.ready > 1 && is_on_trial(context, account);
    leaving.iter().any(|pod| goes_first(pod))
        || context.ledger.short_accounts().any(is_awaited)
        || is_scouting(context) && context.withdrawn.iter().any(|(_, machine)| has_better_scout(machine))
}

/// Whether a drain that stands still may be waiting for another's Pods to try the class.
pub fn holds_others_up(context: &Context) -> bool {
    !context.rollout.record.is_abort() && context.ledger.short_accounts().any(|account| is_on_trial(context, account))
}
