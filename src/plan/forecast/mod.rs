//! The forecast: what replacing a pool's old machines would cost the Pods on them. It decides nothing.

mod fit;
mod new_node;
mod risks;

pub use self::fit::{Refusal, has_room_now};
pub use self::new_node::NewNode;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use self::fit::Misfit;
use crate::model::forecast::Forecast;
use crate::model::objects::{Machine, Node, Template};
use crate::model::pods::{Pod, Pods, WorkloadId, WorkloadName};
use crate::model::pool::{PoolView, SetView, Snapshot};
use crate::model::stored::record::Record;
use crate::model::values::Time;
use crate::plan::pod_rules::{Occupants, may_be_surged};

/// The rollout to foresee.
pub struct Question<'a> {
    pub view: &'a PoolView<'a>,
    /// With none, it is the rollout that is under way, or else one that replaces every machine with another like it.
    pub record: Option<&'a Record>,
    /// The target's MachineClass, or null if that cannot be read.
    pub class: &'a Value,
    pub nodes: &'a Snapshot,
    pub pods: &'a Pods,

    pub now: Time,
}

/// A machine that the rollout replaces.
struct OldMachine<'a> {
    machine: &'a Machine,
    node: &'a Node,
}

/// A Pod that has to leave its machine.
#[derive(Clone, Copy)]
struct Move<'a> {
    pod: &'a Pod,
    from: &'a Machine,
}

impl<'a> Question<'a> {
    pub fn occupants(&self, machine: &Machine) -> Occupants<'a> {
        Occupants::of(machine, self.nodes, self.pods, self.now)
    }

    pub fn target(&self) -> &Template {
        self.record.map_or(self.view.template(), |record| &record.target.template)
    }

    fn drains(&self) -> bool {
        self.record.is_some_and(|record| record.options.drains())
    }

    fn replaces(&self, set: SetView, machine: &Machine) -> bool {
        match self.record {
            Some(record) => record.retires(&set.set.template, machine),
            None => !set.set.template.same_machines(self.target()) || !self.view.is_mid_rollout(),
        }
    }

    /// A Pod that is already terminating has its replacement.
    fn moves_from(&self, old: &OldMachine<'a>) -> impl Iterator<Item = Move<'a>> + use<'a> {
        let from = old.machine;
        self.occupants(from).to_move().filter(|pod| !pod.is_terminating()).map(move |pod| Move { pod, from })
    }
}

/// The Pods that `--surge-pods` could spare, if their Deployments allow it.
pub fn surge_candidates<'a>(question: &Question<'a>) -> impl Iterator<Item = &'a Pod> {
    let record = question.record.filter(|record| record.options.surges_pods());
    let old = record.into_iter().flat_map(|record| question.view.retired_by(record));
    let to_move = old.flat_map(|machine| question.occupants(machine).to_move());
    to_move.filter(|pod| may_be_surged(question.pods, pod, question.now))
}

/// `never_surged` are the Deployments that are known not to allow a surge.
pub fn forecast(question: &Question, never_surged: &BTreeSet<WorkloadId>) -> Forecast {
    let sets = || question.view.sets.iter().copied();
    let to_replace = sets().flat_map(|set| set.members.all().filter(move |machine| question.replaces(set, machine)));
    let with_node = |machine| Some(OldMachine { machine, node: question.nodes.node_of(machine)? });
    let old: Vec<OldMachine> = to_replace.filter_map(with_node).collect();
    let moves: Vec<Move> = old.iter().flat_map(|old| question.moves_from(old)).collect();

    let staying = sets().flat_map(|set| set.members.healthy().filter(move |machine| !question.replaces(set, machine)));
    let size = question
        .record
        .and_then(|record| record.bare.as_ref())
        .map_or(question.view.desired(), |bare| bare.target.size);
    let to_come = (size as usize).saturating_sub(staying.count());
    let new_node = NewNode::of(question);
    let misfits = fit::misfits(question, &old, &new_node, to_come);
    let is_homeless = |(_, misfit): &&(Move, Misfit)| matches!(misfit, Misfit::NoRoom(_));
    let homeless: BTreeSet<WorkloadId> =
        misfits.iter().filter(is_homeless).filter_map(|(moved, _)| moved.pod.replica_of()).collect();
    let is_spared =
        |pod: &&Pod| pod.replica_of().is_some_and(|id| !never_surged.contains(&id) && !homeless.contains(&id));
    let spared: BTreeSet<&WorkloadName> =
        surge_candidates(question).filter(is_spared).filter_map(|pod| pod.shape.workload.as_ref()).collect();

    Forecast {
        is_of_shrink: false,
        drain: question.drains(),
        machines_to_replace: old.len(),
        pods_to_move: moves.len(),
        capacity_from: new_node.capacity_from,
        risks: risks::all(question, &old, &moves, &misfits, &spared),
        spared: spared.iter().map(ToString::to_string).collect(),
    }
}

/// What it would cost to lose these machines for good, and the budgets that would lack Pods for want of room.
pub fn of_shrink<'a>(question: &'a Question, going: &[&'a Machine]) -> (Forecast, Vec<&'a str>) {
    let with_node = |&machine: &&'a Machine| Some(OldMachine { machine, node: question.nodes.node_of(machine)? });
    let old: Vec<OldMachine> = going.iter().filter_map(with_node).collect();
    let moves: Vec<Move> = old.iter().flat_map(|old| question.moves_from(old)).collect();
    let new_node = NewNode::of(question);
    let misfits = fit::misfits(question, &old, &new_node, 0);

    let mut homeless: BTreeMap<&str, (u32, u32)> = BTreeMap::new();
    for (moved, _) in
        misfits.iter().filter(|(moved, misfit)| moved.pod.is_ready() && matches!(misfit, Misfit::NoRoom(_)))
    {
        for budget in question.pods.budgets_of(moved.pod).filter(|budget| budget.slack > 0) {
            homeless.entry(budget.name()).or_insert((0, budget.slack)).0 += 1;
        }
    }
    let without_room = homeless.into_iter().filter(|(_, (pods, slack))| pods > slack).map(|(budget, _)| budget);

    let forecast = Forecast {
        is_of_shrink: true,
        drain: false,
        machines_to_replace: going.len(),
        pods_to_move: moves.len(),
        capacity_from: new_node.capacity_from,
        risks: risks::all(question, &old, &moves, &misfits, &BTreeSet::new()),
        spared: Vec::new(),
    };
    (forecast, without_room.collect())
}
