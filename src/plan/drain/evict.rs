//! Chooses the Pods to evict now. It never forces one, and lets each workload try the new class with one Pod first.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde_json::json;

use super::obstacle::Obstacle;
use super::site::Site;
use crate::model::objects::kind::Kind;
use crate::model::objects::machine::Machine;
use crate::model::pods::owner::WorkloadId;
use crate::model::pods::pod::{Pod, PodPhase, Role};
use crate::model::request::{Request, Verb};
use crate::model::stored::record::Record;
use crate::model::values::time::Time;
use crate::plan::gates::node_template;
use crate::plan::marks;
use crate::plan::run::memory::Memory;
use crate::plan::run::storage;
use crate::plan::step::{Action, Eviction, Step};

/// A budget's own change lets a refused eviction be tried again at once. This is for a refusal with any other cause.
const RETRY_AFTER: Duration = Duration::from_secs(5);
const MARKS_AT_ONCE: usize = 256;

pub fn next(site: &Site, memory: &mut Memory) -> Step {
    note_proven_workloads(site, memory);
    let mut round = Round {
        site,
        memory,
        has_no_room: site.has_no_room(),
        chosen: Vec::new(),
        spent: HashMap::new(),
        spared: HashMap::new(),
        look_again: None,
    };
    // The fullest machine comes last. Under a budget the first is then done, and can be replaced, as early as can be.
    let mut machines: Vec<&Machine> = site.withdrawn.iter().map(|(_, machine)| *machine).collect();
    machines.sort_by_cached_key(|machine| site.pods_to_move(machine).count());
    for machine in machines {
        round.choose_from(machine);
    }
    let Round { chosen, look_again, .. } = round;
    if chosen.is_empty() {
        return Step::wait_until(look_again, "a Pod is not due to be evicted yet");
    }
    let rollout = site.rollout;
    let finished_by = node_template::finished_by(rollout.view, rollout.surroundings, rollout.now);
    mark_nodes(site, memory)
        .then(|| Step::wait_until(finished_by, "a new Node has yet to get the labels of its template"))
        .then(|| note_ready_pods(site, memory, &chosen))
        .then(|| evict(site, memory, &chosen))
}

/// A workload has proved the new class when one of its Pods is ready on a Node that the rollout has brought.
fn note_proven_workloads(site: &Site, memory: &mut Memory) {
    let recovery = site.recovery(memory);
    let is_in_question = |workload: &WorkloadId| {
        !memory.course.drains.proven_workloads.contains(workload) && !recovery.is_short(*workload)
    };
    let in_question: Vec<WorkloadId> =
        site.rollout.record.ready_before.keys().copied().filter(is_in_question).collect();
    let Some(target) = site.rollout.view.target.filter(|_| !in_question.is_empty()) else { return };
    let new_machines = target.members.healthy().filter(|machine| !site.rollout.record.is_bystander(machine));
    let new_nodes: HashSet<&str> = new_machines.filter_map(Machine::node).collect();
    let runs_on_target = |workload: &WorkloadId| {
        site.pods.workload(*workload).is_some_and(|replicas| replicas.ready().any(|pod| new_nodes.contains(&*pod.node)))
    };
    memory.course.drains.proven_workloads.extend(in_question.into_iter().filter(runs_on_target));
}

/// One look over the Pods of the withdrawn machines.
struct Round<'a, 'm> {
    site: &'a Site<'a>,
    memory: &'m Memory,
    has_no_room: bool,
    chosen: Vec<(&'a Machine, &'a Pod)>,
    /// How many ready Pods have been chosen of each budget, and of each workload.
    spent: HashMap<&'a str, u32>,
    spared: HashMap<WorkloadId, u32>,
    look_again: Option<Time>,
}

