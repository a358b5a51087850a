//! What a run reports. `docs/events.schema.json` describes the JSON form, which pipelines depend on.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use serde_with::skip_serializing_none;

use super::forecast::Forecast;
use super::pool::id::PoolId;
use super::pool::view::{Counts, State};
use super::problem::{Exit, Problem};
use super::values::approval::Approval;
use super::values::bound::Bounds;
use crate::model::objects::meta::text;
use crate::model::values::Time;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    /// Where the run is about to write.
    Connected {
        context: String,
        server: String,
        namespace: String,
    },
    Finding(Finding),
    /// The rollout is about to take its first step.
    Start {
        machine_set: String,
        /// Whether this run created the target set.
        created: bool,
        from_class: Box<str>,
        to_class: Box<str>,
        /// What the rollout changes, in words.
        change: Box<str>,
        revision: u64,
        #[serde(flatten)]
        bounds: Bounds,
        /// The machines that a `replace` has still to remove.
        #[serde(skip_serializing_if = "Option::is_none")]
        replacing: Option<Vec<String>>,
    },
    Scale(Scaled),
    /// A step of a drain.
    Drain {
        stage: DrainStage,
        machines: Vec<String>,
        /// The Pods that were evicted, surged or returned, as `NAMESPACE/NAME`.
        pods: Vec<String>,
        message: String,
    },
    /// Any other step.
    Step {
        message: String,
    },
    Waiting {
        message: String,
        #[serde(flatten)]
        counts: Counts,
        /// How long it has lasted, if it has been said before.
        #[serde(skip)]
        lasted: Option<Duration>,
    },
    /// Machines may no longer be changed, or may be again.
    Window {
        open: bool,
        /// `window`, `blackout`, `while` or `lock`, unless it is open.
        cause: Option<&'static str>,
        opens_at: Option<Time>,
        message: String,
    },
    Check {
        /// `check` or `verify`.
        command: &'static str,
        stage: CheckStage,
        machines: Vec<String>,
        passed: bool,
        output: String,
    },
    Retry {
        message: String,
        attempt: u32,
        delay_seconds: f64,
    },
    Warning {
        message: String,
    },
    Result(Box<Report>),
    Summary(Box<Summary>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, PartialOrd, Ord)]
#[serde(rename_all = "kebab-case")]
pub enum DrainStage {
    Started,
    /// Pods have been taken out of their ReplicaSets, which start others.
    Surged,
    /// They have been put back.
    Returned,
    Evicted,
    Kept,
    PutBack,
}

/// When an operator's command runs. It gets this as `MCMCTL_STAGE`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckStage {
    #[default]
    Canary,
    /// The canary's soak has ended.
    Soak,
    /// Drained machines are about to go.
    Kept,
    /// Further machines have come, after the canary.
    Rollout,
}

/// What the command of this flag is called in a sentence.
pub fn name_of_command(flag: &str) -> &'static str {
    match flag {
        "verify" => "verification",
        "while" => "brake",
        _ => "check",
    }
}

impl Event {
    /// A pool that has no result was never started.
    pub fn summary<'a>(
        exit: Exit,
        spans_namespaces: bool,
        results: impl Iterator<Item = (&'a PoolId, Option<(Verdict, Exit)>)>,
    ) -> Self {
        let entry = |(pool, ended): (&PoolId, Option<(Verdict, Exit)>)| {
            let (namespace, (result, exit)) =
                (spans_namespaces.then(|| pool.place.namespace.to_string()), ended.unzip());
            PoolSummary { namespace, pool: pool.to_string(), result, exit_code: exit.map(Exit::code), reason: None }
        };
        Self::Summary(Box::new(Summary {
            exit_code: exit.code(),
            pools: results.map(entry).collect(),
            ..Summary::default()
        }))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scaled {
    pub machine_set: String,
    pub from: u32,
    pub to: u32,
}

/// Something that preflight found.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    /// Whether a real run stops for it.
    pub stops: bool,
    /// Whether this run does, in which case its result repeats the finding.
    #[serde(skip)]
    pub ends_run: bool,
    pub message: String,
    pub hint: String,
}

impl Finding {
    pub fn warning(check: &'static str, message: String, hint: impl Into<String>) -> Self {
        Self { check, stops: false, ends_run: false, message, hint: hint.into() }
    }

