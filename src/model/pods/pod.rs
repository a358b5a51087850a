//! Pods, cut down to the fields in use: a cluster can have tens of thousands.

use std::rc::Rc;
use std::time::Duration;

use serde::Deserialize;

use super::needs::{Needs, Spec, Volume};
use super::owner::{TEMPLATE_HASH, WorkloadId, WorkloadName};
use super::surge::{LoweredCost, SurgeMarks, TakenOut};
use crate::model::objects::condition::Condition;
use crate::model::objects::meta::{Owner, or_default};
use crate::model::objects::template::stable_hash;
use crate::model::objects::{Labels, Meta, keys};
use crate::model::values::Time;

pub const MIRROR: &str = "kubernetes.io/config.mirror";
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// A scheduler's message lists every reason for every Node.
const LONGEST_REASON: usize = 300;
/// How long a Pod has to stay Ready if being Ready says too little of it.
pub const STEADY_AFTER: Duration = Duration::from_secs(15);
/// A kubelet needs a moment past the grace period to kill a Pod and report that.
const TIME_TO_KILL: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "PodJson")]
pub struct Pod {
    /// Its labels are in `shape`, and it has no annotations and no owners.
    pub meta: Meta,
    /// Empty until it is scheduled.
    pub node: Box<str>,
    pub phase: PodPhase,
    has_ready_condition: bool,
    /// When it last turned ready or unready, or else when it was created.
    pub readiness_changed: Time,
    /// How often its containers have restarted, all together.
    pub restarts: u32,
    /// It has ceased to be Ready at some time.
    pub has_relapsed: bool,
    /// The server has shown it as still Ready, [`STEADY_AFTER`] after it turned so. A silent watch shows no such thing.
    has_stayed_ready: bool,
    /// The scheduler has said that no Node will do.
    pub is_unschedulable: bool,
    /// Its kubelet has refused it or has thrown it out, as for `OutOfcpu`.
    pub was_rejected: bool,
    /// Why it is not ready, in the cluster's words.
    pub trouble: Box<str>,
    pub marks: Option<Box<SurgeMarks>>,
    pub shape: Rc<Shape>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodPhase {
    Pending,
    Running,
    Finished,
}

/// What the Pods of one workload usually have in common. They share one copy of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub labels: Labels,
    pub workload: Option<WorkloadName>,
    pub role: Role,
    /// It has a volume that has to be detached from one Node before it can be attached to the next.
    pub has_volumes: bool,
    pub has_empty_dir: bool,
    /// The names of its claims, other than ephemeral ones.
    pub claims: Vec<String>,
    /// One of its containers has no readiness probe, and so counts as ready whenever it runs.
    pub lacks_probe: bool,
    /// It has an owner, even if that is no controller.
    pub has_owner: bool,
    /// The ReplicaSet of its Deployment, if that is its controller and its only owner.
    pub replica_set: Option<Box<Owner>>,
    /// It is marked `safe-to-evict: "false"`.
    pub asks_to_stay: bool,
    /// The Pods of a StatefulSet differ in their labels, and still share this.
    pub needs: Rc<Needs>,
}

/// What becomes of a Pod when its Node goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Its workload makes another.
    Replica(WorkloadId),
    /// Its controller is of a kind that mcmctl does not know, and may or may not make another.
    Operated(WorkloadId),
    /// It is a Job's, or another controller's task, and would have to start its work again.
    Job,
    /// It has no controller, and would be lost for good.
    Unmanaged,
    /// A DaemonSet's Pod or a mirror Pod. It belongs to its Node, and is never evicted.
    NodeBound,
}

impl Pod {
    /// `NAMESPACE/NAME`.
    pub fn name(&self) -> &str {
        &self.meta.name
    }

    pub fn namespace_and_name(&self) -> (&str, &str) {
        self.name().split_once('/').unwrap_or(("", self.name()))
    }

    pub fn is_terminating(&self) -> bool {
        self.meta.deleted.is_some()
    }

    /// Whether it is meant to be running.
    pub fn is_active(&self) -> bool {
        self.phase != PodPhase::Finished && !self.is_terminating()
    }

    pub fn is_ready(&self) -> bool {
        self.has_ready_condition && self.phase == PodPhase::Running && !self.is_terminating()
    }

    /// Whether it has restarted or ceased to be Ready at some time, so that being Ready now says little.
    pub fn has_faltered(&self) -> bool {
        self.restarts > 0 || self.has_relapsed
    }

