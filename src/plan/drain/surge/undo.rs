//! Puts Pods back into their ReplicaSets.
//!
//! The ReplicaSet then deletes a Pod, past any budget, and among Ready ones it goes by crowding before age. So the Pods
//! that it has made since get the lowest deletion cost first, and those that remain get their own cost back in the end.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use super::patches;
use crate::model::objects::{Machine, Withdrawal};
use crate::model::pods::{Pod, Pods, Replicas, WorkloadId};
use crate::model::pool::{PoolView, SetView};
use crate::model::stored::record::Record;
use crate::model::values::Time;
use crate::plan::run::{Memory, Rollout, Surroundings, storage};
use crate::plan::step::{Action, Look, Step};

/// How long a ReplicaSet gets to delete the Pods that it has too many.
const REPLICA_SET_ACTS_WITHIN: Duration = Duration::from_secs(10);

/// The marks that a pool's runs have left on Pods.
pub struct Marked<'a> {
    pool: String,
    pods: &'a Pods,
    /// The Pods that have been taken out, each with its machine and that machine's set.
    taken_out: Vec<(&'a Pod, &'a Machine, SetView<'a>)>,
    with_lowered_cost: Vec<&'a Pod>,
}

impl<'a> Marked<'a> {
    pub fn of(view: &PoolView<'a>, pods: &'a Pods) -> Self {
        let name = view.bare().map_or(&view.id.name, |bare| &bare.pool);
        let pool = format!("{}/{name}", view.namespace());
        let mut by_node: HashMap<&str, Vec<&Pod>> = HashMap::new();
        for pod in pods.marked().filter(|pod| pod.taken_out().is_some()) {
            by_node.entry(&pod.node).or_default().push(pod);
        }
        let mut taken_out = Vec::new();
        let in_sets = view.sets.iter().flat_map(|set| set.members.all().map(move |machine| (*set, machine)));
        for (set, machine) in in_sets.chain(view.strays()) {
            if by_node.is_empty() {
                break;
            }
            let on_machine = machine.node().and_then(|node| by_node.remove(node)).unwrap_or_default();
            taken_out.extend(on_machine.into_iter().map(|pod| (pod, machine, set)));
        }
        let is_ours = |pod: &&Pod| pod.lowered_cost().is_some_and(|note| note.pool == pool);
        Self { with_lowered_cost: pods.marked().filter(is_ours).collect(), pool, pods, taken_out }
    }

    pub fn is_empty(&self) -> bool {
        self.taken_out.is_empty() && self.with_lowered_cost.is_empty()
    }

    /// The names of the Pods that are outside their ReplicaSets.
    pub fn out(&self) -> impl Iterator<Item = &'a str> {
        self.taken_out.iter().filter(|(pod, ..)| pod.is_out()).map(|(pod, ..)| pod.name())
    }

    /// The Pods that the workload's ReplicaSet has.
    fn members(&self, workload: Option<WorkloadId>) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let all = workload.and_then(|id| self.pods.workload(id)).into_iter().flat_map(Replicas::unfinished);
        all.filter(|pod| pod.is_active() && !pod.is_out())
    }

    /// Puts back every Pod but those that `may_stay_out`. It is done with a Pod whose patch has just failed.
    fn undo(&self, memory: &mut Memory, now: Time, may_stay_out: impl Fn(&Pod, &Machine, SetView) -> bool) -> Step {
        let (mut patches, mut returning) = (BTreeMap::new(), BTreeSet::new());
        for &(pod, machine, set) in &self.taken_out {
            let Some(note) = pod.taken_out().filter(|note| note.is_back || !may_stay_out(pod, machine, set)) else {
                continue;
            };
            returning.insert(pod.replica_of());
            let is_made_since = |other: &&Pod| other.meta.created > note.youngest && other.template() == pod.template();
            let replacements = self.members(pod.replica_of()).filter(is_made_since);
            let dear: Vec<&Pod> =
                replacements.filter(|other| other.lowered_cost().is_none() && !note.is_back).collect();
            patches.extend(
                dear.iter().map(|other| (other.name(), (*other, patches::lower_cost(other, self.pool.clone())))),
            );
            if dear.is_empty() {
                patches.insert(pod.name(), (pod, patches::put_back(pod, machine, note)));
            }
        }
        let mut wait = Step::Done;
        for pod in self.with_lowered_cost.iter().filter(|pod| !returning.contains(&pod.replica_of())) {
            match self.awaits_replica_set_until(memory, pod).filter(|until| *until > now) {
                Some(until) => {
                    wait = wait.meanwhile(|| Step::wait_until(Some(until), "a ReplicaSet has a Pod too many"))
                }
                None => patches
                    .extend(pod.lowered_cost().map(|note| (pod.name(), (*pod, patches::restore_cost(pod, note))))),
            }
        }
        patches.retain(|_, (pod, _)| patches::next_try(memory, pod).is_none_or(|due| due <= now));
        let surge = &mut memory.course.drains.surge;
        for (pod, _) in patches.values().filter(|(pod, _)| pod.is_out()) {
            surge.taken_out.remove(pod.name());
            surge.returned.extend(pod.replica_of().map(|id| (id, (now, self.members(Some(id)).count()))));
        }
        match patches.is_empty() {
            true => wait,
            false => Step::Act(
                Action::PatchPods(patches.into_values().map(|(_, patch)| patch).collect()),
                "these Pods are not going to be replaced",
            ),
        }
    }

    fn awaits_replica_set_until(&self, memory: &Memory, pod: &Pod) -> Option<Time> {
        let (since, size) = memory.course.drains.surge.returned.get(&pod.replica_of()?)?;
        (self.members(pod.replica_of()).count() > *size).then(|| *since + REPLICA_SET_ACTS_WITHIN)
    }
}

