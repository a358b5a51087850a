//! Nodes, cut down to the marks of a rollout and what ties them to their Machines.

use serde::Deserialize;
use serde_json::Value;

use super::keys;
use super::meta::{Meta, or_default};

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "NodeJson")]
pub struct Node {
    pub meta: Meta,
    pub provider_id: String,
    /// Whether it has the rollout's taint.
    pub tainted: bool,
    /// Everyone else's taints, which a patch has to repeat.
    pub other_taints: Vec<Value>,
    /// Whether the autoscaler has been told to keep it, and whether a rollout told it.
    pub shielded: bool,
    pub shielded_by_rollout: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeJson {
    metadata: Meta,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "providerID")]
    provider_id: String,
    #[serde(deserialize_with = "or_default")]
    taints: Vec<Value>,
}

impl From<NodeJson> for Node {
    fn from(NodeJson { mut metadata, spec }: NodeJson) -> Self {
        let shielded = metadata.annotation(keys::SHIELD).is_some();
        let shielded_by_rollout = metadata.annotation(keys::SHIELD_BY_ROLLOUT).is_some();
        metadata.labels.clear();
        metadata.annotations.clear();
        let (ours, other_taints): (Vec<_>, _) = spec.taints.into_iter().partition(|taint| taint["key"] == keys::TAINT);
        let tainted = !ours.is_empty();
        Self { meta: metadata, provider_id: spec.provider_id, tainted, other_taints, shielded, shielded_by_rollout }
    }
}
