//! The record itself: where a rollout comes from, where it goes, and how far it has come.

use std::collections::BTreeMap;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::bare::Bare;
use super::format::{FIRST_VERSION, SECOND_VERSION, UnknownFields, Unreadable, is_default, open_versioned};
use super::options::{Cleanup, Options};
use super::replacing::Replacing;
use crate::model::objects::machine::Machine;
use crate::model::objects::template::Template;
use crate::model::pods::owner::WorkloadId;
use crate::model::values::time::Time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub version: u64,
    /// The run that drives the rollout, or last drove it.
    pub run: String,
    pub purpose: Purpose,
    /// A rollback that was given its revision, so that a bare `rollback` is not the same command again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision_given: bool,
    pub source: Side,
    pub target: Side,
    pub options: Options,
    /// A deployment's own `spec.strategy`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strategy: Value,
    /// The strategy that pausing left, which tells it from one that someone wrote since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused_strategy: Value,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bare: Option<Bare>,
    /// Set if the rollout is a `replace`, whose two sides have the same template.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replacing: Option<Replacing>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub canary_passed: bool,
    /// Hashes of the UIDs of the machines that passed `--check`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checked: BTreeSet<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pause_asked: bool,
    /// Set when the run has handed the pool over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stop: Option<Stop>,
    /// When the rollout stopped, or a person last asked for its pause. It outlasts a hold that leaves it stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopped_at: Option<Time>,
    /// Who asked for the pause, or else whose run stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopped_by: Option<String>,
    /// Why the rollout failed. An abort that has one was started by `--on-failure=rollback`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<String>,
    /// The pool has had no replicas since the rollout began, so there has been no machine for a gate to judge.
    #[serde(default, skip_serializing_if = "is_default")]
    pub began_empty: bool,
    /// Set when a stop has put the source's template back on the deployment: the revision that the target had then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parked_revision: Option<u64>,
    /// The target's replicas when the pool was paused, which shows what the controller has added since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused_with: Option<u32>,
    /// Set while `scale` holds a stopped rollout: the stop that it goes back to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resizing: Option<Stop>,
    /// How many ready Pods each workload had before a drain took one of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready_before: BTreeMap<WorkloadId, u32>,
    /// The run stopped with an old machine that could not be drained, which a paused controller must not delete.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drain_blocked: bool,
    /// Someone else gave the deployment the target's template, and the controller began the rollout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub begun_by_controller: bool,
    /// A guard drives the rollout, and takes it up again after any stop but a person's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub guarded: bool,
    /// The deployment's `paused` is part of the hold, and no request to stop.
    #[serde(default, skip_serializing_if = "is_default")]
    pub holds_paused: bool,
    /// Set while an update of Gardener's is being undone: that update's options, which apply again afterwards.
    #[serde(default, skip_serializing_if = "is_default")]
    pub update_options: Option<Box<Options>>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    Update,
    /// A `--restart` without an ID.
    Restart,
    /// To an earlier revision.
    Rollback,
    /// The reversal of an unfinished rollout.
    Abort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stop {
    Operator,
    Canary,
    Failed,
    Interrupted,
}

/// One end of a rollout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Side {
    pub template: Template,
    #[serde(default, skip_serializing_if = "is_default")]
    pub change_cause: Option<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl Side {
    pub fn new(template: Template, change_cause: Option<String>) -> Self {
        Self { template, change_cause, unknown: UnknownFields::new() }
    }
}

impl Record {
    pub fn new(purpose: Purpose, source: Side, target: Side) -> Self {
        Self {
            version: FIRST_VERSION,
            run: String::new(),
            purpose,
            revision_given: false,
            source,
            target,
            options: Options::default(),
            strategy: Value::Null,
            paused_strategy: Value::Null,
            bare: None,
            replacing: None,
            canary_passed: false,
            checked: BTreeSet::new(),
            pause_asked: false,
            stop: None,
            stopped_at: None,
            stopped_by: None,
            failure: None,
            began_empty: false,
            parked_revision: None,
            paused_with: None,
            resizing: None,
            ready_before: BTreeMap::new(),
            drain_blocked: false,
            begun_by_controller: false,
            guarded: false,
            holds_paused: false,
            update_options: None,
            unknown: UnknownFields::new(),
        }
    }

    pub fn is_abort(&self) -> bool {
        self.purpose == Purpose::Abort
    }

    /// Whether this abort leaves the deployment the template that it leads away from, as Gardener would put that back.
    pub fn keeps_template(&self) -> bool {
        self.update_options.is_some()
    }

    /// The side whose template the deployment has while it is held.
    pub fn side_on_deployment(&self) -> &Side {
        if self.keeps_template() { &self.source } else { &self.target }
    }

    /// Whether the target has to stay at the canary's size.
    pub fn at_canary(&self) -> bool {
        self.options.canary.is_some() && (!self.canary_passed || self.options.stop_after_canary)
    }

    /// Whether the rollout leads to other machines than it comes from.
    pub fn replaces_machines(&self) -> bool {
        !self.source.template.same_machines(&self.target.template)
    }

    /// Whether the rollout is to remove this machine, whose set has this template.
    pub fn retires(&self, template: &Template, machine: &Machine) -> bool {
        let is_chosen = self.replacing.as_ref().is_some_and(|replacing| replacing.is_chosen(machine));
        !template.same_machines(&self.target.template) || is_chosen && !self.is_abort()
    }

    pub fn is_bystander(&self, machine: &Machine) -> bool {
        self.replacing.as_ref().is_some_and(|replacing| replacing.is_bystander(machine))
    }

    /// The side whose class is known to work: the source, or the target of an abort.
    pub fn proven_side(&self) -> &Side {
        if self.is_abort() { &self.target } else { &self.source }
    }

    /// The name under which a bare pool will be found when the rollout has ended.
    pub fn final_name(&self) -> Option<&str> {
        let bare = self.bare.as_ref()?;
        Some(if self.options.cleanup == Some(Cleanup::Rename) { &bare.source.name } else { &bare.target.name })
    }

    pub fn encode(&self) -> String {
        let mut json = json!(self);
        let needs_second_version = self.options.drains() || self.keeps_template() || self.replacing.is_some();
        json["version"] = json!(if needs_second_version { SECOND_VERSION } else { FIRST_VERSION });
        json.to_string()
    }
}

/// Reads a record, and refuses one that no rollout could be continued from.
pub fn open(text: &str) -> Result<Record, Unreadable> {
    let record: Record = open_versioned(text)?;
    let restorable = matches!(record.strategy["type"].as_str(), Some("RollingUpdate" | "Recreate"));
    if record.target.template.class().is_empty() || record.source.template.class().is_empty() {
        Err(Unreadable::Damaged("a template names no class".to_owned()))
    } else if restorable == record.bare.is_some() {
        Err(Unreadable::Damaged("it needs either a strategy to restore or its sets".to_owned()))
    } else {
        Ok(record)
    }
}
