//! Brings the sets of a rollout that is stopping into a shape that a paused controller cannot harm.
//!
//! A paused controller is blind to health. It fills a shortfall from the new set, cuts an excess from all sets, and
//! takes the old sets to 0 as soon as the new one is full and briefly Running. `scale` on a stopped rollout takes the
//! same steps, at the new size.

use super::capacity::{Victims, all_observed};
use super::goal::Intent;
use super::handover::CATCH_UP;
use super::memory::{Memory, Timer};
use super::priority::restore_priorities;
use super::{Next, Run, chores, step};
use crate::model::pool::view::SetView;
use crate::model::stored::record::{OnFailure, Park, Stop};

/// The next change to the sets, until there is none to make.
pub fn next(run: &Run, memory: &mut Memory, stop: Stop) -> Option<Next> {
    let keeps_failed_machines = stop == Stop::Failed && run.record.options.on_failure == Some(OnFailure::Hold);
    if keeps_failed_machines && !is_scaling(run) {
        return None;
    }
    if let Some(next) = settle(run, memory) {
        return Some(next);
    }
    if !keeps_failed_machines && let Some(next) = cut_what_could_do_harm(run, memory, stop) {
        return Some(next);
    }
    cut_excess(run, memory).or_else(|| fill_shortfall(run, memory)).or_else(|| restore_priorities(run.view))
}

fn is_scaling(run: &Run) -> bool {
    matches!(run.goal.intent, Intent::Scale(_))
}

/// A stop has only seconds, so it waits for the controller once, and then does what is safe without it.
fn wait_briefly(run: &Run, memory: &mut Memory) -> Option<Next> {
    let span = if is_scaling(run) { 5 * CATCH_UP } else { CATCH_UP };
    memory.wait(Timer::Cut, span, run.now).map(Next::until)
}

fn settle(run: &Run, memory: &mut Memory) -> Option<Next> {
    if !memory.unsettled {
        return None;
    }
    if !all_observed(run.view) {
        return wait_briefly(run, memory);
    }
    memory.unsettled = false;
    Some(Next::Refresh)
}

/// The set that a stopped pool grows on. Once the source has no machine left and the target serves, that is the target.
fn trusted<'a>(run: &Run<'a>) -> Option<SetView<'a>> {
    let has_taken_over = |target: &SetView| {
        let has_no_rival = run.view.old_sets().all(|old| old.set.replicas == 0);
        has_no_rival
            && target.serving() > 0
            && (run.proven(*target) > 0 && run.rules.canary.is_none() || !is_scaling(run))
    };
    if run.record.is_abort() || !run.record.replaces_machines() {
        return run.view.target;
    }
    run.view.target.filter(has_taken_over).or_else(|| step::source(run))
}

fn cut_what_could_do_harm(run: &Run, memory: &mut Memory, stop: Stop) -> Option<Next> {
    let view = run.view;
    // The controller would count the replicas of a set that is being deleted, and those of an abandoned one.
    let mut written_off = view.old_sets().filter(|old| old.set.meta.deleted.is_some() || run.record.is_abort());
    if let Some(next) = written_off.find_map(|old| run.shed(memory, old, u32::MAX, Victims::NotServing)) {
        return Some(next);
    }
    let target = view.target.filter(|_| !run.record.is_abort() && run.record.replaces_machines())?;
    let beside_old = view.old_sets().any(|old| old.set.replicas > 0);
    if !beside_old && target.serving() > 0 {
        return None;
    }
    let has_failed = (stop == Stop::Failed || run.record.failure.is_some()) && !is_scaling(run);
    let controller_follows = view.deployment.is_some() && run.record.options.park != Some(Park::Held);
    let is_full = target.set.replicas >= run.rules.bounds.desired;
    let victims = if has_failed {
        Victims::Unproven
    } else if controller_follows && (is_full || run.can_empty(memory, target, Victims::UnprovenSurplus)) {
        Victims::UnprovenSurplus
    } else {
        // Taking some of the serving machines would leave the pool no safer.
        Victims::NotServing
    };
    // Once begun, a cut is completed, though the target may no longer be full.
    memory.cutting |= has_failed || is_scaling(run) || controller_follows && (is_full || run.proven(target) == 0);
    if !memory.cutting {
        return None;
    }
    let has_more_to_cut = target.set.replicas > run.proven(target) && victims != Victims::NotServing;
    (run.shed(memory, target, u32::MAX, victims))
        .or_else(|| (has_more_to_cut && target.doomed() > 0).then(|| wait_briefly(run, memory)).flatten())
}

