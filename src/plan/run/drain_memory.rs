//! What a run remembers of its drains. Which machines are being drained, and how ready their workloads were, is in the
//! cluster. After a crash the rest starts over, which makes the next run more careful and never less.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::pods::owner::{WorkloadId, WorkloadName};
use crate::model::values::time::Time;
use crate::plan::step::Eviction;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DrainMemory {
    /// By the name of the machine.
    pub drains: BTreeMap<String, Drain>,
    /// The machines that were put back, by name.
    pub blocked: BTreeMap<String, Blocked>,
    /// The workloads that have been seen to run on the target's Nodes.
    pub proven_workloads: BTreeSet<WorkloadId>,
    pub workloads: BTreeMap<WorkloadId, Displaced>,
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
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Drain {
    pub since: Time,
    /// The workloads that have lost a ready Pod to it. That is not known of a drain which another run began.
    pub displaced: Option<BTreeSet<WorkloadId>>,
    /// The workload of the last Pod with volumes that left.
    pub last_with_volumes: Option<WorkloadId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Blocked {
    pub reason: String,
    /// The cause shows in the Pods and the budgets, so its end would show too.
    pub is_visible: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Displaced {
    /// It is kept here because a workload that has no Pod left shows its name nowhere.
    pub name: Option<WorkloadName>,
    pub last_moved: Option<Time>,
    /// Its `spec.replicas`, if that could be read.
    pub size: Option<u32>,
    pub size_read: Option<Time>,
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

    pub fn workload_was_read(&mut self, workload: WorkloadId, size: Option<u32>, now: Time) {
        let displaced = self.workloads.entry(workload).or_default();
        (displaced.size, displaced.size_read) = (size, Some(now));
    }
}
