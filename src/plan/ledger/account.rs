//! One workload's entry in the ledger.

use super::Sources;
use crate::model::pods::{Pod, Replicas, WorkloadId, WorkloadName};
use crate::model::stored::record::Displacement;
use crate::model::values::Time;
use crate::plan::forecast::Question;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whereabouts {
    NewNode,
    /// A Node of the pool that the rollout has yet to remove.
    OldNode,
    Elsewhere,
    NoNode,
}

/// A Pod that was made after its workload's first eviction, and has not been told to go.
#[derive(Clone, Copy)]
pub struct MovedPod<'a> {
    pub pod: &'a Pod,
    pub whereabouts: Whereabouts,
    /// Whether it counts towards what the workload is held to.
    pub is_up: bool,
}

pub struct Account<'a> {
    pub id: WorkloadId,
    /// A workload that has no Pod shows its name nowhere.
    pub name: Option<&'a WorkloadName>,
    pub noted: Displacement,
    pub moved: Vec<MovedPod<'a>>,
    /// How many of its Pods count as working, moved or not.
    pub up: u32,
    pub has_steady_pod_on_new_node: bool,
    /// It runs on the new class, and no moved Pod has since restarted or turned unready there.
    pub is_proven: bool,
    /// The newest moved Pod that a kubelet has rejected.
    pub rejected: Option<MovedPod<'a>>,
    /// How many the new Nodes' kubelets have rejected.
    pub rejections: usize,
    /// Why the model is sure that an empty new Node would not take its Pods, if none has come to one.
    pub turned_away: Option<String>,
    /// How many Pods it has that are not terminating.
    pub living: u32,
    /// How many more are outside its ReplicaSet, and serve until they are replaced.
    pub out: u32,
    /// When a Pod that is in its grace period, or on an old Node that has just ceased to be Ready, has had its time.
    pub is_owed_time_until: Option<Time>,
    /// How many Pods are stuck Terminating, and keep their controller from making the next.
    stuck: u32,
    /// Whether a Pod has ceased to be Ready on some other Node than a new one.
    pub has_relapsed_elsewhere: bool,
    trusts_class: bool,
}

impl MovedPod<'_> {
    pub fn is_on_new_node(&self) -> bool {
        self.whereabouts == Whereabouts::NewNode
    }

    /// It has worked, or at least started, and does not work now.
    pub fn has_broken(&self) -> bool {
        !self.is_up && self.pod.has_faltered()
    }

    /// It has been Ready ever since it started, and only has to stay so.
    pub fn is_settling(&self) -> bool {
        !self.is_up && self.pod.is_ready() && !self.pod.has_faltered()
    }
}

impl<'a> Account<'a> {
    pub(super) fn of(id: WorkloadId, noted: Displacement, sources: &Sources<'a>) -> Self {
        let (Question { nodes, pods, now, .. }, trusts_class) = (&sources.question, sources.trusts_class);
        let replicas = pods.workload(id);
        let all = replicas.into_iter().flat_map(Replicas::unfinished);
        // A Pod that is out of its ReplicaSet still serves, and counts as gone: its replacement has to make up for it.
        let living = all.clone().filter(|pod| !pod.is_terminating() && !pod.is_out());
        let is_moved = |pod: &&Pod| pod.meta.created > noted.youngest;
        let is_on_new_node = |pod: &&Pod| sources.whereabouts(pod) == Whereabouts::NewNode;

        let on_new_nodes = living.clone().filter(is_moved).filter(is_on_new_node);
        let has_steady_pod_on_new_node = on_new_nodes.clone().any(Pod::is_steady);
        let is_proven = match trusts_class {
            true => living.clone().filter(is_on_new_node).any(Pod::is_ready),
            false => {
                has_steady_pod_on_new_node && !on_new_nodes.clone().any(|pod| pod.has_faltered() && !pod.is_steady())
            }
        };

        let as_moved = |pod: &'a Pod| {
            let whereabouts = sources.whereabouts(pod);
            let is_on_trial = whereabouts == Whereabouts::NewNode && !has_steady_pod_on_new_node;
            let has_to_be_steady = !trusts_class && (is_on_trial || pod.has_faltered());
            MovedPod { pod, whereabouts, is_up: if has_to_be_steady { pod.is_steady() } else { pod.is_ready() } }
        };
        let moved: Vec<MovedPod> = living.clone().filter(is_moved).map(as_moved).collect();
        let unmoved_and_up = living.clone().filter(|pod| !is_moved(pod) && pod.is_working(*now)).count();
        let rejected = replicas.into_iter().flat_map(Replicas::rejected).filter(is_moved);

