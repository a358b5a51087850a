//! `RollingUpdate`: new machines come as the ceiling allows, and old ones go as the floor allows.

use std::cmp::Reverse;

use super::interface::Strategy;
use super::{autoscaler, following};
use crate::model::objects::keys;
use crate::model::pool::SetView;
use crate::plan::capacity::arithmetic::{self, MayTake, Sharer};
use crate::plan::capacity::resize;
use crate::plan::capacity::victims::{Cut, Order};
use crate::plan::conditions::{self, Holds};
use crate::plan::drain;
use crate::plan::gardener::exposure;
use crate::plan::gates::{self, moved_pods};
use crate::plan::run::{Memory, Rollout};
use crate::plan::step::Step;

pub struct Rolling;

impl Strategy for Rolling {
    fn next(&self, rollout: &Rollout, memory: &mut Memory, target: SetView) -> Step {
        conditions::start_update_period(rollout, memory);
        follow_autoscaler(rollout, memory)
            .meanwhile(|| follow_shrink(rollout, memory, target))
            .meanwhile(|| drop_overtaken_replicas(rollout, memory))
            .meanwhile(|| exposure::steer_cut(rollout, memory))
            .meanwhile(|| match conditions::wait_for(Holds::EveryStep, rollout, memory) {
                Step::Done => grow(rollout, memory, target, u32::MAX),
                closed => only_follow_replicas(rollout, memory, target).meanwhile(|| closed),
            })
            .meanwhile(|| retire_old_machines(rollout, memory, target))
            .meanwhile(|| correct_annotations(rollout, memory))
    }

    fn runs_both_classes(&self) -> bool {
        true
    }

    fn harm_of_pausing(&self, rollout: &Rollout) -> Option<&'static str> {
        let (target, desired) = (rollout.view.target?, rollout.desired());
        let is_full = desired > 0 && target.set.replicas >= desired;
        if !is_full || rollout.old_replicas() == 0 || rollout.view.split.is_some() {
            return None;
        }
        let awaits_gate = rollout.rules.canary.is_some() || gates::proof(rollout).count(target) < desired;
        if awaits_gate && !rollout.record.is_abort() {
            return Some("the target is full, so the controller would remove the old machines before the gate");
        }
        rollout.rules.drain.map(|_| "the target is full, so the controller would remove the old machines undrained")
    }
}

fn follow_autoscaler(rollout: &Rollout, memory: &mut Memory) -> Step {
    Step::for_any(rollout.view.sets.iter(), |set| {
        autoscaler::mark_named_machines(rollout, *set)
            .then(|| autoscaler::remove_picked_machines(rollout, memory, *set))
    })
}

/// Brings the sets back under the ceiling, and the target to the pool's size, after `replicas` has been lowered.
fn follow_shrink<'a>(rollout: &Rollout<'a>, memory: &mut Memory, target: SetView<'a>) -> Step {
    let mut cuts = shares_of_excess(rollout);
    // Each reconcile fills the surge again, and MCM cuts the oldest of the booting machines, so none would get ready.
    let would_never_boot = memory.was_reconciled
        && target.serving() == 0
        && rollout.desired() > 0
        && rollout.view.replicas() <= rollout.rules.bounds.ceiling;
    if !would_never_boot {
        cuts.push((target, target.set.replicas.saturating_sub(rollout.desired())));
    }
    Step::for_any(cuts, |(set, at_most)| {
        let because = "the pool has been scaled down";
        resize::lower(rollout, memory, Cut { set, at_most, may_take: MayTake::Any, order: Order::MayChange, because })
    })
}

/// The machines of a class that was given up, and that do not serve, only stand in the way. So do any that do not serve
/// in a zone that can borrow no room for its first new machine.
fn drop_overtaken_replicas(rollout: &Rollout, memory: &mut Memory) -> Step {
    let has_no_room =
        rollout.view.target.is_some_and(|target| target.set.replicas == 0) && exposure::room(rollout) == 0;
    Step::for_any(rollout.view.old_sets().filter(|old| has_no_room || rollout.has_overtaken(*old)), |set| {
        let (may_take, because) = (MayTake::NotServing, "these machines do not serve, and stand in the way");
        let at_most = if rollout.rules.drain.is_some() { drain::with_nothing_to_drain(rollout, set) } else { u32::MAX };
        resize::lower(rollout, memory, Cut { set, at_most, may_take, order: Order::Keep, because })
    })
}

fn shares_of_excess<'a>(rollout: &Rollout<'a>) -> Vec<(SetView<'a>, u32)> {
    let (view, bounds) = (rollout.view, rollout.rules.bounds);
    let excess = view.replicas().saturating_sub(bounds.ceiling);
    let has_shrunk = view.sets.iter().any(|set| autoscaler::lowered_by(rollout, *set) > 0);
    // A canary is not rebuilt for the sake of proportion, and neither is the set that an abort returns to.
    // In a rollout that drains, the old machines go only through their drains.
    let is_shared = rollout.rules.canary.is_none()
        && !rollout.record.is_abort()
        && rollout.rules.drain.is_none()
        && rollout.closure.is_none();
    if excess == 0 || !has_shrunk || !is_shared {
        return Vec::new();
    }
    let mut sets: Vec<SetView> = view.sets.iter().copied().filter(|set| set.set.replicas > 0).collect();
    sets.sort_by_key(|set| Reverse(set.set.replicas));
    let sharer = |set: &SetView| Sharer {
        replicas: set.set.replicas,
        ceiling_then: set.set.meta.number(keys::MAX_REPLICAS).filter(|ceiling| *ceiling > 0),
    };
    let cuts = arithmetic::proportional_cuts(bounds, excess, sets.iter().map(sharer));
    sets.into_iter().zip(cuts).collect()
}

