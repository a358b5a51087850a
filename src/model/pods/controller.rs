//! What is read of a Pod's controller.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::model::objects::meta::{count, items, text};
use crate::model::values::Amount;

/// The default is that of a controller which has been deleted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ControllerReading {
    /// Its `spec.replicas`.
    pub size: u32,
    /// Why it cannot create a Pod, if its status says.
    pub complaint: Option<String>,
    /// How many Pods a Deployment's own strategy lets it have above its size. In mid-rollout it has none to spare.
    pub surge: u32,
    pub min_ready: Duration,
}

impl From<&Value> for ControllerReading {
    fn from(controller: &Value) -> Self {
        let (spec, status) = (&controller["spec"], &controller["status"]);
        let mut conditions = items(&status["conditions"]).iter();
        let failure =
            conditions.find(|condition| condition["type"] == "ReplicaFailure" && condition["status"] == "True");
        let size = count(&spec["replicas"]);
        let is_mid_rollout = count(&status["updatedReplicas"]) < count(&status["replicas"]);
        let surge = Amount::deserialize(&spec["strategy"]["rollingUpdate"]["maxSurge"]).unwrap_or(Amount::Percent(25));
        Self {
            size,
            complaint: failure.map(|condition| text(&condition["message"]).to_owned()),
            surge: if is_mid_rollout || spec["strategy"]["type"] == "Recreate" { 0 } else { surge.rounded_up(size) },
            min_ready: Duration::from_secs(count(&spec["minReadySeconds"]).into()),
        }
    }
}
