//! The canary, its soak and the operator's check.

use std::collections::BTreeSet;

use super::hold::write_record;
use super::memory::{Memory, Timer};
use super::{Next, Run, node_template};
use crate::model::duration;
use crate::model::event::{Outcome, Verdict};
use crate::model::machine::Machine;
use crate::model::problem::machines;
use crate::model::record::{Record, Stop};
use crate::model::template::stable_hash;
use crate::model::view::SetView;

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
    check(run, memory, target).or_else(|| canary(run, memory, target))
}

fn check(run: &Run, memory: &mut Memory, target: SetView) -> Option<Next> {
    if !run.record.options.check {
        return None;
    }
    // A machine counts only once its pass is in the record, where it survives a crash.
    if !memory.course.checked.is_subset(&run.record.checked) {
        let checked: BTreeSet<u32> = run.record.checked.union(&memory.course.checked).copied().collect();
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
    let soak = run.record.options.soak.filter(|soak| !soak.is_zero() && size > 0);
    if soak.is_some()
        && let Some(reason) = fallen_canary(run, memory, target)
    {
        memory.course.failure.get_or_insert(reason);
        return Some(Next::IDLE);
    }
    if run.available(target) < size {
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
