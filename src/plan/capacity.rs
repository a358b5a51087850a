//! Counts machines against the ceiling and the floor, and writes the size of a set.
//!
//! A machine is *serving* when it is Running and not on its way out. It is *proven* when it has also passed
//! `--min-ready` and the check. The gates count proven machines, and the floor counts serving ones. This is the only
//! place that lowers a set's size, and it works out the floor itself, so no caller can cut below it.

use super::gates::fingerprint;
use super::memory::Memory;
use super::priority::put_before;
use super::{Next, Run};
use crate::model::edit::Edit;
use crate::model::event::{Event, Scaled};
use crate::model::objects::keys;
use crate::model::objects::machine::Machine;
use crate::model::pool::view::{PoolView, SetView};
use crate::model::values::bound::Bounds;

/// Whether the controller has acted on the current spec of every set that it looks after.
pub fn all_observed(view: &PoolView) -> bool {
    view.sets.iter().all(|SetView { set, .. }| set.is_observed() || set.is_inert() || set.meta.deleted.is_some())
}

/// Which serving machines a cut may take. Those that are not serving it may always take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Victims {
    NotServing,
    /// Unproven ones, as long as the pool's whole size stays serving.
    UnprovenSurplus,
    /// Unproven ones, down to the floor.
    Unproven,
    /// Proven ones too, as long as the proven machines that are left make up the floor.
    Any,
}

/// How many more serving machines a cut may take, and how many of those may be proven.
#[derive(Clone, Copy)]
struct Allowance {
    serving: u32,
    proven: u32,
}

impl Allowance {
    /// Takes the machine out of the allowance, or returns false if it does not fit.
    fn spend(&mut self, run: &Run, set: SetView, machine: &Machine) -> bool {
        let (serving, proven) = (u32::from(set.serves(machine)), u32::from(run.is_proven(set, machine)));
        let fits = serving <= self.serving && proven <= self.proven;
        if fits {
            self.serving -= serving;
            self.proven -= proven;
        }
        fits
    }
}

