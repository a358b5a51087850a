//! One set with its machines.

use crate::model::objects::machine::Machine;
use crate::model::objects::workload::Set;
use crate::model::pool::members::Members;
use crate::model::pool::snapshot::Snapshot;

#[derive(Clone, Copy)]
pub struct SetView<'a> {
    pub set: &'a Set,
    pub members: &'a Members,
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

    /// Whether this machine of the set is Running and not on its way out. A deleted set loses all of its machines.
    pub fn serves(self, machine: &Machine) -> bool {
        machine.is_healthy() && self.set.meta.deleted.is_none()
    }

    /// The serving machines, less those that a scale-down already written will take.
    pub fn serving(self) -> u32 {
        if self.set.meta.deleted.is_some() {
            return 0;
        }
        // With 4 healthy machines, and 2 doomed ones of which 1 is healthy, 3 go on serving.
        let healthy_but_doomed = self.doomed_machines().filter(|machine| machine.is_healthy()).count() as u32;
        self.healthy() - healthy_but_doomed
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
