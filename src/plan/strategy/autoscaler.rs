//! Removes the machines that the autoscaler has picked, as the controller would if it had the pool.

use std::rc::Rc;

use crate::model::objects::{Kind, Machine, keys};
use crate::model::pool::SetView;
use crate::plan::capacity::arithmetic::MayTake;
use crate::plan::capacity::victims::{Cut, Order};
use crate::plan::capacity::{priority, resize};
use crate::plan::run::{Memory, Rollout};
use crate::plan::step::Step;

/// The priority that has MCM delete a machine before any other.
const PICKED: i64 = 1;

fn named<'a>(rollout: &Rollout<'a>) -> impl Iterator<Item = &'a str> {
    rollout.view.deployment.into_iter().flat_map(|deployment| deployment.named_for_deletion())
}

/// Moves the set's machines that the autoscaler has named to the front of MCM's order.
pub fn mark_named_machines(rollout: &Rollout, set: SetView) -> Step {
    // A new order would change which machines a scale-down already written takes.
    if set.doomed() > 0 {
        return Step::Done;
    }
    let is_unmarked = |machine: &&Rc<Machine>| {
        machine.priority() > PICKED && !machine.is_leaving() && machine.meta.is_controlled_by(Kind::Set, &set.set.meta)
    };
    let unmarked = named(rollout).filter_map(|name| rollout.view.snapshot.machines.get(name)).filter(is_unmarked);
    let requests = unmarked.map(|machine| priority::set(machine, Some(&PICKED.to_string()), None)).collect();
    Step::write_all(requests, "the autoscaler has named these machines")
}

pub fn remove_picked_machines(rollout: &Rollout, memory: &mut Memory, set: SetView) -> Step {
    if set.doomed() > 0 {
        return Step::Done;
    }
    let names: Vec<&str> = named(rollout).collect();
    // Older autoscalers name nothing. They set the priority themselves and lower the replicas.
    let lowered = lowered_by(rollout, set) as usize;
    let is_picked = |(position, machine): &(usize, &Machine)| {
        names.contains(&machine.name()) || *position < lowered && machine.priority() == PICKED
    };
    let picked = set.survivors().enumerate().take_while(is_picked).count() as u32;
    let because = "the autoscaler has picked these machines";
    let cut = Cut { set, at_most: picked, may_take: MayTake::Any, order: Order::Keep, because };
    // The autoscaler may name a machine that the floor needs. That must not hold up the end of the rollout.
    resize::lower(rollout, memory, cut).unless_blocked()
}

/// How far the pool's size has fallen since the set was last scaled.
pub fn lowered_by(rollout: &Rollout, set: SetView) -> u32 {
    let size_then = set.set.meta.number::<u32>(keys::DESIRED_REPLICAS).filter(|_| set.set.replicas > 0);
    size_then.map_or(0, |size_then| size_then.saturating_sub(rollout.desired()))
}
