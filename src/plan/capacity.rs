//! Counts machines against the ceiling and the floor, and writes the size of a set.

use super::gates::fingerprint;
use super::memory::Memory;
use super::{Next, Run};
use crate::model::bound::Bounds;
use crate::model::edit::Edit;
use crate::model::event::{Event, Scaled};
use crate::model::keys;
use crate::model::machine::Machine;
use crate::model::view::{PoolView, SetView};

/// Whether the controller has acted on the current spec of every set that it looks after.
pub fn all_observed(view: &PoolView) -> bool {
    view.sets.iter().all(|SetView { set, .. }| set.is_observed() || set.is_inert() || set.meta.deleted.is_some())
}

impl Run<'_> {
    /// Healthy for `--min-ready`.
    pub(super) fn is_warm(&self, machine: &Machine) -> bool {
        machine.healthy_since + self.rules.min_ready <= self.now || self.rules.min_ready.is_zero()
    }

    pub(super) fn is_checked(&self, machine: &Machine) -> bool {
        !self.record.options.check || self.record.checked.contains(&fingerprint(&machine.meta.uid))
    }

    pub(super) fn is_available(&self, set: SetView, machine: &Machine) -> bool {
        machine.is_healthy() && (!self.view.is_target(set) || self.is_warm(machine) && self.is_checked(machine))
    }

    /// The set's available machines, less those that a scale-down already written will take.
    pub(super) fn available(&self, set: SetView) -> u32 {
        if set.set.meta.deleted.is_some() {
            return 0;
        }
        let healthy = set.members.healthy();
        let waiting = match (self.view.is_target(set), self.record.options.check) {
            (false, _) => 0,
            (true, false) => healthy.rev().take_while(|machine| !self.is_warm(machine)).count(),
            (true, true) => healthy.filter(|machine| !self.is_available(set, machine)).count(),
        };
        let doomed = set.members.living().take(set.doomed() as usize);
        set.healthy() - (waiting + doomed.filter(|machine| self.is_available(set, machine)).count()) as u32
    }

    /// How many available machines may go before the floor is reached.
    pub(super) fn spare(&self) -> u32 {
        self.view.sets.iter().map(|set| self.available(*set)).sum::<u32>().saturating_sub(self.rules.bounds.floor)
    }

    /// How many machines may be added before the ceiling is reached.
    pub(super) fn room(&self, count_leaving: bool) -> u32 {
        let size = |set: &SetView| {
            u64::from(set.set.replicas.max(set.living())) + u64::from(if count_leaving { set.leaving() } else { 0 })
        };
        u64::from(self.rules.bounds.ceiling).saturating_sub(self.view.sets.iter().map(size).sum()) as u32
    }

    /// Writes the set's size, with the annotations by which the controller recognises a resize.
    pub(super) fn resize(&self, memory: &mut Memory, set: SetView, to: u32) -> Option<Next> {
        let from = set.set.replicas;
        // Machines that the controller is creating right now would otherwise drop out of the count.
        memory.unsettled |= to < from && set.living() < from;
        let mut edit = with_sizes(Edit::new(set.set), self.rules.bounds);
        if to != from {
            edit = edit.spec("replicas", to);
        }
        let scaled = Scaled { machine_set: set.set.name().to_owned(), from, to };
        Some(Next::Write(edit.request()?, (to != from).then_some(Event::Scale(scaled))))
    }

    /// Lowers the set by up to `most` replicas, of which up to `spare` may be available machines.
    pub(super) fn shrink(&self, memory: &mut Memory, set: SetView, most: u32, spare: u32) -> Option<Next> {
        let missing = set.set.replicas.saturating_sub(set.living());
        let mut lost = 0;
        let affordable = set.survivors().take(most.saturating_sub(missing) as usize).take_while(|machine| {
            lost += u32::from(self.is_available(set, machine));
            lost <= spare
        });
        let victims = affordable.count();
        let by = missing.min(most) + victims as u32;
        if by == 0 { None } else { self.cut(memory, set, set.set.replicas - by, victims) }
    }

    /// Lowers the set by up to `most` replicas, none of them an available machine.
    pub(super) fn shed_unavailable(&self, memory: &mut Memory, set: SetView, most: u32) -> Option<Next> {
        let most = most.min(set.set.replicas.saturating_sub(self.available(set)));
        if most == 0 {
            return None;
        }
        self.shrink(memory, set, most, 0).or_else(|| self.demote(set, most))
    }

    /// Lifts a freeze that only terminating Machines caused, so that the set can create the machines it lacks.
    pub(super) fn thaw(&self, set: SetView) -> Option<Next> {
        if !self.can_thaw(set) || set.living() >= set.set.replicas {
            return None;
        }
        let request = Edit::new(set.set).label(keys::FREEZE, None).request()?;
        Some(Next::step(request, format!("lifted the freeze of {}, whose excess is terminating", set.set.name())))
    }

    pub(super) fn can_thaw(&self, set: SetView) -> bool {
        // The controller lifts its own freeze up to a minute after the last terminating Machine has gone.
        let drained = self.record.is_abort() && set.set.overshot();
        set.set.is_frozen() && set.doomed() == 0 && (set.leaving() > 0 || drained)
    }
}

pub fn with_sizes(edit: Edit, bounds: Bounds) -> Edit {
    edit.annotate(keys::DESIRED_REPLICAS, Some(&bounds.desired.to_string()))
        .annotate(keys::MAX_REPLICAS, Some(&bounds.ceiling.to_string()))
}