    /// Whether it has been shown to work.
    pub fn is_steady(&self) -> bool {
        let needs_time = self.shape.lacks_probe || self.has_faltered();
        self.is_ready() && (self.has_stayed_ready || !needs_time)
    }

    /// Whether it is Ready, and not just for the moment between two crashes. This is no evidence for a class.
    pub fn is_working(&self, now: Time) -> bool {
        self.is_ready() && (self.restarts == 0 || self.has_been_ready_long_enough(now))
    }

    /// When a Pod that is Ready and not yet steady would be so, if the server then still shows it as Ready.
    pub fn steady_from(&self) -> Option<Time> {
        (self.is_ready() && !self.is_steady()).then(|| self.readiness_changed + STEADY_AFTER)
    }

    /// When a terminating Pod should be gone. Its `deletionTimestamp` is the end of its grace period.
    pub fn due_to_end(&self) -> Option<Time> {
        self.meta.deleted.map(|end_of_grace| end_of_grace + TIME_TO_KILL)
    }

    pub fn overstays(&self, now: Time) -> bool {
        self.due_to_end().is_some_and(|due| due <= now)
    }

    /// Takes over what only the Pod's earlier state can tell.
    pub(super) fn follow(&mut self, earlier: Option<&Self>, now: Time) {
        let earlier = earlier.filter(|earlier| earlier.meta.uid == self.meta.uid);
        let has_just_relapsed = |earlier: &Self| earlier.has_ready_condition && !self.has_ready_condition;
        self.has_relapsed |= earlier.is_some_and(|earlier| earlier.has_relapsed || has_just_relapsed(earlier));
        if !self.has_ready_condition {
            return;
        }
        // The kubelet's time is by its own clock, and is rounded down to the second.
        let reported = (self.readiness_changed + Duration::from_secs(1)).min(now);
        self.readiness_changed = match earlier {
            None => reported,
            Some(earlier) if earlier.has_ready_condition && earlier.restarts == self.restarts => {
                reported.max(earlier.readiness_changed)
            }
            Some(_) => now,
        };
        self.has_stayed_ready = self.has_been_ready_long_enough(now);
    }

    pub(super) fn has_been_ready_long_enough(&self, now: Time) -> bool {
        now.since(self.readiness_changed) >= STEADY_AFTER
    }

    pub(super) fn that_has_stayed_ready(&self) -> Self {
        Self { has_stayed_ready: true, ..self.clone() }
    }

    /// Whether a drain has to get it off its Node.
    pub fn has_to_move(&self) -> bool {
        self.phase != PodPhase::Finished && self.shape.role != Role::NodeBound
    }

    /// Its workload, if that may keep a number of Pods ready.
    pub fn replica_of(&self) -> Option<WorkloadId> {
        match self.shape.role {
            Role::Replica(workload) | Role::Operated(workload) => Some(workload),
            _ => None,
        }
    }

    pub fn taken_out(&self) -> Option<&TakenOut> {
        self.marks.as_ref()?.taken_out.as_ref()
    }

    /// Whether it is outside its ReplicaSet, which has been left to start another.
    pub fn is_out(&self) -> bool {
        self.taken_out().is_some_and(|taken_out| !taken_out.is_back)
    }

    pub fn lowered_cost(&self) -> Option<&LoweredCost> {
        self.marks.as_ref()?.lowered_cost.as_ref()
    }

    /// Its DaemonSet, if it has one.
    pub fn daemon_of(&self) -> Option<&WorkloadName> {
        self.shape.workload.as_ref().filter(|workload| workload.kind == "DaemonSet")
    }

