//! Why a rollout stopped, and what the stop has left behind.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::model::stored::format::is_default;
use crate::model::values::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StopCause {
    /// A person has paused it.
    Operator,
    /// Its canary awaits approval.
    Canary,
    /// Its window has closed, or `--while` has failed.
    Window,
    /// Its run got a signal or died, or the pool was emptied.
    Interrupted,
    /// There is evidence against its class: a gate has failed, or the time ran out for a cause that lies with the class.
    Failed,
    /// The time ran out for some other cause, or the check could not be run.
    Stalled,
    /// Only machines that cannot be drained are left.
    DrainBlocked,
    /// A cluster has refused something, or is out of sight.
    Error,
    /// A person has aborted an update that Gardener still wants.
    Undone,
}

impl StopCause {
    /// Whether going on would only run into the same thing again, so that nothing does so unasked.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Stalled | Self::DrainBlocked | Self::Error | Self::Undone)
    }

    /// Whether the class is given up. Any other failure leaves it unjudged.
    pub fn condemns_class(self) -> bool {
        matches!(self, Self::Failed | Self::Undone)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StopStage {
    /// A person has asked for a pause, which the run has yet to carry out.
    Asked,
    /// The run has left the pool.
    Complete,
    /// `scale`, `pause` or a guard holds the pool for a moment, and leaves the rollout stopped.
    Reopened,
    /// A guard keeps holding the pool after a failure.
    StandingBy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CordonsLeft {
    /// The next run that can reach the Nodes lifts them.
    OutOfReach,
    /// They stay, so that a dead Pod which a person deletes does not come back to its Node.
    ForDeadPods,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stop {
    pub cause: StopCause,
    pub stage: StopStage,
    /// The cause in words, if it is a failure.
    pub message: Option<String>,
    /// The name of the gate that has failed, if one has.
    pub gate: Option<String>,
    /// When the rollout stopped, or a person last asked for its pause.
    pub at: Option<Time>,
    /// Who asked for the pause, or else whose run stopped.
    pub by: Option<String>,
    /// A person has asked for a pause, whatever else has stopped the rollout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pause_asked: bool,
    /// The target has shown that it works, so the stopped pool may grow on it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target_has_passed: bool,
    /// An old machine cannot be drained, and a paused controller must not delete it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_blocked_drain: bool,
    /// Set if the stop has left Nodes cordoned.
    pub cordons: Option<CordonsLeft>,
    /// Set when the source's template is back on the deployment: the revision that the target had then.
    pub parked_revision: Option<u64>,
    /// The strategy that pausing left, which tells it from one that someone wrote since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused_strategy: Value,
    /// The target's replicas when the pool was paused, which shows what the controller has added since.
    pub paused_with: Option<u32>,
}

impl Stop {
    pub fn new(cause: StopCause, stage: StopStage) -> Self {
        Self {
            cause,
            stage,
            message: None,
            gate: None,
            at: None,
            by: None,
            pause_asked: cause == StopCause::Operator,
            target_has_passed: false,
            has_blocked_drain: false,
            cordons: None,
            parked_revision: None,
            paused_strategy: Value::Null,
            paused_with: None,
        }
    }

    /// The same stop, in the hands of a run that has taken hold of the pool again.
    pub fn taken_up(self, stage: StopStage) -> Self {
        Self { stage, paused_strategy: Value::Null, paused_with: None, ..self }
    }

    /// Whether only a person's word lets the rollout go on.
    pub fn awaits_person(&self) -> bool {
        self.pause_asked || self.cause == StopCause::Canary
    }
}
