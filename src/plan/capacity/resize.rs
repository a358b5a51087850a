//! Writes the size of a set. A rollout lowers a set only through [`lower`], which cannot go below the floor, and
//! through [`remove_withdrawn`], which takes no serving machine.

use super::arithmetic::{self, MayTake, SetSize};
use super::size::{self, write_size};
use super::victims::{self, Choice, Cut};
use super::{priority, replacing};
use crate::model::edit::Edit;
use crate::model::objects::machine::DEFAULT_PRIORITY;
use crate::model::objects::{Machine, keys};
use crate::model::pool::SetView;
use crate::plan::gardener::exposure;
use crate::plan::gates;
use crate::plan::run::{Memory, Rollout};
use crate::plan::step::Step;

/// How many machines may be added before the ceiling is reached.
pub fn room(rollout: &Rollout, counts_terminating: bool) -> u32 {
    let size = |set: &SetView| SetSize {
        replicas: set.set.replicas,
        living: set.living(),
        terminating: if counts_terminating { set.leaving() } else { 0 },
    };
    arithmetic::room(rollout.rules.bounds, rollout.view.sets.iter().map(size))
}

/// Raises the set by up to `wanted` replicas, as far as the ceiling allows.
pub fn grow(rollout: &Rollout, memory: &Memory, set: SetView, wanted: u32, because: &'static str) -> Step {
    if wanted == 0 {
        return Step::Done;
    }
    if memory.freshness.may_miss_machines() {
        return Step::wait("the view may be missing machines that count against the ceiling");
    }
    if set.doomed() > 0 {
        // The controller may have deleted such a machine already, and raising the set would count it as saved.
        return Step::wait("the controller has yet to delete the machines that the set was last cut by");
    }
    match wanted.min(room(rollout, rollout.rules.counts_terminating)).min(exposure::room(rollout)) {
        0 => Step::wait("the ceiling leaves no room for a new machine"),
        by => raise(rollout, set, by, because),
    }
}

/// Raises the set without a look at the ceiling. With 0 it only brings the annotations of its size up to date.
pub fn raise(rollout: &Rollout, set: SetView, by: u32, because: &'static str) -> Step {
    match rollout.view.split {
        Some(split) => replacing::raise(rollout, split.whole, split.old, by, because),
        None => write_size(rollout, set, set.set.replicas + by, because),
    }
}

/// Lowers the set as far as the cut asks and the floor allows.
pub fn lower(rollout: &Rollout, memory: &mut Memory, cut: Cut) -> Step {
    let set = cut.set;
    if cut.at_most == 0 || set.set.replicas == 0 {
        return Step::Done;
    }
    if let Some(split) = rollout.view.split {
        return replacing::lower(rollout, memory, split.whole, cut);
    }
    match victims::choose(rollout, memory, cut) {
        Choice::InOrder { missing, machines } => confirm_not_serving(rollout, memory, set, missing, machines as usize)
            .then(|| pin_victims(rollout, memory, set, machines as usize))
            .then(|| {
                // Machines that the controller is creating right now would otherwise drop out of the count.
                if set.living() < set.set.replicas {
                    memory.freshness.suspect_missing_machines();
                }
                write_size(rollout, set, set.set.replicas - missing - machines, cut.because)
            }),
        Choice::OutOfOrder(machines) => {
            let first_in_order = set.survivors().next().map_or(DEFAULT_PRIORITY, Machine::priority);
            priority::put_before(first_in_order, machines.into_iter())
        }
        Choice::Nobody if cut.may_take == MayTake::Any => {
            Step::wait("no machine may go until more proven ones make up the floor")
        }
        Choice::Nobody => Step::Done,
    }
}

/// Has MCM delete exactly these machines of the set, which a drain has emptied.
pub fn remove_withdrawn(rollout: &Rollout, memory: &mut Memory, set: SetView, machines: &[&Machine]) -> Step {
    let going: Vec<&Machine> = machines.iter().copied().filter(|machine| !set.serves(machine)).collect();
    if going.is_empty() {
        return Step::Done;
    }
    if memory.freshness.may_miss_machines() || set.living() != set.set.replicas {
        return Step::wait("the controller has yet to bring the set to its size");
    }
    let because = "these machines are drained, and their Pods are ready";
    if let Some(split) = rollout.view.split {
        return replacing::remove(rollout, memory, split.whole, &going, because);
    }
    size::put_first(rollout, memory, set, &going, set.survivors())
        .then(|| size::lower_by(rollout, memory, set, going.len() as u32, because))
}

/// A replica of an old set that seems to have no machine, or a booting one, may have one that serves. A late watch hides that.
fn confirm_not_serving(rollout: &Rollout, memory: &Memory, set: SetView, missing: u32, going: usize) -> Step {
    let is_booting = |machine: &Machine| !machine.is_healthy() && !machine.has_joined;
    let rests_on_a_watch = missing > 0 || set.survivors().take(going).any(is_booting);
    if !rests_on_a_watch || rollout.view.is_target(set) {
        return Step::Done;
    }
    memory.freshness.require("only a fresh list can show that these replicas have no machine that serves")
}

/// Makes sure that the first `going` survivors are the ones that MCM deletes, whatever happens to them meanwhile.
///
/// Of the Running machines MCM deletes the oldest. So a victim that turns Running before MCM acts would be spared, and
/// one that has passed the gates, or is about to, would go in its place.
fn pin_victims(rollout: &Rollout, memory: &Memory, set: SetView, going: usize) -> Step {
    let proof = gates::proof(rollout);
    if !rollout.view.is_target(set) || !proof.judges_machines() {
        return Step::Done;
    }
    let Some(lowest_kept) = set.survivors().skip(going).map(Machine::priority).min() else { return Step::Done };
    let could_be_spared = |machine: &&Machine| !proof.holds_for(set, machine) && machine.priority() >= lowest_kept;
    let pin = priority::put_before(lowest_kept, set.survivors().take(going).filter(could_be_spared));
    if pin.acts() && set.doomed_machines().any(|machine| set.serves(machine)) {
        return Step::wait(
            "a new order would make a machine that is about to be deleted look as if it went on serving",
        );
    }
    pin.then(|| {
        if set.living() >= set.set.replicas {
            return Step::Done;
        }
        // A machine that a fresh list lacks has yet to boot.
        memory.freshness.require("a late watch may hide machines of the set that are about to run")
    })
}

/// Lifts a freeze that only terminating Machines caused, so that the set can create the machines that it lacks.
pub fn thaw(rollout: &Rollout, set: SetView) -> Step {
    if !can_thaw(rollout, set) || set.living() >= set.set.replicas {
        return Step::Done;
    }
    let Some(request) = Edit::new(set.set).label(keys::FREEZE, None).request() else { return Step::Done };
    let message = format!("lifted the freeze of {}, whose excess is terminating", set.set.name());
    Step::write_and_say(request, message, "a frozen set creates no machine")
}

pub fn can_thaw(rollout: &Rollout, set: SetView) -> bool {
    // The controller lifts its own freeze up to a minute after the last terminating Machine has gone.
    let has_drained = rollout.record.is_abort() && set.set.overshot();
    set.set.is_frozen() && set.doomed() == 0 && (set.leaving() > 0 || has_drained)
}
