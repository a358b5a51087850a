//! Brings the sets of a rollout that is stopping into a shape that a paused controller cannot harm.
//!
//! A paused controller is blind to health. It fills a shortfall from the new set, cuts an excess from all sets, and
//! takes the old sets to 0 as soon as the new one is full and briefly Running. `scale` on a stopped rollout takes the
//! same steps, at the new size.

use crate::model::objects::Machine;
use crate::model::pool::SetView;
use crate::model::stored::record::{OnFailure, Park, StopCause};
use crate::model::values::Bounds;
use crate::plan::capacity::arithmetic::MayTake;
use crate::plan::capacity::victims::{self, Cut, Order};
use crate::plan::capacity::{excess, priority, resize};
use crate::plan::goal::Intent;
use crate::plan::run::rollout::CATCH_UP;
use crate::plan::run::{Memory, Rollout, Timer};
use crate::plan::step::Step;
use crate::plan::{gates, pools};

const CONTROLLER: Timer = Timer("the controller, in a stop");

pub fn next(rollout: &Rollout, memory: &mut Memory, cause: StopCause) -> Step {
    let keeps_failed_machines = cause.is_failure() && rollout.record.options.on_failure == Some(OnFailure::Hold);
    if keeps_failed_machines && !is_scaling(rollout) {
        return Step::Done;
    }
    // A machine that could not be put back would look as if it could go.
    if rollout.view.withdrawn().next().is_some() && !matches!(rollout.goal.intent, Intent::Scale(_)) {
        return settle(rollout, memory).then(|| fill_shortfall(rollout, memory));
    }

    settle(rollout, memory)
        .then(|| if keeps_failed_machines { Step::Done } else { cut_what_could_do_harm(rollout, memory, cause) })
        .then(|| cut_excess(rollout, memory))
        .then(|| fill_shortfall(rollout, memory))
        .then(|| priority::restore(rollout.view))
}

/// The same for a pool that stays in this run's hands, where each resize gets its own wait for the controller.
pub fn again_and_again(rollout: &Rollout, memory: &mut Memory, cause: StopCause) -> Step {
    let step = next(rollout, memory, cause);
    if step.is_done() && rollout.controller_has_caught_up() {
        memory.course.timers.cancel(CONTROLLER);
    }
    step
}

/// Whether the pool has stopped earlier, and is only being brought to its size.
fn is_scaling(rollout: &Rollout) -> bool {
    matches!(rollout.goal.intent, Intent::Scale(_)) || rollout.is_standing_by
}

/// A stop has only seconds, so it waits for the controller once, and then does what is safe without it.
fn wait_briefly(rollout: &Rollout, memory: &mut Memory) -> Step {
    let span = if is_scaling(rollout) { 5 * CATCH_UP } else { CATCH_UP };
    let end = memory.course.timers.run_once(CONTROLLER, span, rollout.now);
    Step::wait_until(end, "the controller has yet to act on the sets' last sizes")
}

fn settle(rollout: &Rollout, memory: &mut Memory) -> Step {
    match memory.freshness.settle(rollout.controller_has_caught_up()) {
        Step::Wait(_) => wait_briefly(rollout, memory),
        step => step,
    }
}

/// Makes the cut if that can be done now. A stop never waits for the floor to allow it.
fn try_cut(
    rollout: &Rollout,
    memory: &mut Memory,
    set: SetView,
    at_most: u32,
    may_take: MayTake,
    because: &'static str,
) -> Step {
    match resize::lower(rollout, memory, Cut { set, at_most, may_take, order: Order::MayChange, because }) {
        // Such a wait is for the controller's cache, and lasts a moment.
        Step::Wait(wait) if wait.until.is_some() => Step::Wait(wait),
        step => step.unless_blocked(),
    }
}

/// Whether MCM has yet to act on the last cut. The two parts of a `replace` wait for each other's.
fn is_being_cut(rollout: &Rollout, set: SetView) -> bool {
    rollout.view.split.map_or(set, |split| split.whole).doomed() > 0
}

/// The set that a stopped pool grows on. Once the source has no machine left and the target serves, that is the target.
fn trusted<'a>(rollout: &Rollout<'a>) -> Option<SetView<'a>> {
    let Rollout { view, record, .. } = *rollout;
    if record.is_abort() || !record.replaces_machines() {
        return view.target;
    }
    let has_taken_over = |target: &SetView| {
        let is_alone = rollout.old_replicas() == 0 && target.serving() > 0;
        // `scale` chooses what it grows, and never chooses a class that is still unproven.
        let is_proven = gates::proof(rollout).count(*target) > 0 && rollout.rules.canary.is_none();
        is_alone && (is_proven || !is_scaling(rollout))
    };
    view.target.filter(has_taken_over).or_else(|| rollout.source())
}

fn cut_what_could_do_harm(rollout: &Rollout, memory: &mut Memory, cause: StopCause) -> Step {
    let is_written_off =
        |old: &SetView| old.set.meta.deleted.is_some() || rollout.record.is_abort() || rollout.has_overtaken(*old);
    let written_off = rollout.view.old_sets().filter(is_written_off);
    let because = "the controller would count these replicas, though they will never serve";
    Step::for_any(written_off, |old| try_cut(rollout, memory, old, u32::MAX, MayTake::NotServing, because))
        .then(|| cut_unproven_target(rollout, memory, cause))
}

