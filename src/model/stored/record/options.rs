//! The flags that a rollout remembers for whoever continues it. Each field declares one: for the command line, the
//! help, the record and the list of runs.

use std::time::Duration;

use clap::Args;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use serde_with::skip_serializing_none;

use crate::model::stored::format::is_default;
use crate::model::values::Amount;
use crate::model::values::blackout::Blackout;
use crate::model::values::duration::{self, as_millis};
use crate::model::values::window::Window;
use crate::model::values::wording::{Brief, Defaults};

#[skip_serializing_none]
#[derive(Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    /// What becomes of the old sets [default: preserve for a deployment; for a bare set rename, or delete with a new
    /// name]
    #[arg(long, value_name = "POLICY", hide_short_help = true)]
    #[arg(add = Defaults(&[("guard", "preserve"), ("replace", "preserve")]))]
    pub cleanup: Option<Cleanup>,
    /// How many machines may exist above the desired number: a count or a percentage [default: what a zone may borrow
    /// from its worker pool, or else the deployment's; 1 for a bare set]
    #[arg(long, value_name = "N|PCT", allow_hyphen_values = true, help_heading = "Pace")]
    #[arg(add = Brief("How many extra machines may exist"), add = Defaults(&[
        ("guard", "what a zone may borrow from its worker pool, or else the deployment's"),
        ("replace", "what a zone may borrow from its worker pool, or else the deployment's; at least 1"),
    ]))]
    pub max_surge: Option<Amount>,
    /// How many of the desired machines may be unavailable [default: the deployment's; 0 for a bare set]
    #[arg(long, value_name = "N|PCT", allow_hyphen_values = true, value_parser = share, help_heading = "Pace")]
    #[arg(add = Brief("How many machines may be unavailable"))]
    #[arg(add = Defaults(&[("guard", "the deployment's"), ("replace", "the deployment's; 0 if that has no surge")]))]
    pub max_unavailable: Option<Amount>,
    /// How long a new machine must be healthy to count as available [default: the pool's minReadySeconds]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "Pace")]
    #[arg(add = Defaults(&[("guard", "0"), ("replace", "0")]))]
    #[serde(rename = "minReadyMs", with = "as_millis")]
    pub min_ready: Option<Duration>,
    /// The least time between two steps that remove old machines [default: 0]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "Pace")]
    #[serde(rename = "updatePeriodMs", with = "as_millis")]
    pub update_period: Option<Duration>,
    /// The time allowed without progress; 0 is never [default: progressDeadlineSeconds, or 30m]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "Pace")]
    #[serde(rename = "timeoutMs", with = "as_millis")]
    pub timeout: Option<Duration>,
    /// The time allowed for a pool's whole run
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "Pace")]
    #[serde(rename = "deadlineMs", with = "as_millis")]
    pub deadline: Option<Duration>,
    /// When an old machine's place is free for a new one [default: terminated]
    #[arg(long, value_name = "WHEN", help_heading = "Pace")]
    pub replace_when: Option<ReplaceWhen>,
    /// Bring up this many new machines first, and go on only when they have passed the gates [default: 1 with --soak, --check, --verify or --stop-after-canary, or else none]
    #[arg(long, value_name = "N|PCT", allow_hyphen_values = true, value_parser = canary, help_heading = "Gates")]
    #[arg(add = Brief("Prove this many new machines first"), add = Defaults(&[("guard", "1")]))]
    pub canary: Option<Amount>,
    /// How long the canary must stay healthy
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "Gates")]
    #[arg(add = Brief("How long the canary must stay healthy"))]
    #[serde(rename = "soakMs", with = "as_millis")]
    pub soak: Option<Duration>,
    /// Whether `--check` was given. Its command is never stored.
    #[arg(skip)]
    #[serde(skip_serializing_if = "is_default")]
    pub check: bool,

    /// Whether `--verify` was given.
    #[arg(skip)]
    #[serde(skip_serializing_if = "is_default")]
    pub verify: bool,
    /// Pause when the canary has passed, until `mcmctl resume`
    #[arg(long, help_heading = "Gates")]
    #[serde(skip_serializing_if = "is_default")]
    pub stop_after_canary: bool,
    /// What to do after a timeout or a failed gate [default: pause]
    #[arg(long, value_name = "ACTION", help_heading = "Gates")]
    pub on_failure: Option<OnFailure>,
    /// How every stop leaves a deployment [default: paused]
    #[arg(long, value_name = "STATE", help_heading = "Gates")]
    pub park: Option<Park>,
    /// True is `--drain`, and false `--no-drain`. The first run that replaces machines settles it.
    #[arg(skip)]
    pub drain: Option<bool>,

    /// True is `--surge-pods`, and false `--no-surge-pods`.
    #[arg(skip)]
    pub surge_pods: Option<bool>,
    /// How long one machine's drain may be blocked before the machine is put back; 0 is no limit [default: 15m]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "Pods")]
    #[serde(rename = "drainTimeoutMs", with = "as_millis")]
    pub drain_timeout: Option<Duration>,
    /// Keep each drained machine this long, so that going back takes seconds
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "Pods")]
    #[serde(rename = "keepDrainedMs", with = "as_millis")]
    pub keep_drained: Option<Duration>,
    /// Go on without the fence policy, although a reconcile can then cost machines past a gate
    #[arg(long, help_heading = "Gates")]
    #[serde(skip_serializing_if = "is_default")]
    pub allow_unfenced: bool,
    /// Change machines only inside this window: [DAYS] HH:MM-HH:MM ZONE, Gardener's 220000+0100,230000+0100, or `shoot`
    /// for the Shoot's maintenance window. It may repeat, and `any` removes the stored ones
    #[arg(long, value_name = "SPEC", help_heading = "Windows")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub window: Vec<Window>,
    /// Change no machine between these dates or times; a bare date includes its whole day. It may repeat, and `none`
    /// removes the stored ones
    #[arg(long, value_name = "FROM..TO ZONE", help_heading = "Windows")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub blackout: Vec<Blackout>,
    /// What to do outside the windows, and while --while fails [default: wait]
    #[arg(long, value_name = "ACTION", help_heading = "Windows")]
    pub when_closed: Option<WhenClosed>,
    /// Whether `--while` was given.
    #[arg(skip)]
    #[serde(rename = "while", skip_serializing_if = "is_default")]
    pub has_brake: bool,
    /// The flags that the gates declare in their own files, by their stored names.
    #[arg(skip)]
    #[serde(flatten)]
    pub of_gates: Map<String, Value>,
}

