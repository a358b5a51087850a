//! The scaling step: the next change of size that the ceiling, the floor and the gates allow.

use std::cmp::Reverse;
use std::time::Duration;

use super::capacity::{Victims, all_observed};
use super::memory::{Memory, Timer};
use super::priority::set_priority;
use super::{Next, Run};
use crate::model::objects::keys;
use crate::model::objects::machine::Machine;
use crate::model::pool::view::SetView;
use crate::model::stored::record::Cleanup;

/// How long an abort waits for the abandoned machines to go. A bare set is deleted afterwards, so it gets longer.
const DRAIN_GRACE: Duration = Duration::from_secs(5);
const BARE_DRAIN_GRACE: Duration = Duration::from_secs(15);

pub fn next(run: &Run, memory: &mut Memory, target: SetView) -> Option<Next> {
    if let Some(next) = run.thaw(target) {
        return Some(next);
    }
    if run.rules.recreate {
        return recreate(run, memory, target);
    }
    note_step(run, memory);
    (follow_autoscaler(run, memory))
        .or_else(|| follow_shrink(run, memory, target))
        .or_else(|| grow(run, memory, target))
        .or_else(|| retire(run, memory, target))
        .or_else(|| correct_annotations(run, memory))
}

fn recreate(run: &Run, memory: &mut Memory, target: SetView) -> Option<Next> {
    if let Some(old) = run.view.old_sets().find(|old| old.set.replicas > 0) {
        return run.shrink(memory, old, u32::MAX, Victims::Any);
    }
    let gone = run.view.old_sets().all(|old| if run.rules.count_leaving { old.is_empty() } else { !old.is_live() });
    if !gone || memory.unsettled {
        return None;
    }
    // Growth is bounded here too: after a shrink, the target has terminating machines of its own.
    let excess = target.set.replicas.saturating_sub(run.rules.bounds.desired);
    (follow_autoscaler(run, memory)).or_else(|| grow(run, memory, target)).or_else(|| {
        if excess > 0 { run.shrink(memory, target, excess, Victims::Any) } else { run.raise(memory, target, 0) }
    })
}

fn old_replicas(run: &Run) -> u32 {
    run.view.old_sets().fold(0, |sum, old| sum.saturating_add(old.set.replicas))
}

/// Starts `--update-period` when the old sets have shrunk.
fn note_step(run: &Run, memory: &mut Memory) {
    let Some(period) = run.record.options.update_period else { return };
    let replicas = old_replicas(run);
    if memory.course.old_replicas.replace(replicas).is_some_and(|before| replicas < before) && replicas > 0 {
        memory.course.timers.insert(Timer::Period, run.now + period);
    }
}

/// Removes the machines that the autoscaler has picked, whichever set they are in.
fn follow_autoscaler(run: &Run, memory: &mut Memory) -> Option<Next> {
    let named: Vec<&str> = run.view.deployment.iter().flat_map(|live| live.named_for_deletion()).collect();
    let is_named = |machine: &Machine| named.contains(&machine.name());
    for &set in run.view.sets.iter().filter(|set| set.doomed() == 0) {
        let unmarked = named.iter().filter_map(|name| run.view.snapshot.machines.get(*name)).filter(|machine| {
            machine.priority() > 1
                && !machine.is_leaving()
                && machine.meta.is_controlled_by(set.set.kind, &set.set.meta)
        });
        let requests: Vec<_> = unmarked.map(|machine| set_priority(machine, Some("1"), None)).collect();
        if !requests.is_empty() {
            return Some(Next::WriteAll(requests));
        }
        // Older autoscalers name nothing: they set the priority themselves and lower the replicas.
        let lowered = lowered_by(run, set) as usize;
        let picked = (set.survivors().enumerate())
            .take_while(|(index, machine)| is_named(machine) || *index < lowered && machine.priority() == 1)
            .count();
        if picked > 0
            && !run.rules.recreate
            && let Some(next) = run.shrink(memory, set, picked as u32, Victims::Any)
        {
            return Some(next);
        }
    }
    None
}

/// How far the pool's size has fallen since the set was last scaled.
fn lowered_by(run: &Run, set: SetView) -> u32 {
    let before = set.set.meta.number::<u32>(keys::DESIRED_REPLICAS).filter(|_| set.set.replicas > 0);
    before.map_or(0, |before| before.saturating_sub(run.rules.bounds.desired))
}

/// Shares a shrink among the sets in proportion, as far as the floor allows.
fn follow_shrink(run: &Run, memory: &mut Memory, target: SetView) -> Option<Next> {
    let bounds = run.rules.bounds;
    let mut cuts = vec![(target, target.set.replicas.saturating_sub(bounds.desired))];
    let excess = run.view.replicas().saturating_sub(bounds.ceiling);
    // A canary is not rebuilt for the sake of proportion, and neither is the set that an abort returns to.
    let shared = run.rules.canary.is_none() && !run.record.is_abort();
    if shared && excess > 0 && run.view.sets.iter().any(|set| lowered_by(run, *set) > 0) {
        cuts.splice(0..0, proportional_cuts(run, excess));
    }
    cuts.into_iter().find_map(|(set, cut)| run.shed(memory, set, cut, Victims::Any))
}

