//! What `--surge-pods` writes on a Pod. `docs/stored-data.md` gives the format.

use serde::{Deserialize, Serialize};

use super::owner::TEMPLATE_HASH;
use crate::model::objects::{Meta, keys};
use crate::model::values::Time;

/// Among the Ready Pods of a ReplicaSet, the one with the lowest value goes first.
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// Few Pods have any of this.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SurgeMarks {
    /// Set if the Pod has been taken out of its ReplicaSet.
    pub taken_out: Option<TakenOut>,
    pub deletion_cost: Option<String>,
    /// Set if that cost is mcmctl's.
    pub lowered_cost: Option<LoweredCost>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TakenOut {
    /// The value that its `pod-template-hash` had. It is kept in a label, by which kubectl finds the Pod.
    #[serde(skip)]
    pub hash: String,
    /// The Pod has that label again, and only the marks are left.
    #[serde(skip)]
    pub is_back: bool,
    pub run: String,
    /// When its Deployment's youngest Pod was created, as of then. Any younger one may be its replacement.
    pub youngest: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LoweredCost {
    /// The pool whose run has to raise it again, as `NAMESPACE/NAME`.
    pub pool: String,
    pub before: Option<String>,
}

impl SurgeMarks {
    /// A Pod whose note cannot be read is put back all the same, by its label.
    pub(super) fn of(pod: &Meta) -> Option<Box<Self>> {
        let taken_out = pod.labels.get(keys::SURGED).map(|hash| {
            let note = pod.annotation(keys::SURGE).and_then(|note| serde_json::from_str(note).ok());
            TakenOut { hash: hash.clone(), is_back: pod.labels.contains_key(TEMPLATE_HASH), ..note.unwrap_or_default() }
        });
        let marks = Self {
            taken_out,
            deletion_cost: pod.annotation(DELETION_COST).map(str::to_owned),
            lowered_cost: pod.annotation(keys::COST_BEFORE).and_then(|note| serde_json::from_str(note).ok()),
        };
        (marks != Self::default()).then(|| Box::new(marks))
    }
}
