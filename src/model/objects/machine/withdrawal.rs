//! How far a drain has come with a machine that it has taken out of service.

use std::fmt;

use crate::model::values::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Withdrawal {
    Draining,
    /// Its Pods have been ready elsewhere since this time, and it is being kept.
    Drained(Time),
}

impl Withdrawal {
    /// Anything but a time counts as `draining`, which is the reading that deletes nothing early.
    pub fn read(annotation: &str) -> Self {
        Time::parse(annotation).map_or(Self::Draining, Self::Drained)
    }
}

impl fmt::Display for Withdrawal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Draining => f.write_str("draining"),
            Self::Drained(since) => f.write_str(&since.with_millis()),
        }
    }
}
