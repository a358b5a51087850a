//! Chooses the Pods to evict now. It never forces one, and lets each workload try the new class with one Pod first.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::context::Context;
use super::noting;
use crate::model::objects::{Kind, Machine};
use crate::model::pods::{Pod, WorkloadId};
use crate::model::request::{Request, Verb};
use crate::model::values::Time;
use crate::plan::forecast::{NewNode, Question, Refusal};
use crate::plan::gates::moved_pods;
use crate::plan::gates::node_template::{self, NODE_FINISHES_WITHIN};
use crate::plan::ledger::Account;
use crate::plan::marks;
use crate::plan::pod_rules::{Effect, Obstacle, gravest_obstacle, obstacles};
use crate::plan::run::{Memory, Rollout};
use crate::plan::step::{Action, Eviction, Step, Wait};

/// A budget's own change lets a refused eviction be tried again at once. This is for a refusal with any other cause.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// The Pods of a Node that is Ready again get this long to follow, before they count as down.
const PODS_FOLLOW_NODE_WITHIN: Duration = Duration::from_secs(15);
const MARKS_AT_ONCE: usize = 256;

pub fn next(context: &Context, memory: &mut Memory) -> Step {
    let mut round = Round::new(context, memory);
    // The fullest machine comes last. Under a budget the first is then done, and can be replaced, as early as can be.
    let mut machines: Vec<&Machine> = context.withdrawn.iter().map(|(_, machine)| *machine).collect();
    machines.sort_by_cached_key(|machine| context.occupants(machine).to_move().count());
    for machine in machines {
        round.choose_from(machine);
    }
    let Round { chosen, look_again, .. } = round;
    if chosen.is_empty() {
        return Step::wait_until(look_again, "a Pod is not due to be evicted yet");
    }
    let rollout = context.rollout;
    let finished_by = node_template::finished_by(rollout.view, rollout.surroundings, rollout.now);
    mark_nodes(context, memory)
        .then(|| Step::wait_until(finished_by, "a new Node has yet to get the labels of its template"))
        .then(|| await_first_node(context, &chosen))
        .then(|| noting::note_workloads(context, &chosen))
        .then(|| evict(context, memory, &chosen))
}

/// A Pod that is evicted before the first new Node is finished would be turned away, and a good class would fail.
fn await_first_node(context: &Context, chosen: &[(&Machine, &Pod)]) -> Step {
    let Rollout { view, record, now, .. } = *context.rollout;
    let first = view.target.and_then(|target| target.members.healthy().find(|machine| !record.is_bystander(machine)));
    let finished_by = first.map(|machine| machine.healthy_since + NODE_FINISHES_WITHIN);
    let is_meant_to_refuse = record.is_abort() || record.options.of_gate::<moved_pods::Flags>().allow_idle_canary;
    let Some(finished_by) = finished_by.filter(|time| *time > now && !is_meant_to_refuse) else { return Step::Done };
    let question =
        Question { view, record: Some(record), class: &Value::Null, nodes: context.nodes, pods: context.pods, now };
    let new_node = NewNode::of(&question);
    let refused = chosen.iter().find_map(|(_, pod)| Some((pod, new_node.refusal(pod).filter(Refusal::may_pass)?)));
    refused.map_or(Step::Done, |(pod, refusal)| {
        let awaited = format!("the first new Node to take {} ({})", pod.name(), refusal.in_words());
        Step::Wait(Wait::by_choice(&awaited, finished_by))
    })
}

