//! Nodes, cut down to the marks of a rollout, what MCM does to them, and what ties them to their Machines.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::condition::Condition;
use super::keys;
use super::machine::Machine;
use super::meta::{Meta, items, or_default, text};
use super::node_labels::NodeLabels;
use crate::model::values::Time;
use crate::model::values::resources::Resources;

/// Kubernetes itself waits this long before it takes the Pods off a Node that is not ready.
const DEAD_AFTER: Duration = Duration::from_secs(5 * 60);

/// Kubernetes keeps these on a Node that is not ready, and lifts them a few seconds after it is.
pub const READINESS_TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/// The conditions of the kubelet and of the node-problem-detector that are bad when they are true.
const AILMENTS: [&str; 6] =
    ["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable", "KernelDeadlock", "ReadonlyFilesystem"];

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "NodeJson")]
pub struct Node {
    pub meta: Meta,
    pub provider_id: String,
    /// The Machine that newer MCM releases name in a label.
    machine_name: Option<String>,
    pub labels: NodeLabels,
    /// They are hashed as the labels are.
    annotations: NodeLabels,
    /// What it offers to Pods, and what the kubelet keeps back besides.
    pub allocatable: Resources,
    pub reserved: Resources,

    pub is_ready: bool,
    /// When it last turned ready or unready, by its own condition.
    pub readiness_changed: Time,
    /// Those of [`AILMENTS`] that it reports.
    ailments: Vec<&'static str>,
    pub cordoned: bool,
    pub has_our_cordon: bool,
    /// Whether it has the rollout's taint.
    pub tainted: bool,
    /// Everyone else's taints, which a patch has to repeat.
    pub other_taints: Vec<Value>,
    /// Whether the autoscaler has been told to keep it, and whether a rollout told it.
    pub shielded: bool,
    pub shielded_by_rollout: bool,
}

impl Node {
    /// If it is not ready, from when on it counts as dead.
    pub fn dead_from(&self) -> Option<Time> {
        (!self.is_ready).then(|| self.readiness_changed + DEAD_AFTER)
    }

    pub fn is_dead(&self, now: Time) -> bool {
        self.dead_from().is_some_and(|dead_from| dead_from <= now)
    }

    /// Whether this Node runs on the Machine's VM. A Node has no provider ID until its cloud controller has seen it.
    pub fn belongs_to(&self, machine: &Machine) -> bool {
        if self.provider_id.is_empty() {
            return self.machine_name.as_deref() == Some(machine.name());
        }
        let vm = vm_of(&self.provider_id);
        !vm.is_empty() && vm.eq_ignore_ascii_case(vm_of(&machine.provider_id))
    }

    /// What is amiss with it, in kubectl's words. A cordon of mcmctl's own is part of a drain.
    pub fn peculiarities(&self) -> Vec<&'static str> {
        let is_cordoned_by_another = self.cordoned && !self.has_our_cordon;
        let states = [(!self.is_ready).then_some("NotReady"), is_cordoned_by_another.then_some("SchedulingDisabled")];
        states.into_iter().flatten().chain(self.ailments.iter().copied()).collect()
    }

    pub fn takes_pods(&self) -> bool {
        self.is_ready && !READINESS_TAINTS.iter().any(|key| self.has_taint(key))
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.other_taints.iter().any(|taint| taint["key"] == key)
    }

    /// The first label, annotation or taint of a `nodeTemplate` that the Node does not carry, in words.
    pub fn first_lacking(&self, node_template: &Value) -> Option<String> {
        for (field, word, own) in [("labels", "label", &self.labels), ("annotations", "annotation", &self.annotations)]
        {
            for (key, value) in node_template["metadata"][field].as_object().into_iter().flatten() {
                if !own.has(key, Some(text(value))) {
                    return Some(format!("the {word} {key}={}", text(value)));
                }
            }
        }
        let is_carried = |wanted: &Value| {
            let is_same = |own: &Value| ["key", "value", "effect"].iter().all(|f| text(&own[f]) == text(&wanted[f]));
            wanted["key"] == keys::TAINT || self.other_taints.iter().any(is_same)
        };
        let lacking = items(&node_template["spec"]["taints"]).iter().find(|wanted| !is_carried(wanted))?;
        Some(format!("the taint {}", text(&lacking["key"])))
    }
}

/// The part of a provider ID that names the VM.
///
/// MCM and the cloud controller spell the rest differently: on AWS a Machine has `aws:///REGION/ID`, and its Node
/// `aws:///ZONE/ID`. On GCP the last segment is only the Node's name, and both sides give the project and the zone.
fn vm_of(provider_id: &str) -> &str {
    match provider_id.strip_prefix("gce:") {
        Some(path) => path.trim_start_matches('/'),
        None => provider_id.rsplit('/').next().unwrap_or_default(),
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeJson {
    metadata: Meta,
    spec: Spec,
    #[serde(deserialize_with = "or_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
    capacity: Resources,
    allocatable: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "providerID")]
    provider_id: String,
    unschedulable: bool,
    #[serde(deserialize_with = "or_default")]
    taints: Vec<Value>,
}

impl From<NodeJson> for Node {
    fn from(NodeJson { mut metadata, spec, status }: NodeJson) -> Self {
        let is_ready =
            status.conditions.iter().all(|condition| condition.kind != "Ready" || condition.status == "True");
        let readiness = status.conditions.iter().find(|condition| condition.kind == "Ready");
        let readiness_changed = readiness.map(|condition| condition.since).unwrap_or_default();
        let is_reported = |kind: &&str| {
            status.conditions.iter().any(|condition| condition.kind == *kind && condition.status == "True")
        };
        let ailments = AILMENTS.into_iter().filter(is_reported).collect();
        let has_our_cordon = metadata.annotation(keys::CORDON).is_some();
        let shielded = metadata.annotation(keys::SHIELD).is_some();
        let shielded_by_rollout = metadata.annotation(keys::SHIELD_BY_ROLLOUT).is_some();
        let (labels, annotations) = (NodeLabels::of(&metadata.labels), NodeLabels::of(&metadata.annotations));
        let mut reserved = status.capacity;
        reserved.subtract(&status.allocatable);
        let machine_name = metadata.labels.remove(keys::MACHINE_NAME);
        metadata.labels.clear();
        metadata.annotations.clear();
        let (ours, other_taints): (Vec<_>, _) = spec.taints.into_iter().partition(|taint| taint["key"] == keys::TAINT);
        let tainted = !ours.is_empty();
        Self {
            meta: metadata,
            provider_id: spec.provider_id,
            machine_name,
            labels,
            annotations,
            allocatable: status.allocatable,
            reserved,
            is_ready,
            readiness_changed,
            ailments,
            cordoned: spec.unschedulable,
            has_our_cordon,
            tainted,
            other_taints,
            shielded,
            shielded_by_rollout,
        }
    }
}
