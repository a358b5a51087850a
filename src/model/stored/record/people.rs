//! Who has begun a rollout, and who has approved its canary.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::model::values::Time;

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Begun {
    /// When mcmctl first took hold for it.
    pub at: Time,
    /// Missing if the controller began it, because someone had changed the template.
    pub by: Option<String>,
    /// The `--change-cause` of a rollout whose target has none of its own.
    pub cause: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approved {
    pub at: Time,
    pub by: Option<String>,
    /// The approval of the pool whose canary the person has seen. Under a guard that may be another zone.
    pub approval: String,
}