fn cut_unproven_target(rollout: &Rollout, memory: &mut Memory, cause: StopCause) -> Step {
    let Rollout { view, record, .. } = *rollout;
    let has_new_machines = record.replaces_machines() || view.split.is_some();
    let Some(target) = view.target.filter(|_| !record.is_abort() && has_new_machines) else {
        return Step::Done;
    };
    let is_all_that_serves = rollout.old_replicas() == 0 && target.serving() > 0;
    // A machine that is booting as the window closes would otherwise be built anew each night.
    let only_waits_for_window = cause == StopCause::Window && !is_scaling(rollout);
    if is_all_that_serves || only_waits_for_window {
        return Step::Done;
    }
    let proven = gates::proof(rollout).count(target);
    let has_failed = (cause.condemns_class() || record.failure().is_some()) && !is_scaling(rollout);
    // The controller sees a `replace` as a single set, which it leaves alone.
    let stays_held = record.options.park == Some(Park::Held) || memory.awaits_next_guard(&rollout.goal.intent);
    let controller_follows = pools::of(view).has_controller() && !stays_held && view.split.is_none();
    let is_full = target.set.replicas >= rollout.desired();
    let is_unsafe_to_pause = controller_follows && (is_full || proven == 0);

    memory.course.is_cutting_target |= has_failed || is_scaling(rollout) && view.split.is_none() || is_unsafe_to_pause;
    if !memory.course.is_cutting_target {
        return Step::Done;
    }

    let may_take = if has_failed {
        MayTake::Unproven
    } else if waits_with_pods_on(rollout, target) {
        MayTake::NotServing
    } else if controller_follows && (is_full || victims::can_empty(rollout, memory, target, MayTake::UnprovenSurplus)) {
        MayTake::UnprovenSurplus
    } else {
        // Taking only some of the serving machines would leave the pool no safer.
        MayTake::NotServing
    };
    let because = "a stopped pool keeps no unproven machine that it can do without";
    try_cut(rollout, memory, target, u32::MAX, may_take, because).then(|| {
        // MCM's order can be changed again only when it has acted on the last cut.
        let has_more_to_cut = target.set.replicas > proven && may_take != MayTake::NotServing;
        if has_more_to_cut && is_being_cut(rollout, target) { wait_briefly(rollout, memory) } else { Step::Done }
    })
}

/// Under the fence policy a zone can wait for its turn beside new machines, which other zones' Pods may be on.
fn waits_with_pods_on(rollout: &Rollout, set: SetView) -> bool {
    let only_waits = rollout.is_standing_by && rollout.goal.has_fence_policy && rollout.record.stop.is_none();
    let has_pods = |machine: &Machine| rollout.occupants(machine).is_some_and(|occupants| !occupants.is_empty());
    only_waits && set.survivors().any(has_pods)
}

/// The most replicas that the stopped pool keeps.
fn size_limit(rollout: &Rollout) -> u32 {
    let Bounds { desired, ceiling, .. } = rollout.rules.bounds;
    if desired == 0 {
        return 0;
    }
    if rollout.view.old_sets().any(|old| !rollout.is_source(old) && waits_with_pods_on(rollout, old)) {
        return ceiling;
    }
    if is_scaling(rollout) {
        // `scale` leaves a surge only for the canary: 6 + 1 scaled to 3 becomes 3 + 1.
        let target_size = rollout.view.target.map_or(0, |target| target.set.replicas);
        let canary = rollout.rules.canary.unwrap_or(0).min(target_size);
        return ceiling.min(desired + canary.saturating_sub(rollout.view.bystanders().count() as u32));
    }
    // A manifest may be shrinking the pool. That is the rollout's work, so the stop goes by the size from before.
    let size_before = pools::of(rollout.view).size_before_rollout(rollout);
    ceiling + size_before.saturating_sub(desired)
}

fn cut_excess(rollout: &Rollout, memory: &mut Memory) -> Step {
    for (set, at_most, may_take) in excess::cuts(rollout, size_limit(rollout), trusted(rollout)) {
        let step = try_cut(rollout, memory, set, at_most, may_take, "the pool has more replicas than it is to keep");
        let may_follow_soon = may_take == MayTake::Any && at_most > 0 && is_being_cut(rollout, set);
        let step = step.then(|| if may_follow_soon { wait_briefly(rollout, memory) } else { Step::Done });
        if !step.is_done() {
            return step;
        }
    }
    Step::Done
}

fn fill_shortfall(rollout: &Rollout, memory: &mut Memory) -> Step {
    let (view, pool) = (rollout.view, pools::of(rollout.view));
    let size = if pool.has_controller() || is_scaling(rollout) {
        rollout.desired()
    } else if memory.course.is_cutting_target {
        // Nothing else would fill this pool wrongly, so only what the stop has cut is made up.
        pool.size_before_rollout(rollout).min(rollout.desired())
    } else {
        return Step::Done;
    };
    let Some(set) = trusted(rollout) else {
        // A paused controller would trim a set that stays empty at every reconcile.
        let needs_set = is_scaling(rollout) && (!rollout.is_standing_by || size > view.replicas());
        return if needs_set { pool.restore_proven_set(rollout) } else { Step::Done };
    };
    // With only the target in use, the paused controller has no wrong set to fill.
    if view.is_target(set) && !rollout.record.is_abort() && !is_scaling(rollout) {
        return Step::Done;
    }
    let shortfall = size.saturating_sub(view.replicas());
    if shortfall == 0 {
        return resize::thaw(rollout, set);
    }
    // Machines that were cut count against the ceiling until they are terminating, seen or not. The wait is short,
    // since a paused controller would fill the shortfall in any case, and from the wrong set.
    let is_cramped = memory.freshness.may_miss_machines() || resize::room(rollout, false) + set.doomed() < shortfall;
    let wait = if is_cramped { wait_briefly(rollout, memory) } else { Step::Done };
    wait.then(|| resize::raise(rollout, set, shortfall, "a stopped pool makes up its size from the proven class"))
}
