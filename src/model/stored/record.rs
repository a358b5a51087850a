//! The rollout record: what an unfinished rollout keeps in the cluster. `docs/stored-data.md` gives its format.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::model::objects::template::Template;
use crate::model::values::bound::Amount;
use crate::model::values::duration::as_millis;

/// The format version of the record and of a bare set's history.
pub const VERSION: u64 = 1;

/// The fields that a later release has added. They are written back as they were read.
pub type UnknownFields = Map<String, Value>;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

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

/// What a bare set's rollout has to remember besides, having no deployment to hold it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bare {
    /// Shared by the copies of this record on the rollout's sets.
    pub id: String,
    /// Of the copies, the one with the highest number counts.
    pub sequence: u64,
    /// The name that the pool had at the start.
    pub pool: String,
    pub label_key: String,
    pub source: BareSide,
    pub target: BareSide,
    /// The machines are replaced, and the clean-up has begun.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cleaning: bool,
    /// An abort came during the rename, and follows it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub abort_asked: bool,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl Bare {
    /// An operator's new size holds whichever way the rollout ends.
    pub fn resize(&mut self, size: u32) {
        (self.source.size, self.target.size) = (size, size);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BareSide {
    pub name: String,
    /// Missing for a set that the rollout has yet to create.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uid: Option<String>,
    /// The pool's size on this side.
    pub size: u32,
    pub selector: Value,
    /// The value of the label that tells this side's machines from the other's, if the selector needs one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// What a manifest gave the set besides its template: `metadata` and `spec` fields, as a merge patch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extras: Value,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// The flags of a rollout, remembered for whoever continues it. The `--check` command is not among them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    #[serde(skip_serializing_if = "is_default")]
    pub max_surge: Option<Amount>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_unavailable: Option<Amount>,
    #[serde(rename = "minReadyMs", with = "as_millis", skip_serializing_if = "is_default")]
    pub min_ready: Option<Duration>,
    #[serde(rename = "updatePeriodMs", with = "as_millis", skip_serializing_if = "is_default")]
    pub update_period: Option<Duration>,
    #[serde(rename = "timeoutMs", with = "as_millis", skip_serializing_if = "is_default")]
    pub timeout: Option<Duration>,
    #[serde(rename = "deadlineMs", with = "as_millis", skip_serializing_if = "is_default")]
    pub deadline: Option<Duration>,
    #[serde(skip_serializing_if = "is_default")]
    pub replace_when: Option<ReplaceWhen>,
    #[serde(skip_serializing_if = "is_default")]
    pub cleanup: Option<Cleanup>,
    #[serde(skip_serializing_if = "is_default")]
    pub canary: Option<Amount>,
    #[serde(rename = "soakMs", with = "as_millis", skip_serializing_if = "is_default")]
    pub soak: Option<Duration>,
    #[serde(skip_serializing_if = "is_default")]
    pub check: bool,
    #[serde(rename = "checkTimeoutMs", with = "as_millis", skip_serializing_if = "is_default")]
    pub check_timeout: Option<Duration>,
    #[serde(skip_serializing_if = "is_default")]
    pub stop_after_canary: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub on_failure: Option<OnFailure>,
    #[serde(skip_serializing_if = "is_default")]
    pub park: Option<Park>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl Options {
    /// These options, with the gaps filled from the remembered ones.
    pub fn over(&self, remembered: &Self) -> Self {
        Self {
            max_surge: self.max_surge.or(remembered.max_surge),
            max_unavailable: self.max_unavailable.or(remembered.max_unavailable),
            min_ready: self.min_ready.or(remembered.min_ready),
            update_period: self.update_period.or(remembered.update_period),
            timeout: self.timeout.or(remembered.timeout),
            deadline: self.deadline.or(remembered.deadline),
            replace_when: self.replace_when.or(remembered.replace_when),
            cleanup: self.cleanup.or(remembered.cleanup),
            canary: self.canary.or(remembered.canary),
            soak: self.soak.or(remembered.soak),
            check: self.check || remembered.check,
            check_timeout: self.check_timeout.or(remembered.check_timeout),
            stop_after_canary: self.stop_after_canary || remembered.stop_after_canary,
            on_failure: self.on_failure.or(remembered.on_failure),
            park: self.park.or(remembered.park),
            unknown: remembered.unknown.clone(),
        }
    }

    pub fn has_gates(&self) -> bool {
        self.canary.is_some() || self.soak.is_some() || self.check || self.stop_after_canary
    }

    pub fn without_gates(self) -> Self {
        Self { canary: None, soak: None, check: false, stop_after_canary: false, on_failure: None, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "camelCase")]
pub enum ReplaceWhen {
    /// When the old machine is gone
    Terminated,
    /// As soon as it drains: faster, but draining machines then come on top of the ceiling
    Terminating,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "camelCase")]
pub enum Cleanup {
    /// Delete the emptied sets
    Delete,
    /// Keep them, at 0 replicas
    Preserve,
    /// Delete the old bare set and give its name to the new one
    Rename,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "camelCase")]
pub enum OnFailure {
    /// Remove the failed machines and pause
    Pause,
    /// Keep them for inspection; the pool stays held
    Hold,
    /// Return to the old template
    Rollback,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "camelCase")]
pub enum Park {
    /// The controller follows the replicas, and gives any growth to a canary
    Paused,
    /// The pool neither scales nor changes until mcmctl runs on it again
    Held,
}

impl Record {
    pub fn new(purpose: Purpose, source: Side, target: Side) -> Self {
        Self {
            version: VERSION,
            run: String::new(),
            purpose,
            revision_given: false,
            source,
            target,
            options: Options::default(),
            strategy: Value::Null,
            paused_strategy: Value::Null,
            bare: None,
            canary_passed: false,
            checked: BTreeSet::new(),
            pause_asked: false,
            stop: None,
            failure: None,
            began_empty: false,
            parked_revision: None,
            paused_with: None,
            resizing: None,
            unknown: UnknownFields::new(),
        }
    }

    pub fn is_abort(&self) -> bool {
        self.purpose == Purpose::Abort
    }

    /// Whether the target has to stay at the canary's size.
    pub fn at_canary(&self) -> bool {
        self.options.canary.is_some() && (!self.canary_passed || self.options.stop_after_canary)
    }

    /// Whether the rollout leads to other machines than it comes from.
    pub fn replaces_machines(&self) -> bool {
        !self.source.template.same_machines(&self.target.template)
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
        json!(self).to_string()
    }
}

/// Why stored data cannot be used. mcmctl never guesses at it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Damaged(String),
    Later(u64),
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Damaged(cause) => write!(f, "is damaged ({cause})"),
            Self::Later(version) => {
                write!(f, "has format version {version}, from a later mcmctl; this one reads version {VERSION}")
            }
        }
    }
}

/// Reads versioned JSON from an annotation.
pub fn open_versioned<T: DeserializeOwned>(text: &str) -> Result<T, Unreadable> {
    let damaged = |error: serde_json::Error| Unreadable::Damaged(error.to_string());
    let value: Value = serde_json::from_str(text).map_err(damaged)?;
    match value["version"].as_u64() {
        Some(VERSION) => T::deserialize(value).map_err(damaged),
        Some(later) if later > VERSION => Err(Unreadable::Later(later)),
        _ => Err(Unreadable::Damaged("it has no format version".to_owned())),
    }
}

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
