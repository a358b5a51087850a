//! What a run has to ask outside the pool before it may change machines.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::model::values::window::Weekly;

/// The record has a copy for `status` and `get`, which can ask neither.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Permits {
    /// What the command of `--while` has done instead of succeeding.
    pub brake: Option<String>,
    /// The Shoot's maintenance window, if it is needed and could be read.
    pub shoot_window: Option<Weekly>,
}
