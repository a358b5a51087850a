//! Under `--no-drain`: finds the workloads that MCM's drains have left short of Pods. It decides nothing.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use crate::model::pods::{Pod, Pods, WorkloadId, WorkloadName};
use crate::model::values::Time;

/// The workloads that ran on the old Nodes when the rollout began, each with the number of its Pods that were ready.
pub struct Displaced(BTreeMap<WorkloadId, u32>);

/// A workload that has fewer Pods ready than it had, and one that does not start on the new Nodes.
pub struct Shortfall {
    pub workload: WorkloadId,
    pub name: WorkloadName,
    /// How long that Pod has existed.
    pub waited: Duration,
    /// The numbers, the Pod, its Node and the reason.
    pub detail: String,
}

impl Displaced {
    pub fn from_nodes(old_nodes: &HashSet<String>, pods: &Pods) -> Self {
        let on_old_nodes = old_nodes.iter().flat_map(|node| pods.to_move(node));
        let workloads = on_old_nodes.filter(|pod| pod.is_ready()).filter_map(Pod::replica_of);
        Self(workloads.map(|workload| (workload, pods.ready_count(workload))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_recovered(&self, workload: WorkloadId, pods: &Pods) -> bool {
        self.0.get(&workload).is_none_or(|before| pods.ready_count(workload) >= *before)
    }

    /// A workload that was scaled down is starting no Pod, and one that fails on other Nodes is not the rollout's doing.
    /// The longest wait comes first.
    pub fn shortfalls(&self, new_nodes: &HashSet<String>, pods: &Pods, now: Time) -> Vec<Shortfall> {
        let examine = |(&workload, before): (&WorkloadId, &u32)| {
            let replicas = pods.workload(workload).filter(|_| !self.has_recovered(workload, pods))?;
            let stuck = replicas.starting().filter(|pod| pod.node.is_empty() || new_nodes.contains(&*pod.node));
            // A Pod on a new Node says more than one that has none, and may have had none before the rollout.
            let pod = stuck.min_by_key(|pod| (pod.node.is_empty(), pod.meta.created))?;
            let state =
                if pod.node.is_empty() { "has no Node".to_owned() } else { format!("on {} is not ready", pod.node) };
            let (ready, name, trouble) = (replicas.ready().len(), pod.name(), &pod.trouble);
            let detail = format!("it has {ready} of its {before} Pods ready; {name} {state}: {trouble}");
            Some(Shortfall { workload, name: replicas.name()?.clone(), waited: now.since(pod.meta.created), detail })
        };
        let mut shortfalls: Vec<Shortfall> = self.0.iter().filter_map(examine).collect();
        shortfalls.sort_by_key(|shortfall| std::cmp::Reverse(shortfall.waited));
        shortfalls
    }
}
