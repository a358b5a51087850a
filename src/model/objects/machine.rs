//! Machines, cut down to the fields in use: a pool can have thousands.

mod conditions;
pub mod deletion;
mod withdrawal;

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::condition::Condition;
use super::keys;
use super::kind::Kind;
use super::meta::{Meta, or_default, text};
use crate::model::values::{Time, duration};

pub use self::withdrawal::Withdrawal;

pub const DEFAULT_PRIORITY: i64 = 3;
const DEFAULT_DRAIN_TIMEOUT: Duration = Duration::from_secs(2 * 3600);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Operation {
    #[serde(rename = "type")]
    pub kind: String,
    pub state: String,
    pub description: String,
    #[serde(rename = "lastUpdateTime")]
    pub updated: Time,
}

impl Operation {
    pub fn has_failed(&self) -> bool {
        self.state == "Failed"
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "MachineJson")]
pub struct Machine {
    pub meta: Meta,
    pub class: String,
    pub provider_id: String,
    pub phase: String,
    /// When the phase last changed, by the controller's word.
    pub phase_since: Time,
    /// When the machine turned healthy, as far as this process knows.
    pub healthy_since: Time,
    pub operation: Operation,
    pub drain_timeout: Duration,
    max_evict_retries: Option<u32>,
    /// Whether the machine controller has ever seen its Node, whose conditions it then copies.
    pub has_joined: bool,
    /// The Node's failing conditions in words, if the machine is not running.
    pub ailments: Box<str>,
    /// Newer MCM releases can keep a machine for inspection until this time.
    pub preserved_until: Option<Time>,
    pub withdrawal: Option<Withdrawal>,
}

impl Machine {
    pub fn name(&self) -> &str {
        &self.meta.name
    }

    pub fn node(&self) -> Option<&str> {
        self.meta.labels.get(keys::NODE).map(String::as_str).filter(|name| !name.is_empty())
    }

    /// Whether a Node has joined for it, so that Pods may be running on it.
    pub fn has_node(&self) -> bool {
        self.is_healthy() || self.has_joined && !self.is_leaving()
    }

    /// Terminating, or failed and so about to be. MCM no longer counts it as a replica.
    pub fn is_leaving(&self) -> bool {
        let failed = self.phase == "Failed" && self.preserved_until.is_none();
        self.meta.deleted.is_some() || self.phase == "Terminating" || failed
    }

    pub fn is_healthy(&self) -> bool {
        matches!(self.phase.as_str(), "Running" | "Available") && !self.is_leaving()
    }

    /// The name of the set that `replace` has taken it out of, if it is in none now.
    pub fn detached_from(&self) -> Option<&str> {
        self.meta.annotation(keys::DETACHED).filter(|_| self.meta.controller().is_none())
    }

    pub fn priority(&self) -> i64 {
        self.meta.number(keys::PRIORITY).unwrap_or(DEFAULT_PRIORITY)
    }

    /// Whether something has gone wrong with it, as opposed to its being healthy or on its way there.
    pub fn is_failing(&self) -> bool {
        let is_ill = matches!(self.phase.as_str(), "CrashLoopBackOff" | "Unknown" | "Failed" | "InPlaceUpdateFailed");
        !self.is_healthy() && (is_ill || self.operation.has_failed())
    }

    /// How long it took to join, if its last operation still is its creation.
    pub fn boot_time(&self) -> Option<Duration> {
        let known = self.is_healthy() && self.operation.kind == "Create" && self.phase_since >= self.meta.created;
        known.then(|| self.phase_since.since(self.meta.created))
    }

    /// The object again, as far as it was kept.
    pub fn to_json(&self) -> Value {
        let Self { meta, operation, .. } = self;
        json!({
            "apiVersion": keys::API_VERSION,
            "kind": Kind::Machine.name(),
            "metadata": {
                "name": meta.name, "namespace": meta.namespace, "uid": meta.uid, "labels": meta.labels,
                "annotations": meta.annotations, "ownerReferences": meta.owners, "finalizers": meta.finalizers,
                "creationTimestamp": meta.created, "deletionTimestamp": meta.deleted,
            },
            "spec": {"class": {"name": self.class}, "providerID": self.provider_id},
            "status": {
                "currentStatus": {
                    "phase": self.phase, "lastUpdateTime": self.phase_since, "preserveExpiryTime": self.preserved_until,
                },
                "lastOperation": {
                    "type": operation.kind, "state": operation.state, "description": operation.description,
                    "lastUpdateTime": operation.updated,
                },
                "conditions": self.has_joined.then(|| json!([{"type": "Ready", "status": "True"}])),
            },
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MachineJson {
    metadata: Meta,
    spec: Spec,
    #[serde(deserialize_with = "or_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    class: Value,
    #[serde(rename = "providerID")]
    provider_id: String,
    drain_timeout: Option<String>,
    max_evict_retries: Option<i64>,
    node_conditions: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    current_status: CurrentStatus,
    last_operation: Operation,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CurrentStatus {
    phase: String,
    last_update_time: Time,
    preserve_expiry_time: Option<Time>,
}

/// Rebuilds the map, since `retain` would leave an emptied one its allocation.
fn keep_annotations(meta: &mut Meta, kept: &[&str]) {
    let all = std::mem::take(&mut meta.annotations);
    meta.annotations = all.into_iter().filter(|(key, _)| kept.contains(&key.as_str())).collect();
}

impl From<MachineJson> for Machine {
    fn from(MachineJson { mut metadata, spec, status }: MachineJson) -> Self {
        keep_annotations(
            &mut metadata,
            &[keys::PRIORITY, keys::PRIORITY_BEFORE, keys::MARKED_FOR_DELETION, keys::DRAIN, keys::DETACHED],
        );
        let withdrawal = metadata.annotation(keys::DRAIN).map(Withdrawal::read);
        metadata.owners.shrink_to_fit();
        let drain_timeout = spec.drain_timeout.and_then(|span| duration::parse_as_go(&span));
        let current = status.current_status;
        let ailments = conditions::failing(&status.conditions, spec.node_conditions.as_deref(), &current.phase);
        Self {
            meta: metadata,
            class: text(&spec.class["name"]).to_owned(),
            provider_id: spec.provider_id,
            phase: current.phase,
            phase_since: current.last_update_time,
            healthy_since: current.last_update_time,
            operation: status.last_operation,
            drain_timeout: drain_timeout.unwrap_or(DEFAULT_DRAIN_TIMEOUT),
            max_evict_retries: spec.max_evict_retries.map(|retries| retries.clamp(0, u32::MAX.into()) as u32),
            has_joined: !status.conditions.is_empty(),
            ailments: ailments.into(),
            preserved_until: current.preserve_expiry_time,
            withdrawal,
        }
    }
}