impl Run<'_> {
    /// Healthy for `--min-ready`, or since before the run turned back to its class.
    pub(super) fn is_warm(&self, machine: &Machine) -> bool {
        self.rules.min_ready.is_zero()
            || self.trusted_until.is_some_and(|until| machine.healthy_since <= until)
            || machine.healthy_since + self.rules.min_ready <= self.now
    }

    pub(super) fn is_checked(&self, machine: &Machine) -> bool {
        !self.record.options.check || self.record.checked.contains(&fingerprint(&machine.meta.uid))
    }

    /// The gates are for the target's machines. Any other that serves has nothing to prove.
    pub(super) fn is_proven(&self, set: SetView, machine: &Machine) -> bool {
        set.serves(machine) && (!self.view.is_target(set) || self.is_warm(machine) && self.is_checked(machine))
    }

    /// The set's proven machines, less those that a scale-down already written will take.
    pub(super) fn proven(&self, set: SetView) -> u32 {
        if !self.view.is_target(set) || set.serving() == 0 {
            return set.serving();
        }
        let healthy = set.members.healthy();
        let unproven = match self.record.options.check {
            // The machines that are not warm yet are the last to have turned healthy.
            false => healthy.rev().take_while(|machine| !self.is_warm(machine)).count(),
            true => healthy.filter(|machine| !self.is_proven(set, machine)).count(),
        };
        let doomed = set.doomed_machines().filter(|machine| self.is_proven(set, machine)).count();
        set.healthy() - (unproven + doomed) as u32
    }

    /// With a floor of 8, 10 machines serving and 9 of them proven, `Any` may take 2, of which 1 may be proven.
    fn allowance(&self, memory: &Memory, victims: Victims) -> Allowance {
        // A view that may be missing deletions cannot show that any serving machine is spare.
        if memory.unsettled || victims == Victims::NotServing {
            return Allowance { serving: 0, proven: 0 };
        }
        let Bounds { floor, desired, .. } = self.rules.bounds;
        let serving: u32 = self.view.sets.iter().map(|set| set.serving()).sum();
        let proven: u32 = self.view.sets.iter().map(|set| self.proven(*set)).sum();
        Allowance {
            serving: serving.saturating_sub(if victims == Victims::UnprovenSurplus { desired } else { floor }),
            proven: if victims == Victims::Any { proven.saturating_sub(floor) } else { 0 },
        }
    }

    /// Whether such a cut could take all of the set's machines.
    pub(super) fn can_empty(&self, memory: &Memory, set: SetView, victims: Victims) -> bool {
        let mut allowance = self.allowance(memory, victims);
        set.survivors().all(|machine| allowance.spend(self, set, machine))
    }

    /// How many machines may be added before the ceiling is reached.
    pub(super) fn room(&self, count_leaving: bool) -> u32 {
        let size = |set: &SetView| {
            u64::from(set.set.replicas.max(set.living())) + u64::from(if count_leaving { set.leaving() } else { 0 })
        };
        u64::from(self.rules.bounds.ceiling).saturating_sub(self.view.sets.iter().map(size).sum()) as u32
    }

    /// Raises the set's size. With 0 it only brings the annotations of its size up to date.
    pub(super) fn raise(&self, memory: &mut Memory, set: SetView, by: u32) -> Option<Next> {
        self.write_size(memory, set, set.set.replicas + by)
    }

    /// Lowers the set by up to `most` replicas, as far as the machines that MCM would delete may go.
    pub(super) fn shrink(&self, memory: &mut Memory, set: SetView, most: u32, victims: Victims) -> Option<Next> {
        let missing = set.set.replicas.saturating_sub(set.living());
        let mut allowance = self.allowance(memory, victims);
        let candidates = set.survivors().take(most.saturating_sub(missing) as usize);
        let going = candidates.take_while(|machine| allowance.spend(self, set, machine)).count();
        let by = missing.min(most) + going as u32;
        if by == 0 { None } else { self.cut(memory, set, set.set.replicas - by, going) }
    }

    /// Like [`Self::shrink`], but changes MCM's order where it would delete a machine first that has to stay.
    pub(super) fn shed(&self, memory: &mut Memory, set: SetView, most: u32, victims: Victims) -> Option<Next> {
        let unproven = set.set.replicas.saturating_sub(self.proven(set));
        let most = if victims == Victims::Any { most } else { most.min(unproven) };
        if most == 0 {
            return None;
        }
        if let Some(next) = self.shrink(memory, set, most, victims) {
            return Some(next);
        }
        // The controller may be deleting a doomed machine now; a new order would then make it look safe.
        if set.doomed() > 0 {
            return None;
        }
        let mut allowance = self.allowance(memory, victims);
        let not_serving = set.survivors().filter(|machine| !set.serves(machine));
        let unproven = set.survivors().filter(|machine| set.serves(machine) && !self.is_proven(set, machine));
        let going = not_serving.chain(unproven).take_while(|machine| allowance.spend(self, set, machine));
        put_before(set.survivors().next()?.priority(), going.take(most as usize))
    }

    /// Lowers the set to `to`, so that of its living machines the first `going` survivors go, and no others.
    ///
    /// Of the Running machines MCM deletes the oldest. So a victim that turns Running before MCM acts would be
    /// spared, and one that has passed `--min-ready` or `--check`, or is about to, would go in its place.
    fn cut(&self, memory: &mut Memory, set: SetView, to: u32, going: usize) -> Option<Next> {
        let gated = self.view.is_target(set) && (self.record.options.check || !self.rules.min_ready.is_zero());
        let kept = if gated { set.survivors().skip(going).map(Machine::priority).min() } else { None };
        let Some(kept) = kept else { return self.write_size(memory, set, to) };
        let just_listed = std::mem::take(&mut memory.listed_for_cut);
        let loose =
            set.survivors().take(going).filter(|machine| !self.is_proven(set, machine) && machine.priority() >= kept);
        if let Some(next) = put_before(kept, loose) {
            // As in `shed`, a new order must not make a doomed machine look as if it would go on serving.
            return (!set.doomed_machines().any(|machine| set.serves(machine))).then_some(next);
        }
        // A late watch may hide machines that are about to run. One that a fresh list lacks has yet to boot.
        if set.living() < set.set.replicas && !just_listed {
            memory.listed_for_cut = true;
            return Some(Next::Refresh);
        }
        self.write_size(memory, set, to)
    }

    /// Writes the set's size, with the annotations by which the controller recognises a resize.
    fn write_size(&self, memory: &mut Memory, set: SetView, to: u32) -> Option<Next> {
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