fn share(text: &str) -> Result<Amount, String> {
    match text.parse()? {
        Amount::Percent(101..) => Err("it cannot be more than 100%".to_owned()),
        amount => Ok(amount),
    }
}

fn canary(text: &str) -> Result<Amount, String> {
    let amount = share(text)?;
    if amount.is_zero() { Err("a canary needs at least one machine".to_owned()) } else { Ok(amount) }
}

impl Options {
    /// The defaults of `replace`. It ignores the `minReadySeconds` of 500 that Gardener sets and MCM never enforces.
    pub fn of_replace() -> Self {
        Self { min_ready: Some(Duration::ZERO), ..Self::default() }
    }

    pub fn of_guard() -> Self {
        Self { canary: Some(Amount::Count(1)), ..Self::of_replace() }
    }

    /// These options, with the gaps filled from the remembered ones. A flag that was not given is not serialised.
    pub fn over(&self, remembered: &Self) -> Self {
        let mut merged = json!(remembered);
        json_patch::merge(&mut merged, &json!(self));
        Self::deserialize(merged).expect("options read back as they are written")
    }

    /// One gate's own flags. Admission has refused a record in which they cannot be read.
    pub fn of_gate<Flags: DeserializeOwned + Default>(&self) -> Flags {
        Flags::deserialize(&self.of_gates).unwrap_or_default()
    }

    pub fn drains(&self) -> bool {
        self.drain == Some(true)
    }

    pub fn surges_pods(&self) -> bool {
        self.drains() && self.surge_pods == Some(true)
    }

    pub fn has_gates(&self) -> bool {
        self.canary.is_some()
            || self.soak.is_some()
            || self.check
            || self.verify
            || self.stop_after_canary
            || !self.of_gates.is_empty()
    }

    pub fn without_gates(self) -> Self {
        let of_gates = Map::new();
        Self {
            canary: None,
            soak: None,
            check: false,
            verify: false,
            stop_after_canary: false,
            on_failure: None,
            of_gates,
            ..self
        }
    }

    /// Whether there are times at which the rollout may not go on.
    pub fn can_be_closed(&self) -> bool {
        !self.window.is_empty() || !self.blackout.is_empty() || self.has_brake
    }

    pub fn stops_when_closed(&self) -> bool {
        self.when_closed == Some(WhenClosed::Stop)
    }

    pub fn without_windows(self) -> Self {
        Self { window: Vec::new(), blackout: Vec::new(), when_closed: None, has_brake: false, ..self }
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "camelCase")]
pub enum WhenClosed {
    /// Keep the pool scaling, and go on when the window opens
    Wait,
    /// Stop as a pause does, and exit 7
    Stop,
}
