//! The Machines of one set, indexed as events arrive so that no plan has to walk them all.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::model::objects::{Machine, keys};
use crate::model::values::Time;

/// A machine's place in the order in which MCM deletes them on a scale-down.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    preserved_until: Option<Time>,
    priority: i64,
    /// Marked machines go before unmarked ones, the earliest mark first.
    mark: (bool, Option<Time>),
    phase: u8,
    created: Time,
    name: String,
}

impl Rank {
    fn of(machine: &Machine) -> Self {
        let marked = machine.meta.annotation(keys::MARKED_FOR_DELETION).and_then(Time::parse);
        let phases = ["Terminating", "Failed", "CrashLoopBackOff", "Unknown", "Pending", "Available", "Running"];
        Self {
            preserved_until: machine.preserved_until,
            priority: machine.priority(),
            mark: (marked.is_none(), marked),
            phase: phases.iter().position(|phase| *phase == machine.phase).unwrap_or(0) as u8,
            created: machine.meta.created,
            name: machine.meta.name.clone(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Members {
    living: BTreeMap<Rank, Rc<Machine>>,
    healthy: BTreeMap<(Time, String), Rc<Machine>>,
    unhealthy: BTreeMap<String, Rc<Machine>>,
    leaving: BTreeMap<String, Rc<Machine>>,
    withdrawn: BTreeMap<String, Rc<Machine>>,
    /// The names of the unhealthy machines that are failing, and of the leaving ones that have nothing to drain.
    failing: BTreeSet<String>,
    deleting: BTreeSet<String>,
}

impl Members {
    pub fn insert(&mut self, machine: &Rc<Machine>) {
        let name = machine.meta.name.clone();
        if machine.is_leaving() {
            self.deleting.extend(machine.has_nothing_to_drain().then(|| name.clone()));
            self.leaving.insert(name, machine.clone());
            return;
        }
        self.living.insert(Rank::of(machine), machine.clone());
        if machine.withdrawal.is_some() {
            self.withdrawn.insert(name.clone(), machine.clone());
        }
        if machine.is_healthy() {
            self.healthy.insert((machine.healthy_since, name), machine.clone());
        } else {
            self.failing.extend(machine.is_failing().then(|| name.clone()));
            self.unhealthy.insert(name, machine.clone());
        }
    }

    pub fn remove(&mut self, machine: &Machine) {
        self.leaving.remove(machine.name());
        self.unhealthy.remove(machine.name());
        self.withdrawn.remove(machine.name());
        self.failing.remove(machine.name());
        self.deleting.remove(machine.name());
        self.healthy.remove(&(machine.healthy_since, machine.meta.name.clone()));
        self.living.remove(&Rank::of(machine));
    }

    /// The machines that count as replicas, in the order in which MCM would delete them.
    pub fn living(&self) -> impl ExactSizeIterator<Item = &Machine> + Clone {
        self.living.values().map(Rc::as_ref)
    }

    /// All of them, to be shared with another index.
    pub fn shared(&self) -> impl Iterator<Item = &Rc<Machine>> {
        self.living.values().chain(self.leaving.values())
    }

    /// The healthy machines, the longest healthy first.
    pub fn healthy(&self) -> impl ExactSizeIterator<Item = &Machine> + DoubleEndedIterator {
        self.healthy.values().map(Rc::as_ref)
    }

    /// The living machines that are booting or ill.
    pub fn unhealthy(&self) -> impl ExactSizeIterator<Item = &Machine> {
        self.unhealthy.values().map(Rc::as_ref)
    }

    /// The living machines that a drain has taken out of service.
    pub fn withdrawn(&self) -> impl ExactSizeIterator<Item = &Machine> + Clone {
        self.withdrawn.values().map(Rc::as_ref)
    }

    pub fn leaving(&self) -> impl ExactSizeIterator<Item = &Machine> {
        self.leaving.values().map(Rc::as_ref)
    }

    pub fn count_failing(&self) -> u32 {
        self.failing.len() as u32
    }

    pub fn count_deleting(&self) -> u32 {
        self.deleting.len() as u32
    }

    pub fn all(&self) -> impl Iterator<Item = &Machine> {
        self.living().chain(self.leaving())
    }

    pub fn is_empty(&self) -> bool {
        self.living.is_empty() && self.leaving.is_empty()
    }
}
