//! Chooses the Pods that move now. Each workload tries the new class with one Pod before it sends more.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::context::Context;
use super::surge::{self, Replacements, Way};
use super::{fit, scout};
use crate::model::objects::Machine;
use crate::model::pods::{Pod, WorkloadId};
use crate::model::values::Time;
use crate::plan::ledger::Account;
use crate::plan::pod_rules::{Effect, Obstacle, gravest_obstacle, obstacles};
use crate::plan::run::Memory;
use crate::plan::step::Step;

/// A budget's own change lets a refused eviction be tried again at once. This is for a refusal with any other cause.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// The Pods of a Node that is Ready again get this long to follow, before they count as down.
const PODS_FOLLOW_NODE_WITHIN: Duration = Duration::from_secs(15);

/// What one look over the withdrawn machines has chosen.
pub struct Choice<'a> {
    pub to_evict: Vec<(&'a Machine, &'a Pod)>,
    pub to_surge: Vec<(&'a Machine, &'a Pod)>,
    /// What there is to wait for if nothing was chosen.
    pub wait: Step,
}

pub fn choose<'a>(context: &'a Context<'a>, memory: &Memory) -> Choice<'a> {
    let mut round = Round::new(context, memory);
    // The fullest machine comes last. Under a budget the first is then done, and can be replaced, as early as can be.
    let mut machines: Vec<&Machine> = context.withdrawn.iter().map(|(_, machine)| *machine).collect();
    machines.sort_by_cached_key(|machine| context.occupants(machine).to_move().count());
    for machine in machines {
        round.choose_from(machine);
    }
    let Round { chosen: mut to_evict, mut to_surge, replacements, look_again, .. } = round;
    if let Some(scout) = scout::only_one_to_go(context, &to_evict, &to_surge) {
        to_evict.retain(|(_, pod)| scout.allows(pod));
        to_surge.retain(|(_, pod)| scout.allows(pod));
    }
    let settling =
        Step::for_any(replacements.values().flatten(), |workload| workload.await_settling(memory, context.rollout.now));
    let wait = settling.meanwhile(|| Step::wait_until(look_again, "a Pod is not due to be evicted yet"));
    Choice { to_evict, to_surge, wait }
}

/// One look over the Pods of the withdrawn machines.
struct Round<'a, 'm> {
    context: &'a Context<'a>,
    memory: &'m Memory,
    chosen: Vec<(&'a Machine, &'a Pod)>,
    to_surge: Vec<(&'a Machine, &'a Pod)>,
    /// How many of those each workload has.
    surging: HashMap<WorkloadId, u32>,
    /// For each workload with Pods that are out, less what this round takes.
    replacements: BTreeMap<WorkloadId, Option<Replacements<'a>>>,
    /// How many ready Pods have been chosen of each budget, and of each workload.
    spent: HashMap<&'a str, u32>,
    spared: HashMap<WorkloadId, u32>,
    /// The protected Pod of each workload that has been asked for. Its operator may move it at any moment.
    asked_for: HashMap<WorkloadId, &'a str>,
    look_again: Option<Time>,
}

impl<'a, 'm> Round<'a, 'm> {
    fn new(context: &'a Context<'a>, memory: &'m Memory) -> Self {
        let on_withdrawn_machines =
            context.withdrawn.iter().flat_map(|(_, machine)| context.occupants(machine).to_move());
        let refused = on_withdrawn_machines.filter(|pod| memory.course.drains.refusals.contains_key(pod.name()));
        let protected = refused.filter(|pod| pod.is_ready() && is_protected(context, pod));
        let asked_for = protected.filter_map(|pod| Some((pod.replica_of()?, pod.name()))).collect();
        let (spent, spared) = (HashMap::new(), HashMap::new());
        Self {
            context,
            memory,
            chosen: Vec::new(),
            to_surge: Vec::new(),
            surging: HashMap::new(),
            replacements: BTreeMap::new(),
            spent,
            spared,
            asked_for,
            look_again: None,
        }
    }

    fn choose_from(&mut self, machine: &'a Machine) {
        let (context, occupants) = (self.context, self.context.occupants(machine));
        let Some(node) = occupants.node.filter(|node| node.is_ready) else { return };
        let effect = occupants.effect();
        let mut pods = context.pods_left(self.memory, machine);
        // Moving the others would disturb them for a machine that may never go.
        pods.retain(|pod| match effect {
            Some(Effect::Pinned) => false,
            Some(Effect::Protected) => is_protected(context, pod) || pod.is_out() && !pod.is_terminating(),
            _ => !pod.is_terminating(),
        });
        let mut ready_here: HashMap<WorkloadId, u32> = HashMap::new();
        for workload in pods.iter().filter(|pod| pod.is_ready()).filter_map(|pod| pod.replica_of()) {
            *ready_here.entry(workload).or_default() += 1;
        }
        let lone_pods_wait = scout::lone_pods_wait(context, &pods);
        for pod in pods {
            if pod.is_out() && pod.is_ready() {
                self.evict_if_replaced(machine, pod);
                continue;
            }
            match surge::way_of(context, self.memory, pod, &self.surging) {
                Way::Evict => {}
                Way::Wait => continue,
                Way::Surge => {
                    self.to_surge.push((machine, pod));
                    *self.surging.entry(pod.replica_of().unwrap_or_default()).or_default() += 1;
                    continue;
                }
            }
            let obstacle = gravest_obstacle(context.pods, pod, context.rollout.now);
            let may_move = !obstacles(context.pods, pod, context.rollout.now).any(Obstacle::rules_eviction_out)
                && (pod.is_ready() || self.has_come(node.readiness_changed + PODS_FOLLOW_NODE_WITHIN))
                && (obstacle != Some(Obstacle::Task) || self.task_has_had_its_time(machine))
                && !(lone_pods_wait && scout::is_lone(context, pod))
                && self.workload_can_spare(pod, &ready_here)
                && self.volumes_are_free(machine, pod)
                && self.is_worth_asking(pod)
                && fit::why_homeless(context, pod).is_none();
            if may_move {
                self.choose(machine, pod);
            }
        }
    }