/// The most replicas that the stopped pool keeps. `scale` leaves a surge only for the canary.
fn size_limit(run: &Run) -> u32 {
    let bounds = run.rules.bounds;
    if bounds.desired == 0 {
        return 0;
    }
    if !is_scaling(run) {
        // A bare set's manifest may be shrinking the pool, which is the rollout's work and not the stop's.
        return bounds
            .ceiling
            .max(run.view.bare().map_or(0, |bare| bare.source.size + bounds.ceiling - bounds.desired));
    }
    let canary = run.rules.canary.unwrap_or(0).min(run.view.target.map_or(0, |target| target.set.replicas));
    bounds.ceiling.min(bounds.desired + canary)
}

/// Machines that do not serve go first, then those of the class that is not proven, and then the old ones.
///
/// A pool of 6 old machines and a canary, which a paused controller has grown to 6 + 13, comes back to 6 + 1.
fn cut_excess(run: &Run, memory: &mut Memory) -> Option<Next> {
    let limit = size_limit(run);
    let excess = run.view.replicas().saturating_sub(limit);
    if excess == 0 {
        return None;
    }
    let trusted = trusted(run);
    let others = run.view.sets.iter().rev().copied().filter(|set| trusted.is_none_or(|trusted| !trusted.is(*set)));
    let in_order = || others.clone().chain(trusted);
    // The canary stays if that leaves room for an old machine: a resize must not put it in charge.
    let canary = run.rules.canary.unwrap_or(0).min(limit.saturating_sub(1));
    let beyond_canary =
        |set: SetView| set.set.replicas.saturating_sub(if run.view.is_target(set) { canary } else { 0 });

    let not_serving = in_order().map(|set| (set, excess, Victims::NotServing));
    let serving = in_order().map(|set| (set, excess.min(beyond_canary(set)), Victims::Any));
    let last_resort = run.view.target.map(|target| (target, excess, Victims::Any));
    for (set, most, victims) in not_serving.chain(serving).chain(last_resort) {
        let next = run.shed(memory, set, most, victims);
        let next = next.or_else(|| {
            (set.doomed() > 0 && most > 0 && victims == Victims::Any).then(|| wait_briefly(run, memory)).flatten()
        });
        if next.is_some() {
            return next;
        }
    }
    None
}

fn fill_shortfall(run: &Run, memory: &mut Memory) -> Option<Next> {
    let (view, desired) = (run.view, run.rules.bounds.desired);
    // No controller follows a bare pool, so only what the stop has cut is made up.
    let size = match view.bare() {
        None => desired,
        Some(_) if is_scaling(run) => desired,
        Some(bare) if memory.cutting => bare.source.size.min(desired),
        Some(_) => return None,
    };
    let Some(set) = trusted(run) else {
        // The paused controller trims the source's set while the pool is at 0.
        let deployment = view.deployment.filter(|_| is_scaling(run) && view.manager().is_none())?;
        return Some(chores::create_set(run, deployment, &run.record.proven_side().template));
    };
    // With only the target in use, the paused controller has no wrong set to fill.
    if run.view.is_target(set) && !run.record.is_abort() && !is_scaling(run) {
        return None;
    }
    let shortfall = size.saturating_sub(view.replicas());
    if shortfall == 0 {
        return run.thaw(set);
    }
    // Machines that were cut count against the ceiling until they are terminating, seen or not. The wait is short,
    // since a paused controller would fill the shortfall in any case, and from the wrong set.
    let is_cramped = memory.unsettled || run.room(false) + set.doomed() < shortfall;
    is_cramped.then(|| wait_briefly(run, memory)).flatten().or_else(|| run.raise(memory, set, shortfall))
}
