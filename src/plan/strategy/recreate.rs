//! `Recreate`: all the old machines go, and the new ones come when they have gone.

use super::interface::Strategy;
use super::{autoscaler, following};
use crate::model::pool::SetView;
use crate::plan::capacity::arithmetic::MayTake;
use crate::plan::capacity::resize;
use crate::plan::capacity::victims::{Cut, Order};
use crate::plan::conditions::{self, Holds};
use crate::plan::run::{Memory, Rollout};
use crate::plan::step::Step;

pub struct Recreate;

impl Strategy for Recreate {
    fn next(&self, rollout: &Rollout, memory: &mut Memory, target: SetView) -> Step {
        if let closed @ Step::Wait(_) = conditions::wait_for(Holds::EveryStep, rollout, memory) {
            return following::shrink(rollout, memory)
                .meanwhile(|| following::grow_source(rollout, memory, target).unwrap_or(Step::Done))
                .meanwhile(|| closed);
        }
        remove_old_machines(rollout, memory).then(|| bring_to_size(rollout, memory, target))
    }

    fn runs_both_classes(&self) -> bool {
        false
    }

    fn harm_of_pausing(&self, rollout: &Rollout) -> Option<&'static str> {
        let view = rollout.view;
        let is_between_classes = view.sets_in_use() != 1 && !view.old_sets().all(SetView::is_empty);
        is_between_classes.then_some("in mid-Recreate the controller would start the new machines too soon")
    }
}

fn remove_old_machines(rollout: &Rollout, memory: &mut Memory) -> Step {
    let view = rollout.view;
    if let Some(set) = view.old_sets().find(|old| old.set.replicas > 0) {
        let because = "Recreate removes all the old machines first";
        return resize::lower(
            rollout,
            memory,
            Cut { set, at_most: u32::MAX, may_take: MayTake::Any, order: Order::Keep, because },
        );
    }
    let is_gone = |old: SetView| if rollout.rules.counts_terminating { old.is_empty() } else { !old.is_live() };
    if !view.old_sets().all(is_gone) || memory.freshness.may_miss_machines() {
        return Step::wait("the old machines have yet to go");
    }
    Step::Done
}

fn bring_to_size(rollout: &Rollout, memory: &mut Memory, target: SetView) -> Step {
    let (replicas, desired) = (target.set.replicas, rollout.desired());
    // Growth is bounded here too: after a shrink, the target has terminating machines of its own.
    let lacking = desired.saturating_sub(replicas);
    let shrink = Cut {
        set: target,
        at_most: replicas.saturating_sub(desired),
        may_take: MayTake::Any,
        order: Order::Keep,
        because: "the pool has been scaled down",
    };
    Step::for_any(rollout.view.sets.iter(), |set| autoscaler::mark_named_machines(rollout, *set))
        .meanwhile(|| resize::grow(rollout, memory, target, lacking, "the old machines have gone"))
        .meanwhile(|| resize::lower(rollout, memory, shrink))
        .meanwhile(|| resize::raise(rollout, target, 0, "the annotations of the target's size are out of date"))
}
