//! MachineDeployments and MachineSets. Each keeps its whole JSON, from which patches are derived.

use std::ops::Deref;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::keys;
use super::kind::Kind;
use super::meta::{Meta, Owner, count, items, text};
use super::template::Template;
use crate::model::stored::format::Unreadable;
use crate::model::stored::record::{self, Record};
use crate::model::values::{Amount, Selector};

/// What the two kinds have in common.
#[derive(Clone, Debug)]
pub struct PoolObject {
    pub kind: Kind,
    pub json: Value,
    pub meta: Meta,
    pub replicas: u32,
    pub selector: Selector,
    pub template: Template,
    pub record: Option<Result<Record, Unreadable>>,
}

impl PoolObject {
    pub fn new(kind: Kind, mut json: Value) -> serde_json::Result<Self> {
        let meta = Meta::deserialize(&json["metadata"])?;
        if let Some(metadata) = json.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
        }
        let spec = &json["spec"];
        Ok(Self {
            kind,
            replicas: count(&spec["replicas"]),
            selector: Selector::from_value(&spec["selector"]),
            template: Template::from(spec["template"].clone()),
            record: meta.annotation(keys::RECORD).map(record::open),
            meta,
            json,
        })
    }

    pub fn name(&self) -> &str {
        &self.meta.name
    }

    pub fn spec(&self) -> &Value {
        &self.json["spec"]
    }

    pub fn status(&self) -> &Value {
        &self.json["status"]
    }

    /// Whether the controller has acted on the current spec.
    pub fn is_observed(&self) -> bool {
        self.status()["observedGeneration"].as_u64().unwrap_or(0) >= self.meta.generation
    }

    pub fn revision(&self) -> Option<u64> {
        self.meta.number(keys::REVISION)
    }

    pub fn change_cause(&self) -> Option<String> {
        self.meta.annotation(keys::CHANGE_CAUSE).map(str::to_owned)
    }

    pub fn min_ready(&self) -> Duration {
        Duration::from_secs(count(&self.spec()["minReadySeconds"]).into())
    }

    pub fn readable_record(&self) -> Option<&Record> {
        self.record.as_ref()?.as_ref().ok()
    }
}

#[derive(Clone, Debug)]
pub struct Deployment(pub PoolObject);

impl Deref for Deployment {
    type Target = PoolObject;

    fn deref(&self) -> &PoolObject {
        &self.0
    }
}

impl Deployment {
    pub fn strategy(&self) -> StrategySpec<'_> {
        StrategySpec(&self.spec()["strategy"])
    }

    pub fn is_held(&self) -> bool {
        self.strategy().kind() == keys::HELD_STRATEGY
    }

    pub fn is_paused(&self) -> bool {
        self.spec()["paused"] == true
    }

    pub fn history_limit(&self) -> Option<usize> {
        self.spec()["revisionHistoryLimit"].as_u64().map(|limit| limit as usize)
    }

    pub fn condition(&self, kind: &str) -> Option<&Value> {
        items(&self.status()["conditions"]).iter().find(|condition| condition["type"] == kind)
    }

    /// The machines that the autoscaler wants gone. Newer releases write each as `name~time`.
    pub fn named_for_deletion(&self) -> impl Iterator<Item = &str> {
        let entries = self.meta.annotation(keys::TRIGGER_DELETION).unwrap_or_default().split(',');
        entries.filter_map(|entry| entry.split('~').next()).filter(|name| !name.is_empty())
    }
}

/// A deployment's `spec.strategy`.
#[derive(Clone, Copy)]
pub struct StrategySpec<'a>(pub &'a Value);

impl<'a> StrategySpec<'a> {
    pub fn kind(self) -> &'a str {
        text(&self.0["type"])
    }

    pub fn is_recreate(self) -> bool {
        self.kind() == "Recreate"
    }

    /// `maxSurge` or `maxUnavailable`. A missing one is 0, as in MCM.
    pub fn amount(self, field: &str) -> Result<Amount, String> {
        let value = &self.0["rollingUpdate"][field];
        let amount = Option::<Amount>::deserialize(value);
        Ok(amount
            .map_err(|error| format!("strategy.rollingUpdate.{field} is {value}: {error}"))?
            .unwrap_or(Amount::Count(0)))
    }
}

#[derive(Clone, Debug)]
pub struct Set(pub PoolObject);

impl Deref for Set {
    type Target = PoolObject;

    fn deref(&self) -> &PoolObject {
        &self.0
    }
}

impl Set {
    /// MCM creates no machine for a frozen set.
    pub fn is_frozen(&self) -> bool {
        self.meta.labels.get(keys::FREEZE).is_some_and(|value| value == "True")
    }

    /// The deployment that a stop has taken it out of, and to whose pool it still belongs.
    pub fn aside_from(&self) -> Option<&Owner> {
        self.meta.annotation(keys::ASIDE).filter(|_| self.meta.controller().is_none())?;
        self.meta.owners.iter().find(|owner| owner.kind == Kind::Deployment.name())
    }

    /// The object whose pool it is part of, unless it is a pool by itself.
    pub fn owner(&self) -> Option<&Owner> {
        self.meta.controller().or_else(|| self.aside_from())
    }

    /// Whether the fence policy lets nobody but mcmctl resize it.
    pub fn is_closed_by_policy(&self) -> bool {
        let mark = self.meta.annotation(keys::HELD);
        mark.is_some() && mark == self.meta.annotation(keys::FENCE) && self.meta.deleted.is_none()
    }

    /// Whether MCM says that it froze the set for having too many Machines.
    pub fn overshot(&self) -> bool {
        items(&self.status()["machineSetCondition"]).iter().any(|entry| entry["reason"] == "OverShootingReplicaCount")
    }

    /// Whether the rollout that gave the set its revision was given up before it ended.
    pub fn was_given_up(&self) -> bool {
        self.revision().is_some() && self.meta.number(keys::GIVEN_UP_REVISION) == self.revision()
    }

    /// MCM ignores a set whose template names no class.
    pub fn is_inert(&self) -> bool {
        self.template.class().is_empty()
    }

    /// The revision numbers that the set had before its current one. MCM repeats some, and adds the current one.
    pub fn earlier_revisions(&self) -> Vec<u64> {
        let listed = self.meta.annotation(keys::REVISION_HISTORY).unwrap_or_default().split(',');
        let mut numbers: Vec<u64> = listed.filter_map(|number| number.parse().ok()).collect();
        numbers.retain(|number| Some(*number) != self.revision());
        numbers.dedup();
        numbers
    }
}
