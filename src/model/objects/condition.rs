//! One entry of an object's `status.conditions`.

use serde::Deserialize;

use crate::model::values::Time;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    #[serde(rename = "lastTransitionTime")]
    pub since: Time,
}

impl Condition {
    pub fn describe(&self) -> String {
        let Self { kind, status, reason, message, .. } = self;
        match (reason.as_str(), message.as_str()) {
            ("", "") => format!("{kind} is {status}"),
            (why, "") | ("", why) => format!("{kind} is {status} ({why})"),
            _ => format!("{kind} is {status} ({reason}: {message})"),
        }
    }

    /// The reason and the message alone.
    pub fn in_words(&self) -> String {
        if self.message.is_empty() { self.reason.clone() } else { format!("{}: {}", self.reason, self.message) }
    }
}
