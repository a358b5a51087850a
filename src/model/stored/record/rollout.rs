//! The record itself: where a rollout comes from, where it goes, and how far it has come.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_with::skip_serializing_none;

use super::bare::Bare;
use super::displacement::{Displacement, PodTrouble};
use super::migration;
use super::options::{Cleanup, Options};
use super::people::{Approved, Begun};
use super::permits::Permits;
use super::purpose::Purpose;
use super::replacing::Replacing;
use super::stop::{CordonsLeft, Stop, StopCause, StopStage};
use crate::model::objects::{Machine, Template};
use crate::model::pods::WorkloadId;
use crate::model::stored::format::{self, Unreadable, is_default};
use crate::model::values::Time;

/// The format version that this release writes, and the latest that it reads.
pub const VERSION: u64 = 3;

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The run that drives the rollout, or last drove it.
    pub run: String,
    pub purpose: Purpose,
    pub source: Side,
    pub target: Side,
    pub options: Options,
    pub begun: Option<Begun>,
    pub approved: Option<Approved>,
    /// When each gate was first passed, by its name. It is for people, and decides nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub passed: BTreeMap<String, Time>,
    /// For how many seconds machines had been kept when a stop put them back, by the hashes of their UIDs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept: BTreeMap<u32, u64>,
    /// A deployment's own `spec.strategy`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strategy: Value,
    pub bare: Option<Bare>,
    /// Set if the rollout is a `replace`, whose two sides have the same template.
    pub replacing: Option<Replacing>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub canary_passed: bool,
    /// Hashes of the UIDs of the machines that passed `--check`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checked: BTreeSet<u32>,
    /// Set once the rollout has stopped, or has been asked to.
    pub stop: Option<Stop>,
    /// The pool has had no replicas since the rollout began, so there has been no machine for a gate to judge.
    #[serde(default, skip_serializing_if = "is_default")]
    pub began_empty: bool,
    /// The workloads that the drains have taken Pods from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub displaced: BTreeMap<WorkloadId, Displacement>,
    /// The DaemonSets that were Ready on the old Nodes when the rollout began, and so have to be on the new ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub daemon_sets: BTreeSet<WorkloadId>,
    /// Pods may be outside their ReplicaSets, or have other marks of `--surge-pods`. It is set before the first is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pods_out: bool,
    pub trouble: Option<PodTrouble>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub permits: Permits,
    /// A guard drives the rollout, and takes it up again after any stop but a person's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub guarded: bool,
    /// The deployment's `paused` is part of the hold, and no request to stop.
    #[serde(default, skip_serializing_if = "is_default")]
    pub holds_paused: bool,
    /// The Nodes are in another cluster than the pool, so every command that is suggested has to name that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nodes_elsewhere: bool,
}

/// One end of a rollout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Side {
    pub template: Template,
    #[serde(default, skip_serializing_if = "is_default")]
    pub change_cause: Option<String>,
}

impl Side {
    pub fn new(template: Template, change_cause: Option<String>) -> Self {
        Self { template, change_cause }
    }
}

impl Record {
    pub fn new(purpose: Purpose, source: Side, target: Side) -> Self {
        Self {
            run: String::new(),
            purpose,
            source,
            target,
            options: Options::default(),
            begun: None,
            approved: None,
            passed: BTreeMap::new(),
            kept: BTreeMap::new(),
            strategy: Value::Null,
            bare: None,
            replacing: None,
            canary_passed: false,
            checked: BTreeSet::new(),
            stop: None,
            began_empty: false,
            displaced: BTreeMap::new(),
            daemon_sets: BTreeSet::new(),
            pods_out: false,
            trouble: None,
            permits: Permits::default(),
            guarded: false,
            holds_paused: false,
            nodes_elsewhere: false,
        }
    }

    pub fn is_abort(&self) -> bool {
        matches!(self.purpose, Purpose::Abort { .. })
    }

