//! The canary, its soak and the operator's check.

use std::collections::BTreeSet;

use super::hold::write_record;
use super::memory::{Memory, Timer};
use super::{Next, Run, node_template};
use crate::model::event::{Outcome, Verdict};
use crate::model::objects::machine::Machine;
use crate::model::objects::template::stable_hash;
use crate::model::pool::view::{PoolView, SetView};
use crate::model::problem::{Exit, Problem, machines};
use crate::model::stored::record::{Record, Stop};
use crate::model::values::duration;

/// Keeps the check's environment variables under the system's limit on one string.
const LARGEST_BATCH: usize = 400;

/// Newly ready machines, for `--check`.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub machines: Vec<String>,
    pub nodes: Vec<String>,
    pub uids: Vec<String>,
    pub timeout: Option<std::time::Duration>,
}

/// What the record keeps of a machine that passed the check. Thousands of whole UIDs would not fit an annotation.
pub fn fingerprint(uid: &str) -> u32 {
    stable_hash(&[uid])
}

pub fn next(run: &Run, memory: &mut Memory, target: SetView) -> Option<Next> {
    memory.course.has_proven_a_machine |= run.proven(target) > 0;
    if run.rules.bounds.desired == 0 {
        return stop_if_unproven(run, memory);
    }
    if run.record.began_empty {
        // The pool has grown, so the gates apply after all, and emptying it again does not lift them.
        return write_record(run.view, &Record { began_empty: false, ..run.record.clone() }).map(Next::quietly);
    }
    check(run, memory, target).or_else(|| canary(run, memory, target))
}

/// An empty pool has no machine to judge, so a gate that is open stays open.
fn stop_if_unproven(run: &Run, memory: &mut Memory) -> Option<Next> {
    let record = run.record;
    let nothing_passed = !record.canary_passed && record.checked.is_empty() && !memory.course.has_proven_a_machine;
    let judges_machines = record.options.check || !run.rules.min_ready.is_zero() && run.trusted_until.is_none();
    let is_open = record.at_canary() || judges_machines && nothing_passed;
    if record.began_empty || !is_open {
        return None;
    }
    memory.halt_with(Stop::Interrupted, Outcome::of(Verdict::Paused, emptied(run.view, record)));
    Some(Next::IDLE)
}

pub fn emptied(view: &PoolView, record: &Record) -> Problem {
    let (id, class) = (view.id, record.target.template.class());
    Problem::new(format!("{id} was scaled to 0 before its rollout had ended, so class {class} is unproven"))
        .exit(Exit::Failed)
        .hint(format!("the rollout can go on when the pool has machines again: `mcmctl scale {id} --replicas N`"))
}

/// Whether the canary or the check has yet to pass a machine that the pool would end with.
pub fn is_open(view: &PoolView, record: &Record) -> bool {
    let has_passed = |machine: &&Machine| record.checked.contains(&fingerprint(&machine.meta.uid));
    let passed = view.target.map_or(0, |target| target.members.living().filter(has_passed).count());
    let awaits_canary = record.options.canary.is_some() && !record.canary_passed;
    !record.began_empty && (awaits_canary || record.options.check && passed < view.desired() as usize)
}

fn check(run: &Run, memory: &mut Memory, target: SetView) -> Option<Next> {
    if !run.record.options.check {
        return None;
    }
    // A machine counts only once its pass is in the record, where it survives a crash.
    if !memory.course.checked.is_subset(&run.record.checked) {
        // Machines that have gone are left out, or the record would grow with every one that is replaced.
        let present: BTreeSet<u32> = target.members.living().map(|machine| fingerprint(&machine.meta.uid)).collect();
        let checked = &(&run.record.checked & &present) | &memory.course.checked;
        return write_record(run.view, &Record { checked, ..run.record.clone() }).map(Next::quietly);
    }
    memory.course.checked.clear();
    if memory.course.checking {
        return None;
    }
    let due = |machine: &&Machine| machine.is_healthy() && run.is_warm(machine) && !run.is_checked(machine);
    let in_step = |machine: &&Machine| node_template::lag(run.view, run.surroundings, machine, run.now).is_none();
    let mut batch = Batch { timeout: run.rules.check_timeout, ..Batch::default() };
    for machine in target.survivors().filter(due).filter(in_step).take(LARGEST_BATCH) {
        batch.machines.push(machine.name().to_owned());
        batch.nodes.extend(machine.node().map(str::to_owned));
        batch.uids.push(machine.meta.uid.clone());
    }
    memory.course.checking = !batch.machines.is_empty();
    memory.course.checking.then_some(Next::Check(batch))
}

fn canary(run: &Run, memory: &mut Memory, target: SetView) -> Option<Next> {
    let size = run.rules.canary?;
    if run.record.canary_passed {
        let message = format!("{} stopped after its canary, at revision {}", run.view.id, run.view.revision());
        memory.halt_with(Stop::Canary, Outcome::ok(Verdict::Paused, message));
        return Some(Next::IDLE);
    }
    let soak = run.record.options.soak.filter(|soak| !soak.is_zero());
    if soak.is_some()
        && let Some(reason) = fallen_canary(run, memory, target)
    {
        memory.course.failure.get_or_insert(reason);
        return Some(Next::IDLE);
    }
    if run.proven(target) < size {
        memory.course.timers.remove(&Timer::Soak);
        return None;
    }
    if soak.is_some_and(|soak| memory.wait(Timer::Soak, soak, run.now).is_some()) {
        return None;
    }
    // A silent watch would hide a canary that fell ill.
    if soak.is_some() && !std::mem::replace(&mut memory.course.soak_confirmed, true) {
        return Some(Next::Refresh);
    }
    let request = write_record(run.view, &Record { canary_passed: true, ..run.record.clone() })?;
    let soaked = soak.map(|soak| format!(" after a soak of {}", duration::brief(soak))).unwrap_or_default();
    Some(Next::step(request, format!("the canary of {} passed{soaked}", machines(size as usize))))
}

fn fallen_canary(run: &Run, memory: &mut Memory, target: SetView) -> Option<String> {
    let canaries = &mut memory.course.canaries;
    let fallen = canaries.iter().find_map(|name| match run.view.snapshot.machines.get(name) {
        Some(machine) if machine.is_healthy() => None,
        Some(machine) if machine.meta.deleted.is_none() => Some(format!("{name} turned {}", machine.phase)),
        _ => Some(format!("{name} was deleted")),
    });
    if target.set.replicas <= run.rules.bounds.desired {
        let healthy = target.survivors().filter(|machine| machine.is_healthy());
        canaries.extend(healthy.map(|machine| machine.name().to_owned()));
    }
    fallen.map(|what| format!("the canary failed its soak: {what}"))
}
