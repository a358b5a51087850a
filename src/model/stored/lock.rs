//! A lock, by which a person keeps rollouts off a pool. `docs/stored-data.md` gives the format.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::model::objects::keys;
use crate::model::stored::format;
use crate::model::values::Time;

const VERSION: u64 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lock {
    /// Null, like `at`, if the lock cannot be read.
    pub by: Option<String>,
    pub at: Option<Time>,
    pub reason: String,
    /// Null if only `unlock` ends it.
    pub until: Option<Time>,
}

impl Lock {
    /// One that cannot be read holds all the same, since someone has meant it to.
    pub fn read(annotation: &str) -> Self {
        format::open(annotation, VERSION).unwrap_or_else(|cause| Self {
            by: None,
            at: None,
            reason: format!("the annotation {} {cause}", keys::LOCK),
            until: None,
        })
    }

    pub fn is_over(&self, now: Time) -> bool {
        self.until.is_some_and(|until| until <= now)
    }

    pub fn encode(&self) -> String {
        let mut json = json!(self);
        json["version"] = json!(VERSION);
        json.to_string()
    }
}

/// Such as `locked by alice until 2026-01-02T08:00:00Z: incident 42`.
impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let by = self.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
        let until = self.until.map(|until| format!(" until {until}")).unwrap_or_default();
        write!(f, "locked{by}{until}: {}", self.reason)
    }
}
