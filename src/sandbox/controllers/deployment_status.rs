//! The status that MCM gives a MachineDeployment, which Gardener and the autoscaler go by.

use serde_json::{Value, json};

use super::set_controller::update;
use crate::model::objects::Deployment;
use crate::model::objects::meta::{count, text};
use crate::model::request::{Request, Verb};

const PAUSED: &str = "DeploymentPaused";
const RESUMED: &str = "DeploymentResumed";
const COMPLETE: &str = "NewMachineSetAvailable";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";

/// What the deployment's sets report, summed up.
pub struct Numbers {
    pub replicas: i64,
    /// `None` while there is no new set.
    pub updated: Option<i64>,
    pub available: i64,
    pub unavailable: i64,
    pub floor: i64,
    pub is_complete: bool,
}

fn condition(kind: &str, (status, reason): (&str, &str)) -> Value {
    json!({"type": kind, "status": status, "reason": reason})
}

fn status_and_reason<'a>(deployment: &'a Deployment, kind: &str) -> (&'a str, &'a str) {
    deployment.condition(kind).map_or(("", ""), |condition| (text(&condition["status"]), text(&condition["reason"])))
}

/// The write that makes the status say this, unless it does.
pub fn update_to(deployment: &Deployment, numbers: &Numbers) -> Option<Request> {
    let counts = [
        ("observedGeneration", deployment.meta.generation as i64),
        ("replicas", numbers.replicas),
        ("updatedReplicas", numbers.updated.unwrap_or(0)),
        ("readyReplicas", numbers.available),
        ("availableReplicas", numbers.available),
        ("unavailableReplicas", numbers.unavailable),
    ];
    let available = match numbers.available >= numbers.floor {
        true => ("True", "MinimumReplicasAvailable"),
        false => ("False", "MinimumReplicasUnavailable"),
    };
    let conditions = [("Progressing", progressing(deployment, numbers)), ("Available", available)];
    let is_current = counts.iter().all(|(field, number)| i64::from(count(&deployment.status()[field])) == *number)
        && conditions.iter().all(|(kind, wanted)| status_and_reason(deployment, kind) == *wanted);
    if is_current {
        return None;
    }
    let mut status: Value = counts.into_iter().collect();
    status["conditions"] = conditions.into_iter().map(|(kind, state)| condition(kind, state)).collect();
    Some(update(deployment, json!({"status": status})).to("status"))
}

fn progressing<'a>(deployment: &'a Deployment, numbers: &Numbers) -> (&'a str, &'a str) {
    let before @ (_, reason_before) = status_and_reason(deployment, "Progressing");
    if deployment.is_paused() {
        return if reason_before == TIMED_OUT { before } else { ("Unknown", PAUSED) };
    }
    let is_only_scaling = reason_before == COMPLETE && numbers.updated == Some(numbers.replicas);
    if numbers.is_complete || is_only_scaling {
        return ("True", COMPLETE);
    }
    let reported = |field: &str| i64::from(count(&deployment.status()[field]));
    let updated = numbers.updated.unwrap_or(0);
    let has_progressed = updated > reported("updatedReplicas")
        || numbers.replicas - updated < reported("replicas") - reported("updatedReplicas")
        || numbers.available > reported("availableReplicas");
    match reason_before {
        PAUSED | RESUMED if !has_progressed => ("Unknown", RESUMED),
        TIMED_OUT if !has_progressed => before,
        _ => ("True", "MachineSetUpdated"),
    }
}

/// MCM reports that it could not create a set. Any other denied write ends its reconcile before the status.
pub fn after_denial(deployment: &Deployment, denied: &Request) -> Option<Request> {
    let failed = ("False", "MachineSetCreateError");
    if !matches!(denied.verb, Verb::Create(_)) || status_and_reason(deployment, "Progressing") == failed {
        return None;
    }
    let mut conditions = vec![condition("Progressing", failed)];
    conditions.extend(deployment.condition("Available").cloned());
    Some(update(deployment, json!({"status": {"conditions": conditions}})).to("status"))
}