fn only_follow_replicas(rollout: &Rollout, memory: &mut Memory, target: SetView) -> Step {
    following::shrink(rollout, memory).meanwhile(|| {
        following::grow_source(rollout, memory, target)
            .unwrap_or_else(|| grow(rollout, memory, target, following::shortfall(rollout)))
    })
}

fn grow(rollout: &Rollout, memory: &Memory, target: SetView, at_most: u32) -> Step {
    let (replicas, desired) = (target.set.replicas, rollout.desired());
    let Some(canary) = rollout.rules.canary else {
        let because = "the target lacks machines, and the ceiling has room";
        return resize::grow(rollout, memory, target, desired.saturating_sub(replicas).min(at_most), because);
    };
    let because = "the canary lacks machines, and the ceiling has room";
    resize::grow(rollout, memory, target, canary.saturating_sub(replicas).min(at_most), because).meanwhile(|| {
        // A pool of 6 with a canary of 1 is scaled to 10. The source, at 6, then lacks 10 - 6 - 1 = 3.
        let lacking = desired.saturating_sub(rollout.old_replicas()).saturating_sub(canary.max(replicas));
        let because = "growth goes to the source until the canary has passed";
        rollout
            .source()
            .map_or(Step::Done, |source| resize::grow(rollout, memory, source, lacking.min(at_most), because))
    })
}

fn retire_old_machines(rollout: &Rollout, memory: &mut Memory, target: SetView) -> Step {
    if rollout.old_replicas() == 0 {
        return Step::Done;
    }
    let turn = conditions::wait_for(Holds::EveryStep, rollout, memory)
        .then(|| conditions::wait_for(Holds::EveryMachine, rollout, memory));
    let at_most = old_replicas_that_may_go(rollout, target);
    match rollout.rules.drain {
        Some(rules) => drain::next(rollout, memory, rules, at_most, turn),
        None => turn.then(|| leave_old_machines_to_mcm(rollout, memory, target, at_most)),
    }
}

/// Scales the old sets down: the machines that do not serve first, and the source last. MCM drains them.
fn leave_old_machines_to_mcm(rollout: &Rollout, memory: &mut Memory, target: SetView, at_most: u32) -> Step {
    if at_most == 0 {
        return Step::wait("no old machine may go until a new one is proven");
    }
    let mut sets: Vec<SetView> = rollout.view.old_sets().filter(|old| old.set.replicas > 0).collect();
    sets.sort_by_key(|old| rollout.is_source(*old));
    let ill_machines = if matches!(sets.as_slice(), [only] if ill_machines_go_first(*only)) {
        // One write then does for both kinds.
        Step::Done
    } else {
        Step::for_any(sets.iter(), |&set| {
            let because = "old machines that do not serve go first";
            resize::lower(
                rollout,
                memory,
                Cut { set, at_most, may_take: MayTake::NotServing, order: Order::MayChange, because },
            )
        })
    };
    // A frozen target could not make up for a serving machine.
    let is_stuck = target.set.is_frozen() && !resize::can_thaw(rollout, target) && target.living() < rollout.desired();
    let is_held = !conditions::wait_for(Holds::ServingMachines, rollout, memory).is_done();
    let may_take = if is_stuck || is_held { MayTake::NotServing } else { MayTake::Any };
    ill_machines.meanwhile(|| {
        Step::for_any(sets.iter(), |&set| {
            let because = "the proven machines make up the floor without these old ones";
            resize::lower(rollout, memory, Cut { set, at_most, may_take, order: Order::Keep, because })
        })
    })
}

/// How many old replicas the rollout wants gone. Whether a serving machine may be among them is up to the floor.
fn old_replicas_that_may_go(rollout: &Rollout, target: SetView) -> u32 {
    let (bounds, old_replicas) = (rollout.rules.bounds, rollout.old_replicas());
    if rollout.record.is_abort() {
        return old_replicas;
    }
    // Going forwards, ill machines may yet recover, so they too go only as the target makes up for them.
    let made_up = gates::proof(rollout).count(target) + rollout.view.count_ill_bystanders();
    let replaced = arithmetic::replaced(bounds, old_replicas, made_up);
    let Some(canary) = rollout.rules.canary else { return replaced };
    // Until the canary has passed, old machines go only to make room for it, or to give it their Pods.
    let in_the_way = arithmetic::in_the_way(bounds, old_replicas, canary.max(target.set.replicas));
    let for_their_pods = rollout.rules.drain.map_or(0, |_| moved_pods::drains_for_canary(rollout, canary));
    replaced.min(in_the_way.max(for_their_pods))
}

/// Whether MCM would delete all of the set's machines that do not serve before any that does.
fn ill_machines_go_first(set: SetView) -> bool {
    let ill_at_the_front = set.survivors().take_while(|machine| !machine.is_healthy()).count() as u32;
    ill_at_the_front + set.serving() >= set.living() - set.doomed()
}

fn correct_annotations(rollout: &Rollout, memory: &Memory) -> Step {
    let is_stale = |set: &&SetView| {
        let noted = set.set.meta.number::<u32>(keys::DESIRED_REPLICAS);
        set.set.replicas > 0 && noted.is_some_and(|noted| noted != rollout.desired())
    };
    match rollout.view.sets.iter().find(is_stale) {
        Some(set) if !memory.freshness.may_miss_machines() => {
            resize::raise(rollout, *set, 0, "a stale desired-replicas would make the controller rescale the sets later")
        }
        _ => Step::Done,
    }
}