    /// Why the rollout has stopped, once the run that stopped it has left the pool.
    pub fn stopped_for(&self) -> Option<StopCause> {
        self.stop.as_ref().filter(|stop| stop.stage == StopStage::Complete).map(|stop| stop.cause)
    }

    pub fn has_stopped(&self) -> bool {
        self.stopped_for().is_some()
    }

    /// Whether a run holds the stopped rollout only so as to leave it stopped again.
    pub fn is_reopened(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| stop.stage == StopStage::Reopened)
    }

    /// Ends the stop. The machines of a canary that failed have gone, and what they had passed goes with them.
    pub fn go_on(&mut self) {
        if self.failure().is_some() && !self.canary_passed {
            self.passed.clear();
        }
        self.stop = None;
    }

    pub fn is_pause_asked(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| stop.pause_asked)
    }

    pub fn cordons_left(&self) -> Option<CordonsLeft> {
        self.stop.as_ref()?.cordons
    }

    /// Whether a run has left something in the Nodes' cluster that the next has to put back.
    pub fn is_untidy(&self) -> bool {
        self.pods_out || self.cordons_left() == Some(CordonsLeft::OutOfReach)
    }

    /// Why the rollout's class has failed. For an abort that is the class which it leads away from.
    pub fn failure(&self) -> Option<&str> {
        match &self.purpose {
            Purpose::Abort { failure, .. } => failure.as_deref(),
            _ => self.stop.as_ref().filter(|stop| stop.cause.condemns_class())?.message.as_deref(),
        }
    }

    /// What has stopped the rollout against its will, if that says nothing about its class.
    pub fn hindrance(&self) -> Option<&str> {
        self.stop.as_ref().filter(|stop| !stop.cause.condemns_class())?.message.as_deref()
    }

    /// The revision that the target had when a stop put the source's template back.
    pub fn parked_revision(&self) -> Option<u64> {
        self.stop.as_ref()?.parked_revision
    }

    /// Whether this abort leaves the deployment the template that it leads away from, as Gardener would put that back.
    pub fn keeps_template(&self) -> bool {
        matches!(self.purpose, Purpose::Abort { update_options: Some(_), .. })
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

    pub fn changes_class(&self) -> bool {
        self.source.template.class() != self.target.template.class()
    }

    /// Whether it only tidies up after an earlier run, or resizes a bare set.
    pub fn changes_nothing(&self) -> bool {
        self.replacing.is_none() && self.source.template.same_entirely(&self.target.template)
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

    /// Whether the rollout has stopped on its way to machines that must not get the pool's growth.
    pub fn stopped_short_of_proof(&self) -> bool {
        let has_passed = self.stop.as_ref().is_none_or(|stop| stop.target_has_passed);
        self.replaces_machines() && !self.is_abort() && !has_passed
    }

    /// The name under which a bare pool will be found when the rollout has ended.
    pub fn final_name(&self) -> Option<&str> {
        let bare = self.bare.as_ref()?;
        Some(if self.options.cleanup == Some(Cleanup::Rename) { &bare.source.name } else { &bare.target.name })
    }

    pub fn encode(&self) -> String {
        let mut json = json!(self);
        json["version"] = json!(VERSION);
        json.to_string()
    }
}

/// Reads a record, and refuses one that no rollout could be continued from.
pub fn open(text: &str) -> Result<Record, Unreadable> {
    let mut json = format::parse(text, VERSION)?;
    if json["version"] != VERSION {
        migration::to_newest(&mut json)?;
    }
    let record = Record::deserialize(json)?;

    let restorable = matches!(record.strategy["type"].as_str(), Some("RollingUpdate" | "Recreate"));
    if record.target.template.class().is_empty() || record.source.template.class().is_empty() {
        Err(Unreadable::Damaged("a template names no class".to_owned()))
    } else if restorable == record.bare.is_some() {
        Err(Unreadable::Damaged("it needs either a strategy to restore or its sets".to_owned()))
    } else {
        Ok(record)
    }
}
