//! The part of the record that only `replace` has.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::objects::Machine;
use crate::model::objects::template::stable_hash;
use crate::model::stored::format::is_default;
use crate::model::values::duration::as_millis;
use crate::model::values::{Selector, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Replacing {
    /// The set that the machines are in.
    pub set: String,
    /// Their names. One that begins with the set's name is stored without that, as in `-x7k2p`.
    chosen: BTreeSet<String>,
    /// When the youngest machine of the set was created, as of the choice. Any younger one is new.
    pub youngest: Time,
    /// The flags that chose them, unless they were named. Only the same ones go on with the choice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub criteria: Option<Criteria>,
    /// Under `--limit`: what the runs of this command have in common, on all of its pools and through all of its retries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub series: Option<String>,
}

/// A machine that is too old or unhealthy is chosen, or any machine if neither is asked for. The rest narrow that choice.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Criteria {
    #[serde(rename = "olderThanMs", with = "as_millis", skip_serializing_if = "is_default")]
    pub older_than: Option<Duration>,
    #[serde(skip_serializing_if = "is_default")]
    pub created_before: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub unhealthy: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub node_selector: Option<Selector>,
    #[serde(skip_serializing_if = "is_default")]
    pub limit: Option<u64>,
}

impl Criteria {
    pub fn is_old_or_ill(&self, machine: &Machine, now: Time) -> bool {
        let born_before = self.created_before.or(self.older_than.map(|age| now - age));
        let asks_for_neither = born_before.is_none() && !self.unhealthy;
        asks_for_neither
            || born_before.is_some_and(|time| machine.meta.created < time)
            || self.unhealthy && machine.is_failing()
    }
}

impl Replacing {
    pub fn new<'a>(
        set: &str,
        chosen: impl Iterator<Item = &'a Machine>,
        youngest: Time,
        criteria: Option<Criteria>,
        series: Option<String>,
    ) -> Self {
        let chosen = chosen.map(|machine| short_name(set, machine).to_owned()).collect();
        Self { set: set.to_owned(), chosen, youngest, criteria, series }
    }

    /// How many machines were chosen.
    pub fn count(&self) -> usize {
        self.chosen.len()
    }

    /// Tells this choice from another in the same pool.
    pub fn hash(&self) -> u32 {
        stable_hash(&Vec::from_iter(self.chosen.iter().map(String::as_str)))
    }

    pub fn is_chosen(&self, machine: &Machine) -> bool {
        !self.is_new(machine) && self.chosen.contains(short_name(&self.set, machine))
    }

    pub fn is_new(&self, machine: &Machine) -> bool {
        machine.meta.created > self.youngest
    }

    /// Whether the machine was there before and was not chosen. No gate judges it, and no failure costs it.
    pub fn is_bystander(&self, machine: &Machine) -> bool {
        !self.is_new(machine) && !self.is_chosen(machine)
    }
}

/// No name begins with a dash, so a short name is never mistaken for a whole one.
fn short_name<'a>(set: &str, machine: &'a Machine) -> &'a str {
    machine.name().strip_prefix(set).filter(|rest| rest.starts_with('-')).unwrap_or(machine.name())
}
