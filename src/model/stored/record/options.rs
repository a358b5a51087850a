//! The flags that a rollout remembers.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::stored::format::is_default;
use crate::model::values::bound::Amount;
use crate::model::values::duration::as_millis;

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
    /// False is `--no-drain`. The first run that replaces machines settles it.
    #[serde(skip_serializing_if = "is_default")]
    pub drain: Option<bool>,
    #[serde(rename = "drainTimeoutMs", with = "as_millis", skip_serializing_if = "is_default")]
    pub drain_timeout: Option<Duration>,
    #[serde(rename = "keepDrainedMs", with = "as_millis", skip_serializing_if = "is_default")]
    pub keep_drained: Option<Duration>,
    #[serde(skip_serializing_if = "is_default")]
    pub allow_unfenced: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub allow_idle_canary: bool,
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
            drain: self.drain.or(remembered.drain),
            drain_timeout: self.drain_timeout.or(remembered.drain_timeout),
            keep_drained: self.keep_drained.or(remembered.keep_drained),
            allow_unfenced: self.allow_unfenced || remembered.allow_unfenced,
            allow_idle_canary: self.allow_idle_canary || remembered.allow_idle_canary,
        }
    }

    pub fn drains(&self) -> bool {
        self.drain == Some(true)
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
    /// The controller follows the replicas, on a class that has passed
    Paused,
    /// The pool neither scales nor changes until mcmctl runs on it again
    Held,
}
