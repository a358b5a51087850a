//! A held deployment's status, which the controller does not keep up.

use serde_json::{Value, json};

use crate::model::objects::meta::{count, items};
use crate::model::objects::{Deployment, Kind};
use crate::model::pool::PoolView;
use crate::model::request::Request;
use crate::model::values::Time;
use crate::plan::run::Rules;
use crate::plan::step::Closing;
use crate::plan::strategy;

const PRESERVED: &str = "preservedFailedReplicas";

/// Where the rollout stands, for the `Progressing` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Started { created: bool },
    Rolling,
    Closing(Closing),
}

/// The patch that makes the status true; `None` if it is.
pub fn patch(view: &PoolView, stage: Stage, now: Time) -> Option<Request> {
    let deployment = view.deployment.filter(|deployment| deployment.is_held())?;
    let rules = Rules::new(view, view.record).ok()?;
    let counts = view.counts();
    let numbers = [
        ("replicas", counts.total()),
        ("updatedReplicas", view.target.map_or(0, |target| target.living() + target.leaving())),
        ("readyReplicas", counts.available),
        ("availableReplicas", counts.available),
        ("unavailableReplicas", view.replicas().saturating_sub(counts.available)),
        // Gardener does not wait for the machines that are counted here.
        (PRESERVED, view.sets.iter().map(|set| count(&set.set.status()[PRESERVED])).sum()),
    ];
    let floor = if strategy::of(&rules).runs_both_classes() { rules.bounds.floor } else { counts.desired };
    let available = match counts.available >= floor {
        true => ("True", "MinimumReplicasAvailable", "Deployment has minimum availability.".to_owned()),
        false => ("False", "MinimumReplicasUnavailable", "Deployment does not have minimum availability.".to_owned()),
    };
    let set = view.target.map_or("", |target| target.set.name());
    let progressing = match stage {
        Stage::Started { created: true } => ("True", "NewMachineSetCreated", format!("mcmctl created the set {set}.")),
        Stage::Started { created: false } => ("True", "FoundNewMachineSet", format!("mcmctl found the set {set}.")),
        Stage::Closing(Closing::Complete) => ("True", "NewMachineSetAvailable", format!("The set {set} is available.")),
        Stage::Closing(Closing::Failed) => {
            ("False", "ProgressDeadlineExceeded", format!("The rollout to {set} failed."))
        }
        _ => ("True", "MachineSetUpdated", format!("mcmctl is rolling to the set {set}.")),
    };
    let ours =
        [condition(deployment, "Available", available, now), condition(deployment, "Progressing", progressing, now)];
    let current = deployment.status();
    let others =
        items(&current["conditions"]).iter().filter(|entry| ours.iter().all(|own| own["type"] != entry["type"]));
    let conditions: Vec<&Value> = others.chain(&ours).collect();
    let failed: Vec<&Value> = view.sets.iter().flat_map(|set| items(&set.set.status()["failedMachines"])).collect();

    let is_true = deployment.is_observed()
        && numbers.iter().all(|(field, number)| count(&current[field]) == *number)
        && ours.iter().all(|own| items(&current["conditions"]).contains(own))
        && items(&current["failedMachines"]).iter().eq(failed.iter().copied());
    if is_true {
        return None;
    }
    let failed = Some(failed).filter(|failed| !failed.is_empty());
    let mut status =
        json!({"observedGeneration": deployment.meta.generation, "conditions": conditions, "failedMachines": failed});
    for (field, number) in numbers {
        // The server would warn of this field under the CRD of an MCM that does not have it.
        if field != PRESERVED || number != count(&current[field]) {
            status[field] = json!(number);
        }
    }
    Some(Request::merge(Kind::Deployment, &deployment.meta, json!({"status": status})).to("status"))
}

fn condition(deployment: &Deployment, kind: &str, (status, reason, message): (&str, &str, String), now: Time) -> Value {
    let before = deployment.condition(kind).filter(|before| before["status"] == status);
    if let Some(same) = before.filter(|before| before["reason"] == reason && before["message"] == message) {
        return same.clone();
    }
    let since = before.and_then(|before| before.get("lastTransitionTime").cloned()).unwrap_or_else(|| json!(now));
    json!({
        "type": kind, "status": status, "reason": reason, "message": message,
        "lastUpdateTime": now, "lastTransitionTime": since,
    })
}
