//! What a run knows besides the pool itself.

use std::collections::BTreeMap;

use super::sight::Sight;
use crate::model::objects::{Machine, Node};
use crate::model::pods::Pods;
use crate::model::pool::Snapshot;
use crate::model::values::Time;

/// By the name of a MachineClass, what keeps the machine controller from using it.
pub type ClassFaults = BTreeMap<String, ClassFault>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClassFault {
    Missing,
    /// The Secret's namespace and name.
    SecretMissing(String),
}

/// What is known besides the pool itself. Any of it may be out of the user's reach.
#[derive(Clone, Copy, Default)]
pub struct Surroundings<'a> {
    pub nodes: Sight<'a, &'a Snapshot>,
    /// The budgets come with them.
    pub pods: Sight<'a, &'a Pods>,
    pub class_faults: Option<&'a ClassFaults>,
    /// When the machine controller last renewed its leader's Lease, if it has stopped doing so.
    pub leader_lost: Option<Time>,
}

impl<'a> Surroundings<'a> {
    pub fn current(self) -> Option<(&'a Snapshot, &'a Pods)> {
        self.nodes.current().zip(self.pods.current())
    }

    pub fn last_seen(self) -> Option<(&'a Snapshot, &'a Pods)> {
        self.nodes.last_seen().zip(self.pods.last_seen())
    }

    pub fn node_of(self, machine: &Machine) -> Option<&'a Node> {
        self.nodes.current()?.node_of(machine)
    }
}
