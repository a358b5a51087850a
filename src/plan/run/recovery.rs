//! Whether the workloads that drains have displaced are as ready as they were.

use super::drain_memory::DrainMemory;
use crate::model::pods::index::Pods;
use crate::model::pods::owner::{WorkloadId, WorkloadName};
use crate::model::stored::record::Record;

#[derive(Clone, Copy)]
pub struct Recovery<'a> {
    pub record: &'a Record,
    pub pods: &'a Pods,
    pub memory: &'a DrainMemory,
}

impl<'a> Recovery<'a> {
    /// How many ready Pods the workload is held to: what it had before its first eviction, or its size if that is less.
    ///
    /// A workload of 8 replicas that had 6 ready is held to 6. If someone then scales it to 4, it is held to 4.
    pub fn expected(self, workload: WorkloadId) -> u32 {
        let before = self.record.ready_before.get(&workload).copied().unwrap_or(0);
        let size = self.memory.workloads.get(&workload).and_then(|displaced| displaced.size);
        size.map_or(before, |size| size.min(before))
    }

    pub fn is_short(self, workload: WorkloadId) -> bool {
        self.pods.ready_count(workload) < self.expected(workload)
    }

    pub fn short_workloads(self) -> impl Iterator<Item = WorkloadId> + 'a {
        self.record.ready_before.keys().copied().filter(move |workload| self.is_short(*workload))
    }

    pub fn is_complete(self) -> bool {
        self.short_workloads().next().is_none()
    }

    /// Whether a Pod of the workload is waiting for a Node, and the scheduler has said that none will do.
    pub fn lacks_room(self, workload: WorkloadId) -> bool {
        let mut starting = self.pods.workload(workload).into_iter().flat_map(|replicas| replicas.starting());
        starting.any(|pod| pod.node.is_empty() && pod.trouble.starts_with("Unschedulable"))
    }

    pub fn name(self, workload: WorkloadId) -> Option<&'a WorkloadName> {
        let remembered = || self.memory.workloads.get(&workload)?.name.as_ref();
        self.pods.workload(workload).and_then(|replicas| replicas.name()).or_else(remembered)
    }
}
