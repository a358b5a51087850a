//! The part of the record that only the rollout of a bare set has.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::stored::format::is_default;

/// What a bare set's rollout has to remember besides, having no deployment to hold it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bare {
    /// Shared by the copies of this record on the rollout's sets.
    pub id: String,
    /// Of the copies, the one with the highest number counts.
    pub sequence: u64,
    /// The name that the pool had at the start.
    pub pool: String,
    pub label_key: String,
    pub source: BareSide,
    pub target: BareSide,
    /// The machines are replaced, and the clean-up has begun.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cleaning: bool,
    /// An abort came during the rename, and follows it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub abort_asked: bool,
}

impl Bare {
    /// An operator's new size holds whichever way the rollout ends.
    pub fn resize(&mut self, size: u32) {
        (self.source.size, self.target.size) = (size, size);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BareSide {
    pub name: String,
    /// Missing for a set that the rollout has yet to create.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uid: Option<String>,
    /// The pool's size on this side.
    pub size: u32,
    pub selector: Value,
    /// The value of the label that tells this side's machines from the other's, if the selector needs one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// What a manifest gave the set besides its template: `metadata` and `spec` fields, as a merge patch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extras: Value,
}