    pub fn stop(check: &'static str, message: String, hint: impl Into<String>) -> Self {
        Self { stops: true, ..Self::warning(check, message, hint) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Succeeded,
    Unchanged,
    /// The pool is locked or busy, and the command has left it out.
    Skipped,
    Paused,
    Failed,
    RolledBack,
    Refused,
    Interrupted,
    Superseded,
}

impl Verdict {
    pub fn word(self) -> String {
        text(&json!(self)).to_owned()
    }
}

/// How a pool's run ended.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Outcome {
    pub verdict: Verdict,
    pub exit: Exit,
    pub message: String,
    pub hints: Vec<String>,
    /// With the exit code 7: when the next window opens, if that is known.
    pub opens_at: Option<Time>,
}

impl Outcome {
    pub fn ok(verdict: Verdict, message: impl Into<String>) -> Self {
        Self::of(verdict, Problem::new(message).exit(Exit::Done))
    }

    pub fn of(verdict: Verdict, Problem { exit, message, hints }: Problem) -> Self {
        Self { verdict, exit, message, hints, opens_at: None }
    }

    /// A run that ended before it had changed the pool.
    pub fn not_begun(problem: Problem) -> Self {
        Self::of(if matches!(problem.exit, Exit::Signal(_)) { Verdict::Interrupted } else { Verdict::Refused }, problem)
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }
}

/// A pool's last event.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub result: Verdict,
    pub exit_code: u8,
    /// Null, like `revision`, if the pool could not be read.
    pub state: Option<State>,
    pub revision: Option<u64>,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub hints: Vec<String>,
    pub dry_run: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opens_at: Option<Time>,
    /// The size that `scale` set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    /// What a `scale` that shrinks does to the Pods. A rollout has its forecast in its preview.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Forecast>,
    /// What `resume --approval` takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    #[serde(flatten)]
    pub preview: Option<Preview>,
}

impl Report {
    pub fn new(outcome: Outcome, state: Option<State>, revision: Option<u64>) -> Self {
        let Outcome { verdict, exit, message, hints, opens_at } = outcome;
        let reason = (exit != Exit::Done).then(|| message.clone());
        Self {
            result: verdict,
            exit_code: exit.code(),
            state,
            revision,
            message,
            reason,
            hints,
            dry_run: false,
            opens_at,
            replicas: None,
            forecast: None,
            approval: None,
            preview: None,
        }
    }
}

/// What a dry run foresees.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    pub peak_machines: u32,
    pub min_available: u32,
    pub steps: Vec<Scaled>,
    /// The scaling steps again, with the waits and the other steps between them.
    pub timeline: Vec<PreviewStep>,
    pub first_to_go: Vec<String>,
    pub machines_to_replace: usize,
    /// Null if no machine of the pool shows how long it took to boot.
    pub estimated_seconds: Option<u64>,
    /// The same if the Pods are slow to stop and to start.
    pub slow_estimate_seconds: Option<u64>,
    /// Whether the two estimates include the waits for disruption budgets.
    pub budgets_counted: bool,
    pub template_diff: String,
    #[serde(flatten)]
    pub in_windows: Option<InWindows>,
    /// Missing if the Pods cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Forecast>,
}

/// How work fits into a rollout's windows. The estimates in seconds leave out the time between them.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InWindows {
    pub windows: u32,
    pub ends_at: Time,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum PreviewStep {
    Scale(Scaled),
    /// A wait by choice, such as a soak.
    Wait {
        message: String,
        seconds: u64,
    },
    /// Any other step, such as a check.
    Step {
        message: String,
    },
}

impl Preview {
    /// Whether anything would happen. A machine can be replaced without a set being scaled.
    pub fn has_steps(&self) -> bool {
        !self.steps.is_empty() || !self.first_to_go.is_empty()
    }

    /// The figures of a pool in which nothing has moved.
    pub fn at_rest(counts: Counts) -> Self {
        Self { peak_machines: counts.total(), min_available: counts.available, ..Self::default() }
    }
}

/// The last event of a run over several pools.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub exit_code: u8,
    pub pools: Vec<PoolSummary>,
    /// How the namespaces of a run with `-A` have fared.
    pub namespaces: Option<NamespaceCounts>,
    pub total: Option<Total>,
    /// One approval for all the pools.
    pub approval: Option<Approval>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NamespaceCounts {
    pub done: usize,
    pub failed: usize,
    pub interrupted: usize,
    /// Those that were left untouched because the cluster with their Nodes could not be reached.
    pub unreachable: usize,
    /// Those that have stopped, or have not begun, because their window is closed.
    pub closed: usize,
    pub not_started: usize,
}

/// What the dry runs of several pools come to.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Total {
    /// The pools in which a step would be taken.
    pub pools: usize,
    pub machines_to_replace: usize,
    /// With the `--parallel` that was given. Null if one of the pools has no estimate.
    pub estimated_seconds: Option<u64>,
    #[serde(flatten)]
    pub in_windows: Option<InWindows>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolSummary {
    /// In a run with `-A`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub pool: String,
    /// Null for a pool that was never started.
    pub result: Option<Verdict>,
    pub exit_code: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}
