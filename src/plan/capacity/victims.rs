//! Chooses the machines that go next.
//!
//! mcmctl never deletes a Machine. It lowers a set's replicas, and MCM picks the victims by its own order. So a choice
//! is either a number of machines from the front of that order, or the machines that have to be moved to the front.

use super::arithmetic::{Allowance, MayTake, Serving};
use crate::model::objects::Machine;
use crate::model::pool::SetView;
use crate::plan::gates;
use crate::plan::run::{Memory, Rollout};

/// Whether a cut may change the order in which MCM deletes a set's machines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Keep,
    MayChange,
}

/// A wish to make a set smaller. The floor decides how much of it is granted.
#[derive(Clone, Copy)]
pub struct Cut<'a> {
    pub set: SetView<'a>,
    pub at_most: u32,
    pub may_take: MayTake,
    pub order: Order,
    pub because: &'static str,
}

pub enum Choice<'a> {
    /// The set may lose this many replicas that have no machine yet, and this many machines in MCM's order.
    InOrder {
        missing: u32,
        machines: u32,
    },
    /// These may go, but MCM would first delete a machine that has to stay.
    OutOfOrder(Vec<&'a Machine>),
    Nobody,
}

pub fn choose<'a>(rollout: &Rollout, memory: &Memory, cut: Cut<'a>) -> Choice<'a> {
    let set = cut.set;
    let whole_allowance = allowance(rollout, memory, cut.may_take);

    let missing = set.set.replicas.saturating_sub(set.living()).min(cut.at_most);
    let mut allowance = whole_allowance;
    let next_in_order = set.survivors().take((cut.at_most - missing) as usize);
    let machines = next_in_order.take_while(|machine| allowance.spend(cost(rollout, set, machine))).count() as u32;
    if missing + machines > 0 {
        return Choice::InOrder { missing, machines };
    }

    // The controller may be deleting a doomed machine right now, and a new order would then make it look safe.
    let are_all_proven = gates::proof(rollout).count(set) >= set.set.replicas;
    if cut.order == Order::Keep || set.doomed() > 0 || are_all_proven {
        return Choice::Nobody;
    }
    let not_serving = set.survivors().filter(|machine| !set.serves(machine));
    let unproven = set.survivors().filter(|machine| cost(rollout, set, machine) == Serving { all: 1, proven: 0 });
    let mut allowance = whole_allowance;
    let affordable = not_serving.chain(unproven).take_while(|machine| allowance.spend(cost(rollout, set, machine)));
    let going: Vec<&Machine> = affordable.take(cut.at_most as usize).collect();
    if going.is_empty() { Choice::Nobody } else { Choice::OutOfOrder(going) }
}

/// The machines that a `replace` or a drain takes next: the first of the candidates that the floor can do without.
///
/// It spends the same allowance as [`choose`]. It is not bound to MCM's order, which is then set to suit.
pub fn choose_among<'a>(
    rollout: &Rollout,
    memory: &Memory,
    candidates: Vec<(SetView<'a>, &'a Machine)>,
    at_most: usize,
    may_take: MayTake,
) -> Vec<&'a Machine> {
    let mut allowance = allowance(rollout, memory, may_take);
    let affordable = candidates.into_iter().take_while(|(set, machine)| allowance.spend(cost(rollout, *set, machine)));
    affordable.take(at_most).map(|(_, machine)| machine).collect()
}

/// Whether the floor can do without one more proven machine.
pub fn may_take_one(rollout: &Rollout, memory: &Memory, may_take: MayTake) -> bool {
    allowance(rollout, memory, may_take).spend(Serving { all: 1, proven: 1 })
}

/// Whether a cut could take all of the set's machines.
pub fn can_empty(rollout: &Rollout, memory: &Memory, set: SetView, may_take: MayTake) -> bool {
    let mut allowance = allowance(rollout, memory, may_take);
    set.survivors().all(|machine| allowance.spend(cost(rollout, set, machine)))
}

/// The machines of the whole pool, less those that a scale-down already written will take.
pub fn serving(rollout: &Rollout) -> Serving {
    let (sets, proof) = (&rollout.view.sets, gates::proof(rollout));
    Serving { all: sets.iter().map(|set| set.serving()).sum(), proven: sets.iter().map(|set| proof.count(*set)).sum() }
}

fn allowance(rollout: &Rollout, memory: &Memory, may_take: MayTake) -> Allowance {
    // A view that may be missing deletions cannot show that any serving machine is spare.
    let known_to_serve = if memory.freshness.may_miss_machines() { Serving::default() } else { serving(rollout) };
    Allowance::new(rollout.rules.bounds, known_to_serve, may_take)
}

fn cost(rollout: &Rollout, set: SetView, machine: &Machine) -> Serving {
    Serving { all: set.serves(machine).into(), proven: gates::proof(rollout).holds_for(set, machine).into() }
}