/// One look over the Pods of the withdrawn machines.
struct Round<'a, 'm> {
    context: &'a Context<'a>,
    memory: &'m Memory,
    chosen: Vec<(&'a Machine, &'a Pod)>,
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
        Self { context, memory, chosen: Vec::new(), spent, spared, asked_for, look_again: None }
    }

    fn choose_from(&mut self, machine: &'a Machine) {
        let (context, occupants) = (self.context, self.context.occupants(machine));
        let Some(node) = occupants.node.filter(|node| node.is_ready) else { return };
        let effect = occupants.effect();
        let mut pods = context.pods_left(self.memory, machine);
        // Moving the others would disturb them for a machine that may never go.
        pods.retain(|pod| match effect {
            Some(Effect::Pinned) => false,
            Some(Effect::Protected) => is_protected(context, pod),
            _ => !pod.is_terminating(),
        });
        let mut ready_here: HashMap<WorkloadId, u32> = HashMap::new();
        for workload in pods.iter().filter(|pod| pod.is_ready()).filter_map(|pod| pod.replica_of()) {
            *ready_here.entry(workload).or_default() += 1;
        }
        for pod in pods {
            let obstacle = gravest_obstacle(context.pods, pod, context.rollout.now);
            let may_move = !obstacles(context.pods, pod, context.rollout.now).any(Obstacle::rules_eviction_out)
                && (pod.is_ready() || self.has_come(node.readiness_changed + PODS_FOLLOW_NODE_WITHIN))
                && (obstacle != Some(Obstacle::Task) || self.task_has_had_its_time(machine))
                && self.workload_can_spare(pod, &ready_here)
                && self.volumes_are_free(machine, pod)
                && self.is_worth_asking(pod);
            if may_move {
                self.choose(machine, pod);
            }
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
        since.zip(self.context.rules.timeout).is_some_and(|(since, timeout)| self.has_come(since + timeout))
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

/// The taint on the old Nodes is what sends a moved Pod to a new one, so it cannot be left to the background.
pub fn mark_nodes(context: &Context, memory: &mut Memory) -> Step {
    if memory.course.drains.nodes_are_marked {
        return Step::Done;
    }
    let requests: Vec<Request> = marks::during(context.rollout.view, context.nodes).take(MARKS_AT_ONCE).collect();
    memory.course.drains.nodes_are_marked = requests.is_empty();
    if requests.is_empty() {
        Step::Done
    } else {
        Step::Act(Action::Mark(requests), "the Pods that are moved should land on new Nodes")
    }
}

fn evict(context: &Context, memory: &mut Memory, chosen: &[(&Machine, &Pod)]) -> Step {
    let drains = &mut memory.course.drains;
    let mut evictions = Vec::new();
    for (machine, pod) in chosen {
        let workload = pod.replica_of();
        for budget in context.pods.budgets_of(pod) {
            drains.tried_budgets.insert(budget.name().to_owned(), (budget.meta.version, context.rollout.now));
        }
        if let Some(workload) = workload {
            drains.workloads.entry(workload).or_default().name.clone_from(&pod.shape.workload);
        }
        if let Some(drain) = drains.drains.get_mut(machine.name()) {
            let uids = || context.occupants(machine).to_move().map(|pod| pod.meta.uid.clone()).collect();
            drain.first_pods.get_or_insert_with(uids);
            if pod.is_ready() {
                drain.displaced.iter_mut().for_each(|displaced| displaced.extend(workload));
                drain.last_with_volumes = if pod.shape.has_volumes { workload } else { drain.last_with_volumes };
            }
        }
        let (pod_name, machine) = (pod.name().to_owned(), machine.name().to_owned());
        evictions.push(Eviction { pod: pod_name, machine, workload, request: request(pod) });
    }
    Step::Act(Action::Evict(evictions), "their workloads and budgets can spare these Pods")
}

/// The UID keeps the request from evicting a StatefulSet's next Pod, which has the same name.
pub fn request(pod: &Pod) -> Request {
    let (namespace, name) = pod.namespace_and_name();
    let eviction = json!({
        "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"namespace": namespace, "name": name},
        "deleteOptions": {"preconditions": {"uid": pod.meta.uid}},
    });
    Request::new(Kind::Pod, namespace, name, Verb::Create(eviction)).to("eviction")
}