    /// Tells the Pods of one version of a workload from those of the next. It is never 0.
    pub fn template(&self) -> u16 {
        let revision = [TEMPLATE_HASH, keys::SURGED, "controller-revision-hash"]
            .iter()
            .find_map(|key| self.shape.labels.get(*key));
        (stable_hash(&[revision.map_or("", String::as_str)]) as u16).max(1)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodJson {
    metadata: Meta,
    spec: Spec,
    #[serde(deserialize_with = "or_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    reason: String,
    message: String,
    start_time: Option<Time>,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
    #[serde(deserialize_with = "or_default")]
    init_container_statuses: Vec<ContainerStatus>,
    #[serde(deserialize_with = "or_default")]
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    ready: bool,
    restart_count: u32,
    state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<Condition>,
}

impl Status {
    fn unscheduled(&self) -> Option<&Condition> {
        self.conditions.iter().find(|entry| entry.kind == "PodScheduled" && entry.status == "False")
    }

    fn is_rejection(&self) -> bool {
        self.phase == "Failed" && !self.reason.is_empty()
    }

    /// A kubelet first reports a Pod as not Ready when it takes it on. A later time shows that it was Ready in between.
    fn shows_a_relapse(&self, created: Time) -> bool {
        let first_report_by = self.start_time.unwrap_or(created) + Duration::from_secs(5);
        let mut conditions = self.conditions.iter();
        self.phase == "Running"
            && conditions.any(|entry| entry.kind == "Ready" && entry.status != "True" && entry.since > first_report_by)
    }

    fn restarts(&self) -> u32 {
        let containers = self.init_container_statuses.iter().chain(&self.container_statuses);
        containers.fold(0, |sum, container| sum.saturating_add(container.restart_count))
    }

    /// The earliest thing that has gone wrong on the way to being ready.
    fn trouble(&self) -> String {
        if self.is_rejection() {
            return format!("{}: {}", self.reason, self.message).trim_end_matches([':', ' ']).to_owned();
        }
        if let Some(condition) = self.unscheduled() {
            return condition.in_words();
        }
        let mut containers = self.init_container_statuses.iter().chain(&self.container_statuses);
        let waiting = containers.find_map(|container| Some((&container.name, container.state.waiting.as_ref()?)));
        if let Some((name, waiting)) = waiting {
            return format!("its container {name} waits with {}", waiting.in_words());
        }
        match self.container_statuses.iter().find(|container| !container.ready) {
            Some(container) => format!("its container {} is not ready", container.name),
            None if self.phase == "Running" => "a readiness condition is not met".to_owned(),
            None => "it has not started".to_owned(),
        }
    }
}

impl From<PodJson> for Pod {
    fn from(PodJson { mut metadata, spec, status }: PodJson) -> Self {
        let workload = WorkloadName::of(&metadata);
        let role = match &workload {
            _ if metadata.annotation(MIRROR).is_some() => Role::NodeBound,
            Some(workload) if workload.kind == "DaemonSet" => Role::NodeBound,
            Some(workload) if workload.kind == "Job" => Role::Job,
            Some(workload) if workload.keeps_replicas() => Role::Replica(workload.id()),
            Some(workload) if spec.runs_to_its_end() && !workload.is_virtual_machine() => Role::Job,
            Some(workload) => Role::Operated(workload.id()),
            None => Role::Unmanaged,
        };
        let (node, created) = (spec.node_name.as_str().into(), metadata.created);
        let is_of_deployment =
            workload.as_ref().is_some_and(|workload| workload.is_built_in && workload.kind == "Deployment");
        let replica_set = metadata
            .controller()
            .filter(|owner| is_of_deployment && owner.kind == "ReplicaSet" && metadata.owners.len() == 1);
        let marks = SurgeMarks::of(&metadata);
        let shape = Shape {
            replica_set: replica_set.cloned().map(Box::new),
            workload,
            role,
            has_volumes: spec.volumes.iter().any(Volume::is_attached),
            has_empty_dir: spec.volumes.iter().any(|volume| volume.empty_dir.is_some()),
            claims: spec.volumes.iter().filter_map(Volume::claim).collect(),
            lacks_probe: spec.lacks_probe(),
            has_owner: !metadata.owners.is_empty(),
            asks_to_stay: metadata.annotation(SAFE_TO_EVICT) == Some("false"),
            labels: std::mem::take(&mut metadata.labels),
            needs: Rc::new(spec.needs(role == Role::NodeBound)),
        };
        let has_ready_condition = status.conditions.iter().any(|entry| entry.kind == "Ready" && entry.status == "True");
        let trouble = if has_ready_condition && !status.is_rejection() {
            String::new()
        } else {
            status.trouble().chars().take(LONGEST_REASON).collect()
        };
        let ready_condition = status.conditions.iter().find(|entry| entry.kind == "Ready");
        Self {
            readiness_changed: ready_condition.map_or(metadata.created, |ready| ready.since.max(metadata.created)),
            meta: metadata.across_namespaces(),
            node,
            phase: match status.phase.as_str() {
                "Succeeded" | "Failed" => PodPhase::Finished,
                "Pending" => PodPhase::Pending,
                // The API server holds a Pod in any other phase to its budget.
                _ => PodPhase::Running,
            },
            has_ready_condition,
            trouble: trouble.into(),
            restarts: status.restarts(),
            has_relapsed: status.shows_a_relapse(created),
            has_stayed_ready: false,
            is_unschedulable: status.unscheduled().is_some_and(|condition| condition.reason == "Unschedulable"),
            was_rejected: status.is_rejection(),
            marks,
            shape: Rc::new(shape),
        }
    }
}