/// Puts all of the pool's Pods back, as far as they are in sight and the server allows.
pub fn all(view: &PoolView, surroundings: Surroundings, memory: &mut Memory, now: Time) -> Step {
    let Some(pods) = surroundings.pods.last_seen() else { return Step::Done };
    // A signal may have cut short a patch that has landed.
    let in_doubt = std::mem::take(&mut memory.course.drains.surge.in_doubt);
    if !in_doubt.is_empty() {
        return Step::Act(
            Action::Look(Look { pods: in_doubt, ..Look::default() }),
            "a Pod may be out of its ReplicaSet",
        );
    }
    Marked::of(view, pods).undo(memory, now, |_, _, _| false)
}

/// Whether the record has to go on saying that Pods are out.
pub fn is_unfinished(rollout: &Rollout) -> bool {
    let is_all_back = |pods| Marked::of(rollout.view, pods).is_empty();
    rollout.record.pods_out && !rollout.surroundings.pods.last_seen().is_some_and(is_all_back)
}

/// The same for a run that goes on. It takes the note out of the record when nothing is left.
pub fn all_and_note(rollout: &Rollout, memory: &mut Memory) -> Step {
    if !rollout.record.pods_out {
        return Step::Done;
    }
    all(rollout.view, rollout.surroundings, memory, rollout.now).then(|| note_if_finished(rollout, memory))
}

/// Puts back the Pods that no drain is going to evict: their machine stays, or their workload has been given up.
pub fn those_that_stay(rollout: &Rollout, memory: &mut Memory) -> Step {
    let Rollout { view, record, now, .. } = *rollout;
    let Some(ledger) = rollout.ledger.filter(|_| record.pods_out && record.options.surges_pods()) else {
        return if record.options.surges_pods() { Step::Done } else { all_and_note(rollout, memory) };
    };
    let Some(pods) = rollout.surroundings.pods.current() else { return Step::Done };
    let given_up: BTreeSet<WorkloadId> = memory.course.drains.surge.given_up.keys().copied().collect();
    let may_stay_out = |pod: &Pod, machine: &Machine, set: SetView| {
        let is_followed = pod.replica_of().is_some_and(|id| ledger.account(id).is_some() && !given_up.contains(&id));
        is_followed && machine.withdrawal.is_some() && !view.is_target(set)
    };
    let is_draining = view.withdrawn().any(|(_, machine)| machine.withdrawal == Some(Withdrawal::Draining));
    let step = Marked::of(view, pods).undo(memory, now, may_stay_out);
    step.then(|| if is_draining { await_retry(memory, now) } else { note_if_finished(rollout, memory) })
}

fn await_retry(memory: &Memory, now: Time) -> Step {
    let has_failures = !memory.course.drains.surge.failures.is_empty();
    Step::wait_until(has_failures.then(|| now + Duration::from_secs(1)), "a patch of a Pod has failed")
}

fn note_if_finished(rollout: &Rollout, memory: &Memory) -> Step {
    if is_unfinished(rollout) {
        return await_retry(memory, rollout.now)
            .meanwhile(|| Step::wait("Pods have yet to be put back into their ReplicaSets"));
    }
    let record = Record { pods_out: false, ..rollout.record.clone() };
    Step::edit(storage::with_record(rollout.view, &record), "no Pod is outside its ReplicaSet any longer")
}
