//! One set with its machines.

use crate::model::objects::{Machine, Set};
use crate::model::pool::members::Members;
use crate::model::pool::snapshot::Snapshot;

#[derive(Clone, Copy)]
pub struct SetView<'a> {
    pub set: &'a Set,
    pub members: &'a Members,
}

/// The set of a `replace`, which the pool shows as two.
#[derive(Clone, Copy)]
pub struct SplitView<'a> {
    /// The set as MCM sees it.
    pub whole: SetView<'a>,
    /// The part that is to go. The other is the pool's target.
    pub old: SetView<'a>,
}

impl<'a> SetView<'a> {
    pub fn new(snapshot: &'a Snapshot, set: &'a Set) -> Self {
        Self { set, members: snapshot.members(set) }
    }

    pub fn is(self, other: Self) -> bool {
        std::ptr::eq(self.set, other.set)
    }

    pub fn living(self) -> u32 {
        self.members.living().len() as u32
    }

    pub fn healthy(self) -> u32 {
        self.members.healthy().len() as u32
    }

    pub fn leaving(self) -> u32 {
        self.members.leaving().len() as u32
    }

    /// How many of its living machines a scale-down that is already written will take.
    ///
    /// A set with 5 living machines whose replicas were cut to 3 has 2 doomed ones.
    pub fn doomed(self) -> u32 {
        self.living().saturating_sub(self.set.replicas)
    }

    pub fn doomed_machines(self) -> impl Iterator<Item = &'a Machine> {
        self.members.living().take(self.doomed() as usize)
    }

    /// Whether this machine of the set is Running, not on its way out and not being drained by us.
    ///
    /// A deleted set loses all of its machines.
    pub fn serves(self, machine: &Machine) -> bool {
        machine.is_healthy() && machine.withdrawal.is_none() && self.set.meta.deleted.is_none()
    }

    /// The serving machines, less those that a scale-down already written will take.
    pub fn serving(self) -> u32 {
        if self.set.meta.deleted.is_some() {
            return 0;
        }
        // Of 5 healthy machines, 1 is withdrawn and 1 of the others is doomed. So 5 - 1 - 1 = 3 go on serving.
        let withdrawn = self.members.withdrawn().filter(|machine| machine.is_healthy()).count();
        let doomed = self.doomed_machines().filter(|machine| self.serves(machine)).count();
        self.healthy() - (withdrawn + doomed) as u32
    }

    /// The machines that a drain has taken out of service, and could still put back.
    pub fn withdrawn(self) -> impl Iterator<Item = &'a Machine> + Clone {
        let is_doomed = move |machine: &Machine| self.doomed_machines().any(|doomed| std::ptr::eq(doomed, machine));
        self.members.withdrawn().filter(move |machine| self.set.meta.deleted.is_none() && !is_doomed(machine))
    }

    /// The living machines that are not doomed, the next victim first.
    pub fn survivors(self) -> impl Iterator<Item = &'a Machine> + Clone {
        self.members.living().skip(self.doomed() as usize)
    }

    /// Whether it has, or is about to have, machines that are not on their way out.
    pub fn is_live(self) -> bool {
        self.set.replicas > 0 || self.living() > 0
    }

    pub fn is_empty(self) -> bool {
        self.set.replicas == 0 && self.members.is_empty()
    }
}