impl<'a> Round<'a, '_> {
    fn choose_from(&mut self, machine: &'a Machine) {
        let pods = self.site.pods_to_move(machine);
        // Moving the others would disturb them for a machine that cannot go anyway.
        if pods.clone().filter_map(|pod| Obstacle::of(self.site.pods, pod)).any(|obstacle| obstacle.is_lasting()) {
            return;
        }
        let mut ready_here: HashMap<WorkloadId, u32> = HashMap::new();
        for workload in pods.clone().filter(|pod| pod.is_ready()).filter_map(Pod::replica_of) {
            *ready_here.entry(workload).or_default() += 1;
        }
        for pod in pods.filter(|pod| !pod.is_terminating()) {
            let may_move = self.job_has_had_its_time(machine, pod)
                && self.workload_can_spare(pod, &ready_here)
                && self.volumes_are_free(machine, pod)
                && self.budgets_allow(pod);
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
            for budget in self.site.pods.budgets_of(pod) {
                *self.spent.entry(budget.name()).or_default() += 1;
            }
        }
    }

    /// Returns whether the time has come, and otherwise notes it for the next look.
    fn has_come(&mut self, time: Time) -> bool {
        let has_come = time <= self.site.rollout.now;
        if !has_come {
            self.look_again = Some(self.look_again.map_or(time, |earlier| earlier.min(time)));
        }
        has_come
    }

    fn job_has_had_its_time(&mut self, machine: &Machine, pod: &Pod) -> bool {
        if pod.shape.role != Role::Job || pod.phase != PodPhase::Running {
            return true;
        }
        let since = self.memory.course.drains.drains.get(machine.name()).map(|drain| drain.since);
        since.zip(self.site.rules.timeout).is_some_and(|(since, timeout)| self.has_come(since + timeout))
    }

    /// Until a workload has run on the new class, it gives up one ready Pod at a time. After that it gives up a quarter
    /// of them, or as many as it has on this machine, so that several drains cost it no more than one would.
    fn workload_can_spare(&self, pod: &Pod, ready_here: &HashMap<WorkloadId, u32>) -> bool {
        let Some(workload) = pod.replica_of().filter(|_| pod.is_ready()) else { return true };
        let recovery = self.site.recovery(self.memory);
        // With no room, its Pods cannot start before this machine has gone, so waiting for that would never end.
        if self.has_no_room && recovery.lacks_room(workload) {
            return true;
        }
        let ready = self.site.pods.ready_count(workload);
        let whole = recovery.expected(workload).max(ready);
        let away = whole - ready + self.spared.get(&workload).copied().unwrap_or(0);
        let is_proven = self.memory.course.drains.proven_workloads.contains(&workload);
        let most_away = if is_proven { ready_here[&workload].max(whole / 4) } else { 1 };
        away < most_away
    }

    /// Pods with volumes leave a Node one at a time. A Pod that is ready again has had its volumes attached.
    fn volumes_are_free(&self, machine: &Machine, pod: &Pod) -> bool {
        if !pod.shape.has_volumes {
            return true;
        }
        let is_chosen = self.chosen.iter().any(|(_, other)| other.shape.has_volumes && other.node == pod.node);
        let is_leaving = self.site.pods_to_move(machine).any(|other| other.shape.has_volumes && other.is_terminating());
        let recovery = self.site.recovery(self.memory);
        let last = self.memory.course.drains.drains.get(machine.name()).and_then(|drain| drain.last_with_volumes);
        let is_attaching = last.is_some_and(|workload| recovery.is_short(workload) && !recovery.lacks_room(workload));
        !is_chosen && !is_leaving && !is_attaching
    }

    fn budgets_allow(&mut self, pod: &'a Pod) -> bool {
        let (pods, drains) = (self.site.pods, &self.memory.course.drains);
        let mut is_news = false;
        for budget in pods.budgets_of(pod) {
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

/// The taint on the old Nodes is what sends a moved Pod to a new one, so it cannot be left to the background.
pub fn mark_nodes(site: &Site, memory: &mut Memory) -> Step {
    if memory.course.drains.nodes_are_marked {
        return Step::Done;
    }
    let requests: Vec<Request> = marks::during(site.rollout.view, site.nodes).take(MARKS_AT_ONCE).collect();
    memory.course.drains.nodes_are_marked = requests.is_empty();
    Step::write_all(requests, "the Pods that are moved should land on new Nodes")
}

/// Writes down how ready the workloads are before they lose a Pod. After a crash nothing else could tell.
fn note_ready_pods(site: &Site, memory: &Memory, chosen: &[(&Machine, &Pod)]) -> Step {
    let record = site.rollout.record;
    let is_out_of_date =
        |workload: &WorkloadId| record.ready_before.get(workload) < Some(&site.pods.ready_count(*workload));
    if !chosen
        .iter()
        .filter(|(_, pod)| pod.is_ready())
        .filter_map(|(_, pod)| pod.replica_of())
        .any(|id| is_out_of_date(&id))
    {
        return Step::Done;
    }
    let recovery = site.recovery(memory);
    let is_of_a_drain = |workload: &WorkloadId| {
        let mut drains = memory.course.drains.drains.values();
        drains.any(|drain| drain.displaced.as_ref().is_none_or(|displaced| displaced.contains(workload)))
    };
    let has_room_for_all = record.ready_before.len() < storage::MOST_WORKLOADS / 2;
    let mut ready_before = record.ready_before.clone();
    ready_before.retain(|workload, _| recovery.is_short(*workload) || has_room_for_all && is_of_a_drain(workload));
    // One write does for all the workloads that these drains will come to.
    let on_withdrawn_machines = site.withdrawn.iter().flat_map(|(_, machine)| site.pods_to_move(machine));
    for workload in on_withdrawn_machines.filter_map(Pod::replica_of) {
        let before = ready_before.entry(workload).or_default();
        *before = site.pods.ready_count(workload).max(*before);
    }
    let record = Record { ready_before, ..record.clone() };
    Step::edit(storage::with_record(site.rollout.view, &record), "the workloads will be held to how ready they are now")
}

fn evict(site: &Site, memory: &mut Memory, chosen: &[(&Machine, &Pod)]) -> Step {
    let drains = &mut memory.course.drains;
    let mut evictions = Vec::new();
    for (machine, pod) in chosen {
        let workload = pod.replica_of();
        for budget in site.pods.budgets_of(pod) {
            drains.tried_budgets.insert(budget.name().to_owned(), (budget.meta.version, site.rollout.now));
        }
        if let Some(workload) = workload {
            let displaced = drains.workloads.entry(workload).or_default();
            // A size that was read earlier may have been raised since.
            (displaced.name, displaced.size) = (pod.shape.workload.clone(), None);
        }
        if let Some(drain) = drains.drains.get_mut(machine.name()).filter(|_| pod.is_ready()) {
            drain.displaced.iter_mut().for_each(|displaced| displaced.extend(workload));
            if pod.shape.has_volumes {
                drain.last_with_volumes = workload;
            }
        }
        evictions.push(Eviction {
            pod: pod.name().to_owned(),
            machine: machine.name().to_owned(),
            workload,
            request: request(pod),
        });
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
