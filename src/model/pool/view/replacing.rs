//! The questions about a pool that only a `replace` raises.

use super::pool::PoolView;
use super::set::SetView;
use crate::model::objects::Machine;

impl<'a> PoolView<'a> {
    /// The pool's sets as the cluster has them, with the set of a `replace` whole.
    pub fn real_sets(&self) -> impl Iterator<Item = SetView<'a>> {
        let real = |&set: &SetView<'a>| match self.split {
            Some(split) if split.old.is(set) => None,
            Some(split) if self.is_target(set) => Some(split.whole),
            _ => Some(set),
        };
        self.sets.iter().filter_map(real)
    }

    /// The machines that a `replace` has taken out of their set, each with that set. One may have lost its record.
    pub fn detached(&self) -> impl Iterator<Item = (SetView<'a>, &'a Machine)> {
        self.real_sets().flat_map(|set| self.snapshot.detached_from(set.set).map(move |machine| (set, &**machine)))
    }

    /// The detached machines of a `replace` that has lost its record, or that another template has overtaken.
    pub fn strays(&self) -> impl Iterator<Item = (SetView<'a>, &'a Machine)> {
        self.detached().filter(|(_, machine)| self.split.is_none() && machine.meta.deleted.is_none())
    }

    /// The target's machines that were there before the `replace`, and were not chosen.
    pub fn bystanders(&self) -> impl Iterator<Item = &'a Machine> + use<'a> {
        let record = self.record.filter(|_| self.split.is_some());
        let survivors = record
            .zip(self.target)
            .into_iter()
            .flat_map(|(record, target)| target.survivors().map(move |machine| (record, machine)));
        survivors.filter(|(record, machine)| record.is_bystander(machine)).map(|(_, machine)| machine)
    }

    /// A `replace` does not wait for these, though the floor lacks them.
    pub fn count_ill_bystanders(&self) -> u32 {
        self.bystanders().filter(|machine| !machine.is_healthy()).count() as u32
    }
}