    fn evict_if_replaced(&mut self, machine: &'a Machine, pod: &'a Pod) {
        let Some(workload) = pod.replica_of() else { return };
        let known =
            self.replacements.entry(workload).or_insert_with(|| Replacements::of(self.context, self.memory, workload));
        if known.as_ref().is_some_and(|replacements| replacements.spare > 0) && self.is_worth_asking(pod) {
            self.replacements.get_mut(&workload).into_iter().flatten().for_each(|replacements| replacements.spare -= 1);
            self.choose(machine, pod);
        }
    }

    fn choose(&mut self, machine: &'a Machine, pod: &'a Pod) {
        self.chosen.push((machine, pod));
        if pod.is_ready() {
            if let Some(workload) = pod.replica_of() {
                *self.spared.entry(workload).or_default() += 1;
            }
            for budget in self.context.pods.budgets_of(pod) {
                *self.spent.entry(budget.name()).or_default() += 1;
            }
        }
    }

    /// Returns whether the time has come, and otherwise notes it for the next look.
    fn has_come(&mut self, time: Time) -> bool {
        let has_come = time <= self.context.rollout.now;
        if !has_come {
            self.look_again = Some(self.look_again.map_or(time, |earlier| earlier.min(time)));
        }
        has_come
    }

    fn task_has_had_its_time(&mut self, machine: &Machine) -> bool {
        let since = self.memory.course.drains.drains.get(machine.name()).map(|drain| drain.since);
        let timeout = self.context.rules.timeout.filter(|_| self.context.rollout.closure.is_none());
        since.zip(timeout).is_some_and(|(since, timeout)| self.has_come(since + timeout))
    }

    /// Until a workload has proved the new class, it gives up one ready Pod at a time. After that it gives up a quarter of
    /// them, or as many as it has on this machine, so that several drains cost it no more than one would.
    fn workload_can_spare(&self, pod: &Pod, ready_here: &HashMap<WorkloadId, u32>) -> bool {
        let Some(workload) = pod.replica_of().filter(|_| pod.is_ready()) else { return true };
        let account = self.context.ledger.account(workload);
        if account.is_some_and(|account| self.context.room.depends_on_a_deletion(account))
            && !is_protected(self.context, pod)
        {
            return true;
        }
        let has_asked_for_another = self.asked_for.get(&workload).is_some_and(|asked_for| *asked_for != pod.name());
        let spared = self.spared.get(&workload).copied().unwrap_or(0) + u32::from(has_asked_for_another);
        let most_away = match account.filter(|account| account.is_proven && !is_protected(self.context, pod)) {
            Some(account) => ready_here[&workload].max((account.up + account.away()) / 4),
            None => 1,
        };
        account.map_or(0, Account::away) + spared < most_away
    }

    /// Pods with volumes leave a Node one at a time. A Pod that is ready again has had its volumes attached.
    fn volumes_are_free(&self, machine: &Machine, pod: &Pod) -> bool {
        if !pod.shape.has_volumes {
            return true;
        }
        let context = self.context;
        let is_chosen = self.chosen.iter().any(|(_, other)| other.shape.has_volumes && other.node == pod.node);
        let is_on_its_way = |other: &Pod| other.is_terminating() && !other.overstays(context.rollout.now);
        let is_leaving =
            context.occupants(machine).to_move().any(|other| other.shape.has_volumes && is_on_its_way(other));
        let last = self.memory.course.drains.drains.get(machine.name()).and_then(|drain| drain.last_with_volumes);
        let last = last.and_then(|workload| context.ledger.account(workload));
        let is_attaching = last.is_some_and(|account| account.is_short() && !account.has_homeless_pod());
        !is_chosen && !is_leaving && !is_attaching
    }

    /// A budget that is only spent says when it allows the next eviction. One that forbids all is asked all the same.
    fn is_worth_asking(&mut self, pod: &'a Pod) -> bool {
        let (context, drains) = (self.context, &self.memory.course.drains);
        let mut is_news = false;
        for budget in context.pods.budgets_of(pod).filter(|_| !is_protected(context, pod)) {
            let spent = self.spent.get(budget.name()).copied().unwrap_or(0);
            if budget.holds_back(pod) || pod.is_ready() && spent >= budget.allowed {
                return false;
            }
            // The budget in view does not show our last eviction yet.
            match drains.tried_budgets.get(budget.name()) {
                Some(&(version, when)) if version == budget.meta.version && !self.has_come(when + RETRY_AFTER) => {
                    return false;
                }
                Some(&(version, _)) => is_news |= version != budget.meta.version,
                None => {}
            }
        }
        match drains.refusals.get(pod.name()) {
            Some(&(when, _)) if !is_news => self.has_come(when + RETRY_AFTER),
            _ => true,
        }
    }
}

fn is_protected(context: &Context, pod: &Pod) -> bool {
    obstacles(context.pods, pod, context.rollout.now).any(|obstacle| matches!(obstacle, Obstacle::BudgetForbids { .. }))
}
