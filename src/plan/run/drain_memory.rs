//! What a run remembers of its drains. Which machines are being drained, and what has become of their Pods, is in the
//! cluster. After a crash the rest starts over, which makes the next run more careful and never less.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::surge_memory::SurgeMemory;
use crate::model::objects::Machine;
use crate::model::pods::{ControllerReading, Pod, WorkloadId, WorkloadName};
use crate::model::values::Time;
use crate::plan::step::{Action, Eviction, Look, Step};

/// A look at the Pods stands for this long, which covers the writes that it is the basis of.
const LOOK_HOLDS_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DrainMemory {
    /// By the name of the machine.
    pub drains: BTreeMap<String, Drain>,
    /// The machines that were put back, by name.
    pub blocked: BTreeMap<String, Blocked>,
    pub workloads: BTreeMap<WorkloadId, WorkloadNotes>,
    /// By name, the version that a budget had when a Pod of it was last evicted or refused, and when that was.
    pub tried_budgets: BTreeMap<String, (u64, Time)>,
    /// By the name of the Pod, when its eviction was last refused, and in what words.
    pub refusals: BTreeMap<String, (Time, String)>,
    /// By the name of a dead Pod whose eviction was refused, when its removal was last asked for.
    pub tried_dead_pods: BTreeMap<String, Time>,
    /// The machines that stay cordoned at the stop, so that a dead Pod which a person deletes does not come back to them.
    pub with_dead_pods: BTreeSet<String>,
    /// The old Nodes have been seen with their taint, and the target's without it.
    pub nodes_are_marked: bool,
    /// Whether a workload was short at the last plan, by which a recovery is noticed.
    pub was_short: bool,
    pub surge: SurgeMemory,
    /// What has been read afresh, and when the first of it was.
    last_look: Option<(Look, Time)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Drain {
    pub since: Time,
    /// Since when it has been waiting for nothing that has a right to take its time.
    pub idle_since: Option<Time>,
    /// The workloads that have lost a ready Pod to it. That is not known of a drain which another run began.
    pub displaced: Option<BTreeSet<WorkloadId>>,
    /// The workload of the last Pod with volumes that left.
    pub last_with_volumes: Option<WorkloadId>,
    /// The UIDs of the Pods that the Node had at its first eviction.
    pub first_pods: Option<BTreeSet<String>>,
    /// The UIDs of the Pods that have come to the Node since, in spite of its cordon.
    pub latecomers: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Blocked {
    pub reason: String,
    pub by: BlockedBy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BlockedBy {
    /// It shows in the Pods and the budgets, so its end would show too.
    Obstacle,
    /// A Pod would find no Node.
    Misfit,
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct WorkloadNotes {
    /// It is kept here because a workload that has no Pod left shows its name nowhere.
    pub name: Option<WorkloadName>,
    pub last_moved: Option<Time>,
    /// Since when its controller has made no Pod in place of one that has gone.
    pub unreplaced_since: Option<Time>,
    /// When its controller was last read, and what it said if it could be.
    pub reading: Option<(Time, Option<ControllerReading>)>,
}

impl Drain {
    pub fn beginning(now: Time, displaced: Option<BTreeSet<WorkloadId>>) -> Self {
        Self {
            since: now,
            idle_since: None,
            displaced,
            last_with_volumes: None,
            first_pods: None,
            latecomers: BTreeSet::new(),
        }
    }

    pub fn is_latecomer(&self, pod: &Pod) -> bool {
        self.first_pods.as_ref().is_some_and(|first_pods| !first_pods.contains(&pod.meta.uid))
    }
}

impl DrainMemory {
    pub fn eviction_ended(&mut self, eviction: &Eviction, result: Result<(), String>, now: Time) {
        match result {
            Ok(()) => {
                self.refusals.remove(&eviction.pod);
                if let Some(workload) = eviction.workload {
                    self.workloads.entry(workload).or_default().last_moved = Some(now);
                }
            }
            Err(refusal) => drop(self.refusals.insert(eviction.pod.clone(), (now, refusal))),
        }
    }

    /// Notes that the Pod is about to be evicted or surged. `on_node` are all that have to leave its machine.
    pub fn note_leaving<'a>(&mut self, machine: &Machine, pod: &Pod, on_node: impl Iterator<Item = &'a Pod>) {
        let workload = pod.replica_of();
        if let Some(workload) = workload {
            self.workloads.entry(workload).or_default().name.clone_from(&pod.shape.workload);
        }
        let Some(drain) = self.drains.get_mut(machine.name()) else { return };
        drain.first_pods.get_or_insert_with(|| on_node.map(|pod| pod.meta.uid.clone()).collect());
        if pod.is_ready() {
            drain.displaced.iter_mut().for_each(|displaced| displaced.extend(workload));
            drain.last_with_volumes = if pod.shape.has_volumes { workload } else { drain.last_with_volumes };
        }
    }

    pub fn workload_was_read(&mut self, workload: WorkloadId, reading: Option<ControllerReading>, now: Time) {
        self.workloads.entry(workload).or_default().reading = Some((now, reading));
    }

    /// What the workload's controller said when it was last read, if it could be.
    pub fn reading_of(&self, workload: WorkloadId) -> Option<&ControllerReading> {
        self.workloads.get(&workload)?.reading.as_ref()?.1.as_ref()
    }

    /// Whether nothing is known to keep the workload from being surged.
    pub fn may_surge(&self, workload: WorkloadId) -> bool {
        !self.surge.given_up.contains_key(&workload)
            && self.reading_of(workload).is_none_or(|reading| reading.surge > 0)
    }

    /// Time out of sight counts against no drain and no controller.
    pub fn restart_clocks(&mut self) {
        self.stop_idling();
        self.workloads.values_mut().for_each(|notes| notes.unreplaced_since = None);
    }

    pub fn stop_idling(&mut self) {
        self.drains.values_mut().for_each(|drain| drain.idle_since = None);
    }

    /// Comes before a decision about Pods that must not rest on a watch.
    pub fn require_look(&self, wanted: Look, now: Time, because: &'static str) -> Step {
        let has_seen = |seen: &Look| seen.pods.is_superset(&wanted.pods) && seen.nodes.is_superset(&wanted.nodes);
        if has_seen(self.recent_look(now).unwrap_or(&Look::default())) {
            Step::Done
        } else {
            Step::Act(Action::Look(wanted), because)
        }
    }

    /// When what has been read can be worth reading again.
    pub fn look_expires(&self) -> Option<Time> {
        self.last_look.as_ref().map(|(_, when)| *when + LOOK_HOLDS_FOR)
    }

    pub fn look_ended(&mut self, mut look: Look, now: Time) {
        match self.last_look.as_mut().filter(|(_, when)| now.since(*when) < LOOK_HOLDS_FOR) {
            Some((seen, _)) => {
                seen.pods.append(&mut look.pods);
                seen.nodes.append(&mut look.nodes);
            }
            None => self.last_look = Some((look, now)),
        }
    }

    fn recent_look(&self, now: Time) -> Option<&Look> {
        self.last_look.as_ref().filter(|(_, when)| now.since(*when) < LOOK_HOLDS_FOR).map(|(look, _)| look)
    }
}
