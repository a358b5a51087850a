//! What a run knows besides the pool itself.

use std::collections::BTreeMap;

use crate::model::objects::machine::Machine;
use crate::model::objects::node::Node;
use crate::model::pods::index::Pods;
use crate::model::pool::snapshot::Snapshot;
use crate::model::values::time::Time;

/// A PodDisruptionBudget that allows no disruption at the moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Budget {
    pub name: String,
    /// False while it only waits for the replacement of a Pod, as it does in any drain.
    pub blocks: bool,
}

/// By Node, the budgets that allow none of their Pods there to be evicted.
pub type Budgets = BTreeMap<String, Vec<Budget>>;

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
    pub nodes: Option<&'a Snapshot>,
    pub budgets: Option<&'a Budgets>,
    pub class_faults: Option<&'a ClassFaults>,
    /// When the machine controller last renewed its leader's Lease, if it has stopped doing so.
    pub leader_lost: Option<Time>,
}

impl<'a> Surroundings<'a> {
    pub fn pods(self) -> Option<&'a Pods> {
        Some(&self.nodes?.pods).filter(|pods| pods.is_loaded)
    }

    pub fn node_of(self, machine: &Machine) -> Option<&'a Node> {
        self.nodes?.node_of(machine)
    }
}