fn proportional_cuts<'a>(run: &Run<'a>, excess: u32) -> Vec<(SetView<'a>, u32)> {
    let mut sets: Vec<SetView> = run.view.sets.iter().copied().filter(|set| set.set.replicas > 0).collect();
    sets.sort_by_key(|set| Reverse(set.set.replicas));
    let ceiling = u64::from(run.rules.bounds.ceiling);
    let mut left = excess;
    let mut cuts: Vec<(SetView, u32)> = (sets.into_iter())
        .map(|set| {
            let size = u64::from(set.set.replicas);
            let before = set.set.meta.number::<u32>(keys::MAX_REPLICAS).filter(|before| *before > 0);
            let before = before.map_or(ceiling + u64::from(excess), u64::from);
            let share = (2 * u128::from(size * ceiling) + u128::from(before)) / (2 * u128::from(before));
            let cut = (u128::from(size).saturating_sub(share) as u32).min(left);
            left -= cut;
            (set, cut)
        })
        .collect();
    if let Some((_, largest)) = cuts.first_mut() {
        *largest += left;
    }
    cuts
}

fn grow(run: &Run, memory: &mut Memory, target: SetView) -> Option<Next> {
    let room = if memory.unsettled { 0 } else { run.room(run.rules.count_leaving) };
    let desired = run.rules.bounds.desired;
    let size = run.rules.canary.unwrap_or(desired);
    let mut raise = |set: SetView, by: u32| {
        // The controller may have deleted a doomed machine already; raising the set would count it as saved.
        let by = if set.doomed() > 0 { 0 } else { by.min(room) };
        if by == 0 { None } else { run.raise(memory, set, by) }
    };
    raise(target, size.saturating_sub(target.set.replicas)).or_else(|| {
        // Until the canary has passed, growth goes to the source.
        let shortfall = desired.saturating_sub(old_replicas(run)).saturating_sub(size.max(target.set.replicas));
        raise(source(run).filter(|_| run.rules.canary.is_some())?, shortfall)
    })
}

/// The old set that the rollout came from, or else the newest that is in use.
pub fn source<'a>(run: &Run<'a>) -> Option<SetView<'a>> {
    let usable = run.view.old_sets().filter(|old| old.set.meta.deleted.is_none());
    let is_source =
        |old: &SetView| run.view.bare().is_some() || old.set.template.same_machines(&run.record.source.template);
    usable.clone().find(is_source).or_else(|| usable.rev().find(|old| old.is_live()))
}

/// Scales the old sets down: unavailable machines first, then the oldest set.
fn retire(run: &Run, memory: &mut Memory, target: SetView) -> Option<Next> {
    let bounds = run.rules.bounds;
    let old = old_replicas(run);
    // Going forwards, ill machines may yet recover, so they go only as the target makes up for them.
    let mut most = match run.record.is_abort() {
        true => old,
        false => old.saturating_add(run.proven(target)).saturating_sub(bounds.floor).min(old),
    };
    if let Some(canary) = run.rules.canary {
        most = most.min(old.saturating_add(canary.max(target.set.replicas)).saturating_sub(bounds.ceiling));
    }
    if most == 0 || memory.running(Timer::Period, run.now).is_some() {
        return None;
    }
    let stuck = target.set.is_frozen() && !run.can_thaw(target) && target.living() < bounds.desired;
    let victims = if stuck { Victims::NotServing } else { Victims::Any };
    let mut sets = run.view.old_sets().filter(|old| old.set.replicas > 0);
    // With one old set whose ill machines go first anyway, one write does for both kinds.
    let ill_first = |set: SetView| {
        let ill = set.survivors().take_while(|machine| !machine.is_healthy()).count() as u32;
        ill + set.serving() >= set.living() - set.doomed()
    };
    let single = sets.clone().count() == 1 && sets.clone().all(ill_first);
    let unavailable = sets.clone().filter(|_| !single).find_map(|set| run.shed(memory, set, most, Victims::NotServing));
    unavailable.or_else(|| sets.find_map(|set| run.shrink(memory, set, most, victims)))
}

/// A stale `desired-replicas` would make the controller rescale the sets when it has the pool again.
fn correct_annotations(run: &Run, memory: &mut Memory) -> Option<Next> {
    let is_stale = |set: &&SetView| {
        let noted = set.set.meta.number::<u32>(keys::DESIRED_REPLICAS);
        set.set.replicas > 0 && noted.is_some_and(|noted| noted != run.rules.bounds.desired)
    };
    let set = *run.view.sets.iter().find(is_stale).filter(|_| !memory.unsettled)?;
    run.raise(memory, set, 0)
}

pub fn is_done(run: &Run, memory: &mut Memory, target: SetView) -> bool {
    let desired = run.rules.bounds.desired;
    // At the end of the way back no machine is left that `--min-ready` could protect.
    let ready = if run.trusted_until.is_some() { target.serving() } else { run.proven(target) };
    let full = target.set.replicas == desired && target.living() == desired && ready == desired;
    let gated = run.rules.canary.is_some() || memory.course.checking;
    if !full || gated || memory.unsettled || run.view.old_sets().any(SetView::is_live) || !all_observed(run.view) {
        return false;
    }
    if run.view.old_sets().all(SetView::is_empty) {
        return true;
    }
    // A stuck drain does not hold up an abort, unless the draining set's name is needed.
    let grace = if run.view.bare().is_some() { BARE_DRAIN_GRACE } else { DRAIN_GRACE };
    run.record.is_abort()
        && run.record.options.cleanup != Some(Cleanup::Rename)
        && memory.wait(Timer::Drain, grace, run.now).is_none()
}
