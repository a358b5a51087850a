//! Brings a record of format version 1 or 2 up to date as it is read. No other code knows their fields.
//!
//! Version 2 only added fields to version 1, so one migration does for both.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::displacement::Displacement;
use super::options::Options;
use super::purpose::Purpose;
use super::stop::{Stop, StopCause, StopStage};
use crate::model::pods::WorkloadId;
use crate::model::values::Time;

/// The fields of the earlier versions that said why a rollout began and why it stopped.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Earlier {
    purpose: EarlierPurpose,
    options: Options,
    #[serde(default)]
    revision_given: bool,
    #[serde(default)]
    begun_by_controller: bool,
    update_options: Option<Options>,
    failure: Option<String>,
    stop: Option<StopCause>,
    resizing: Option<StopCause>,
    #[serde(default)]
    pause_asked: bool,
    stopped_at: Option<Time>,
    stopped_by: Option<String>,
    #[serde(default)]
    drain_blocked: bool,
    parked_revision: Option<u64>,
    #[serde(default)]
    paused_strategy: Value,
    paused_with: Option<u32>,
    #[serde(default)]
    ready_before: BTreeMap<WorkloadId, u32>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum EarlierPurpose {
    Update,
    Restart,
    Rollback,
    Abort,
}

/// Rewrites the fields that have changed their shape. Those that they have taken in are no longer read.
pub fn to_newest(record: &mut Value) -> serde_json::Result<()> {
    let earlier = Earlier::deserialize(&*record)?;
    record["purpose"] = json!(earlier.purpose());
    record["stop"] = json!(earlier.stop());
    record["displaced"] = json!(earlier.displaced());
    record["options"] = json!(as_they_were_meant(earlier.options));
    Ok(())
}

/// A rollout drained only if it said so, and its gates did not ask for the fence policy.
fn as_they_were_meant(options: Options) -> Options {
    Options { drain: Some(options.drains()), allow_unfenced: options.has_gates(), ..options }
}

impl Earlier {
    /// When the Pods were moved is not known, so all of them count as moved.
    fn displaced(&self) -> BTreeMap<WorkloadId, Displacement> {
        let displacement =
            |ready| Displacement { ready, youngest: Time::default(), moved_a_down_pod: true, steady_template: 0 };
        self.ready_before.iter().map(|(workload, ready)| (*workload, displacement(*ready))).collect()
    }

    fn purpose(&self) -> Purpose {
        match self.purpose {
            EarlierPurpose::Update => Purpose::Update { by_controller: self.begun_by_controller },
            EarlierPurpose::Restart => Purpose::Restart { by_controller: self.begun_by_controller },
            EarlierPurpose::Rollback => Purpose::Rollback { revision_given: self.revision_given },
            EarlierPurpose::Abort => Purpose::Abort {
                failure: self.failure.clone(),
                update_options: self.update_options.clone().map(as_they_were_meant).map(Box::new),
            },
        }
    }

    fn stop(&self) -> Option<Stop> {
        // The failure in an abort's record is that of the rollout which it reverses.
        let failure = self.failure.clone().filter(|_| self.purpose != EarlierPurpose::Abort);
        let (last_cause, stage) = match (self.stop, self.resizing) {
            (Some(cause), _) => (cause, StopStage::Complete),
            (None, Some(cause)) => (cause, StopStage::Reopened),
            (None, None) if failure.is_some() => (StopCause::Failed, StopStage::StandingBy),
            (None, None) if self.pause_asked => (StopCause::Operator, StopStage::Asked),
            (None, None) => return None,
        };

        // A pause that came after a failure took its place as the cause, and left its words.
        let cause = if failure.is_some() { StopCause::Failed } else { last_cause };
        Some(Stop {
            message: failure,
            at: self.stopped_at,
            by: self.stopped_by.clone(),
            pause_asked: self.pause_asked || last_cause == StopCause::Operator,
            has_blocked_drain: self.drain_blocked,
            parked_revision: self.parked_revision,
            paused_strategy: self.paused_strategy.clone(),
            paused_with: self.paused_with,
            ..Stop::new(cause, stage)
        })
    }
}