        let has_come_to_new_node = moved.iter().any(MovedPod::is_on_new_node);
        let tried_in_vain = moved.first().filter(|_| !has_come_to_new_node && !trusts_class);

        let elsewhere = all.clone().filter(|pod| !pod.is_ready() && !is_on_new_node(pod));
        let node_dead_from = elsewhere.clone().filter_map(|pod| nodes.nodes.get(&*pod.node)?.dead_from());
        let owed_time = all.clone().filter_map(Pod::due_to_end).chain(node_dead_from);
        let name = replicas.and_then(Replicas::name);
        let is_replaced_at_once = name.is_some_and(WorkloadName::replaces_terminating_pods);
        Self {
            id,
            name,
            noted,
            up: (unmoved_and_up + moved.iter().filter(|moved| moved.is_up).count()) as u32,
            has_steady_pod_on_new_node,
            is_proven,
            rejections: rejected.clone().filter(is_on_new_node).count(),
            rejected: rejected.max_by_key(|pod| pod.meta.created).map(as_moved),
            turned_away: tried_in_vain.and_then(|moved| sources.refusal_of(moved.pod)),
            moved,
            living: living.count() as u32,
            out: all.clone().filter(|pod| pod.is_out() && pod.is_ready()).count() as u32,
            is_owed_time_until: owed_time.filter(|until| until > now).min(),
            stuck: all.filter(|pod| pod.overstays(*now) && !is_replaced_at_once).count() as u32,
            has_relapsed_elsewhere: elsewhere.clone().any(|pod| pod.has_relapsed && !pod.is_terminating()),
            trusts_class,
        }
    }

    /// The moved Pods that do not count yet, or no longer.
    pub fn awaited(&self) -> impl Iterator<Item = &MovedPod<'a>> + Clone {
        self.moved.iter().filter(|moved| !moved.is_up)
    }

    /// How many Pods it is without.
    ///
    /// A workload that had 6 of 8 ready is held to 6. A Pod that turns ready somewhere else can make that number up, so
    /// until the workload is proven, one that does not work on a new Node counts whatever the total.
    pub fn away(&self) -> u32 {
        let is_on_trial = !self.is_proven && !self.trusts_class && !self.noted.moved_a_down_pod;
        let failing_trial = self.awaited().filter(|moved| is_on_trial && moved.is_on_new_node()).count() as u32;
        self.noted.ready.saturating_sub(self.up).max(failing_trial)
    }

    /// Whether anything waits for it. A Pod that is stuck Terminating holds up only its own machine.
    pub fn is_short(&self) -> bool {
        self.away() > self.stuck
    }

    /// Whether its controller has made no Pod in place of one that has gone.
    pub fn lacks_new_pods(&self) -> bool {
        self.is_short() && self.living + self.stuck < self.noted.ready && self.is_owed_time_until.is_none()
    }

    /// Whether the scheduler has found no Node for a Pod, though an empty new one might do.
    pub fn lacks_room(&self) -> bool {
        self.has_homeless_pod() && self.turned_away.is_none()
    }

    pub fn has_homeless_pod(&self) -> bool {
        self.awaited().any(|moved| moved.pod.is_unschedulable)
    }

    /// Whether it is short only for want of time that it is entitled to, so that no clock runs for it.
    pub fn is_only_slow(&self) -> bool {
        let is_owed_time = self.is_owed_time_until.is_some() || self.awaited().next().is_some();
        is_owed_time && self.awaited().all(MovedPod::is_settling)
    }

    pub fn speaks_against_class(&self) -> bool {
        let fails_on_new_node = self.awaited().any(|moved| moved.is_on_new_node() && !moved.is_settling());
        let is_rejected_by_new_node = self.rejected.is_some_and(|moved| moved.is_on_new_node());
        fails_on_new_node || is_rejected_by_new_node || self.turned_away.is_some() && self.has_homeless_pod()
    }
}
