//! Resizes the two parts that the set of a `replace` is shown as (`model/pool/split.rs`).
//!
//! The set itself stays at the pool's size wherever it can, so a reconcile finds nothing to undo. The pool gains a
//! machine when a chosen one is detached, and loses one when a detached one is put back.

use std::time::Duration;

use super::arithmetic::MayTake;
use super::detach::{attach, detach, lowest_priority};
use super::size::{self, write_size};
use super::victims::{self, Cut};
use crate::model::event::Event;
use crate::model::objects::Machine;
use crate::model::objects::machine::DEFAULT_PRIORITY;
use crate::model::pool::SetView;
use crate::model::problem::list_some;
use crate::model::request::Request;
use crate::plan::gates::{self, check};
use crate::plan::run::{Memory, Rollout};
use crate::plan::step::{Action, Step};

/// The API rounds times down to the second, and a new machine is told by being younger than all the others.
const CLOCK_TICK: Duration = Duration::from_secs(2);
const NAMES_SHOWN: usize = 3;

fn is_detached(machine: &Machine) -> bool {
    machine.detached_from().is_some()
}

fn write_and_say(
    requests: Vec<Request>,
    machines: &[&Machine],
    say: impl FnOnce(String) -> String,
    because: &'static str,
) -> Step {
    let message = say(list_some(machines.iter().map(|machine| machine.name()), NAMES_SHOWN));
    Step::Act(Action::WriteAll(requests, Some(Event::Step { message })), because)
}

/// Has the set build this many machines.
pub fn raise(rollout: &Rollout, whole: SetView, old: SetView, by: u32, because: &'static str) -> Step {
    if by > 0 && whole.doomed() > 0 {
        return Step::wait("the controller has yet to delete the machines that the set has too many");
    }
    let below_size = rollout.desired().saturating_sub(whole.set.replicas);
    if by == 0 || below_size > 0 {
        return write_size(rollout, whole, whole.set.replicas + by.min(below_size), because);
    }
    let can_tell_new_ones = rollout.record.replacing.as_ref().map(|replacing| replacing.youngest + CLOCK_TICK);
    let mut next: Vec<&Machine> = old.survivors().filter(|machine| !is_detached(machine)).collect();
    next.sort_by_key(|machine| old.serves(machine));
    next.truncate(by as usize);
    if next.is_empty() {
        return Step::wait("no chosen machine is left to build a replacement for");
    }
    Step::wait_until(can_tell_new_ones.filter(|time| *time > rollout.now), "a machine was created just now").then(
        || {
            let requests = next.iter().map(|machine| detach(whole.set, machine)).collect();
            write_and_say(requests, &next, |names| format!("building a replacement for {names}"), because)
        },
    )
}

/// Makes the cut as far as the floor allows. Only a pool that has been scaled down costs a bystander.
pub fn lower(rollout: &Rollout, memory: &mut Memory, whole: SetView, cut: Cut) -> Step {
    let (set, record, proof) = (cut.set, rollout.record, gates::proof(rollout));
    if set.living() < set.set.replicas {
        return drop_replica_without_machine(rollout, memory, whole, cut.because);
    }
    let may_go = |machine: &&Machine| !record.is_bystander(machine) || cut.may_take == MayTake::Any;
    let mut candidates: Vec<(SetView, &Machine)> =
        set.survivors().filter(may_go).map(|machine| (set, machine)).collect();
    candidates.sort_by_key(|(_, machine)| {
        let is_picked = machine.priority() < DEFAULT_PRIORITY && cut.may_take == MayTake::Any;
        (
            !is_picked,
            set.serves(machine),
            record.is_bystander(machine),
            proof.holds_for(set, machine),
            check::has_passed(record, machine),
            !is_detached(machine),
        )
    });
    let going = victims::choose_among(rollout, memory, candidates, cut.at_most as usize, cut.may_take);
    match going.as_slice() {
        [] if cut.may_take == MayTake::Any => Step::wait("no machine may go until more proven ones make up the floor"),
        [] => Step::Done,
        _ => remove(rollout, memory, whole, &going, cut.because),
    }
}

/// The detached machines that are to stay for now, and could take the place of one that goes.
fn stand_ins<'a>(rollout: &Rollout<'a>, going: &[&Machine]) -> Vec<&'a Machine> {
    let stays = |machine: &&Machine| !machine.is_leaving() && !going.iter().any(|other| std::ptr::eq(*other, *machine));
    rollout.view.detached().map(|(_, machine)| machine).filter(stays).collect()
}

/// Calls off a machine that MCM has yet to create, or cannot.
fn drop_replica_without_machine(rollout: &Rollout, memory: &mut Memory, whole: SetView, because: &'static str) -> Step {
    memory.freshness.suspect_missing_machines();
    match stand_ins(rollout, &[]).first().filter(|_| whole.set.replicas <= rollout.desired()) {
        Some(machine) => Step::write(attach(whole.set, machine, None), because),
        None => write_size(rollout, whole, whole.set.replicas.saturating_sub(1), because),
    }
}

/// Has MCM delete exactly these machines, or as many of them as one write can.
pub fn remove(
    rollout: &Rollout,
    memory: &mut Memory,
    whole: SetView,
    going: &[&Machine],
    because: &'static str,
) -> Step {
    // A machine that went back to a vacancy would fill it, and a new order would change whom an excess costs.
    if whole.living() != whole.set.replicas {
        return Step::wait("the controller has yet to bring the set to its size");
    }
    let say = |names| format!("removing {names}");
    let (detached, attached): (Vec<&Machine>, Vec<&Machine>) = going.iter().partition(|machine| is_detached(machine));
    if detached.iter().any(|machine| machine.preserved_until.is_some()) {
        return Step::wait("MCM would delete another machine before a preserved one");
    }
    if !detached.is_empty() {
        let go_before = Some(lowest_priority(whole));
        let requests = detached.iter().map(|machine| attach(whole.set, machine, go_before)).collect();
        return write_and_say(requests, &detached, say, because);
    }

    let stand_ins = stand_ins(rollout, going);
    size::put_first(rollout, memory, whole, &attached, whole.survivors().chain(stand_ins.iter().copied())).then(|| {
        let (count, above_size) = (attached.len() as u32, whole.set.replicas.saturating_sub(rollout.desired()));
        if above_size > 0 || stand_ins.is_empty() {
            return size::lower_by(
                rollout,
                memory,
                whole,
                if above_size > 0 { count.min(above_size) } else { count },
                because,
            );
        }
        let first: Vec<&Machine> = whole.survivors().take(attached.len().min(stand_ins.len())).collect();
        let requests = stand_ins.iter().take(first.len()).map(|machine| attach(whole.set, machine, None)).collect();
        write_and_say(requests, &first, say, because)
    })
}
