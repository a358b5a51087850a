//! What a run remembers of `--surge-pods`. Which Pods are out is on those Pods.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::event::DrainStage;
use crate::model::pods::WorkloadId;
use crate::model::values::Time;
use crate::plan::step::{PatchResult, PodPatch};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SurgeMemory {
    /// The workloads that are drained as without the flag from now on, each with the reason if that has yet to be told.
    pub given_up: BTreeMap<WorkloadId, Option<String>>,
    /// By name, the Pods that this run has taken out and has not put back.
    pub taken_out: BTreeSet<String>,
    /// The Pods for which a patch has been sent, and whose state has not been read since.
    pub in_doubt: BTreeSet<String>,
    /// By the name of the Pod: when a patch of it first failed, when one last did, and in what words.
    pub failures: BTreeMap<String, (Time, Time, String)>,
    /// Since when a workload's replacements have been neither created nor scheduled.
    pub stuck_since: BTreeMap<WorkloadId, Time>,
    /// When a workload's Pods were last put back, and how many its ReplicaSet had until then.
    pub returned: BTreeMap<WorkloadId, (Time, usize)>,
}

impl SurgeMemory {
    pub fn give_up(&mut self, workload: WorkloadId, reason: String) {
        self.given_up.entry(workload).or_insert(Some(reason));
    }

    pub fn patch_ended(&mut self, patch: &PodPatch, result: PatchResult, now: Time) {
        let takes_out = matches!(patch.news, Some((DrainStage::Surged, _)));
        self.in_doubt.remove(&patch.pod);
        let first_failure = self.failures.remove(&patch.pod).map_or(now, |(first, ..)| first);
        match (result, patch.workload) {
            (PatchResult::Landed, _) if takes_out => drop(self.taken_out.insert(patch.pod.clone())),
            (PatchResult::Landed | PatchResult::Stale, _) => {}
            (PatchResult::Refused(words), Some(workload)) if takes_out => {
                self.give_up(workload, format!("the change to {} was refused: {words}", patch.pod));
            }
            (PatchResult::Failed(words) | PatchResult::Refused(words), _) => {
                self.failures.insert(patch.pod.clone(), (first_failure, now, words));
            }
        }
    }
}
