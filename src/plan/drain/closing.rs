//! Ends the drains of a rollout that may begin no other. None may keep its Node cordoned until the next window.

use std::time::Duration;

use super::context::Context;
use super::cordon;
use crate::model::objects::{Machine, Withdrawal};
use crate::plan::closure::Closure;
use crate::plan::ledger::words::LONGEST_START;
use crate::plan::run::Memory;
use crate::plan::step::Step;

/// A drain is put back when nothing about it has been under way for this long.
const LONGEST_IDLING: Duration = Duration::from_secs(20);

fn draining<'a>(context: &Context<'a>) -> impl Iterator<Item = &'a Machine> {
    context
        .withdrawn
        .iter()
        .map(|(_, machine)| *machine)
        .filter(|machine| machine.withdrawal == Some(Withdrawal::Draining))
}

/// Under the brake not even a drain that has begun goes on. Nor does one that a run finds when it starts outside its
/// window. Kept machines stay as they are.
pub fn stand_still(context: &Context, memory: &Memory) -> Option<Step> {
    let closure = context.rollout.closure?;
    let is_braked = context.rollout.record.options.has_brake
        && memory.permits.as_ref().is_some_and(|permits| permits.brake.is_some());
    if !is_braked && memory.has_been_open {
        return None;
    }
    let to_put_back: Vec<&Machine> = draining(context).filter(|_| *closure != Closure::NotAskedYet).collect();
    let why = if is_braked { "--while has failed" } else { "its drain has to wait" };
    Some(cordon::put_back(context.rollout.surroundings, &to_put_back, why).then(|| Step::Wait(closure.wait())))
}

/// Takes the place of `--drain-timeout`. Such a machine is not blocked, and is tried again in the next window.
pub fn put_back_stalled(context: &Context, memory: &Memory) -> Step {
    let (drains, now) = (&memory.course.drains, context.rollout.now);
    let last_moved = drains.workloads.values().filter_map(|notes| notes.last_moved);
    let last_step = last_moved.chain(memory.course.closed_since).max().unwrap_or(now);
    Step::for_any(draining(context), |machine| {
        let idle_since = drains.drains.get(machine.name()).and_then(|drain| drain.idle_since);
        let due = match idle_since.filter(|_| !context.is_emptied(memory, machine)) {
            Some(since) => since.max(last_step) + LONGEST_IDLING,
            None => context.owed_time(machine).map_or(last_step, |(_, until)| until.max(last_step)) + LONGEST_START,
        };
        Step::wait_until(Some(due).filter(|due| *due > now), "a drain that has begun is being finished")
            .then(|| cordon::put_back(context.rollout.surroundings, &[machine], "its drain cannot be finished for now"))
    })
}
