//! Takes machines out of service and puts them back. It lifts only the cordons that mcmctl has set, never a person's.

use serde_json::json;

use crate::model::event::{DrainStage, Event};
use crate::model::objects::{Kind, Machine, Node, Withdrawal, keys};
use crate::model::pool::{PoolView, SetView};
use crate::model::problem::list_some;
use crate::model::request::Request;
use crate::plan::marks;
use crate::plan::run::{Rollout, Surroundings};
use crate::plan::step::{Action, Step};

const NAMES_SHOWN: usize = 3;

pub fn event(stage: DrainStage, machines: &[&Machine], message: impl FnOnce(String) -> String) -> Event {
    let names = || machines.iter().map(|machine| machine.name());
    let message = message(list_some(names(), NAMES_SHOWN));
    Event::Drain { stage, machines: names().map(str::to_owned).collect(), pods: Vec::new(), message }
}

/// The patch lands only on the Machine as it was seen, since whether it serves decided that it may be withdrawn.
pub fn note_withdrawal(machine: &Machine, withdrawal: Option<Withdrawal>) -> Request {
    let patch =
        json!({"metadata": {"annotations": {keys::DRAIN: withdrawal.map(|withdrawal| withdrawal.to_string())}}});
    Request::merge_if_unchanged(Kind::Machine, &machine.meta, patch)
}

pub fn cordon_withdrawn(rollout: &Rollout) -> Step {
    let nodes = rollout.view.withdrawn().filter_map(|(_, machine)| rollout.surroundings.node_of(machine));
    let cordon = |node: &Node| marks::cordon(node, rollout.view.id);
    let requests = nodes.filter(|node| !node.cordoned).map(cordon).collect();
    Step::write_all(requests, "no Pod may be scheduled on a machine that is being drained")
}

/// Puts back every withdrawn machine of the sets for which `applies` is true.
pub fn put_back_all(view: &PoolView, surroundings: Surroundings, applies: impl Fn(SetView) -> bool, why: &str) -> Step {
    let withdrawn = view.withdrawn().chain(undrained_strays(view, surroundings));
    let machines: Vec<&Machine> = withdrawn.filter(|(set, _)| applies(*set)).map(|(_, machine)| machine).collect();
    put_back(surroundings, &machines, why)
}

/// A machine that a `replace` was draining when it was overtaken may still have Pods, and nothing is left to move them.
pub fn put_back_strays(view: &PoolView, surroundings: Surroundings) -> Step {
    let machines: Vec<&Machine> =
        undrained_strays(view, surroundings).into_iter().map(|(_, machine)| machine).collect();
    put_back(surroundings, &machines, "its replacement has been given up")
}

/// Only a machine that is empty counts as drained. That one goes, since its Pods are on its replacement.
fn undrained_strays<'a>(view: &PoolView<'a>, surroundings: Surroundings) -> Vec<(SetView<'a>, &'a Machine)> {
    let has_pods = |machine: &Machine| {
        surroundings
            .pods
            .last_seen()
            .zip(machine.node())
            .is_some_and(|(pods, node)| pods.to_move(node).next().is_some())
    };
    let is_undrained = |(_, machine): &(SetView, &Machine)| match machine.withdrawal {
        Some(Withdrawal::Draining) => true,
        Some(Withdrawal::Drained(_)) => has_pods(machine),
        None => false,
    };
    view.strays().filter(is_undrained).collect()
}

/// Without sight of the Nodes their cordons cannot be lifted, so the machines stay withdrawn and the step is done.
pub fn put_back(surroundings: Surroundings, machines: &[&Machine], why: &str) -> Step {
    let Some(seen) = surroundings.nodes.last_seen().filter(|_| !machines.is_empty()) else { return Step::Done };

    let nodes = machines.iter().filter_map(|machine| seen.node_of(machine));
    let requests = nodes.filter(|node| node.has_our_cordon).map(marks::uncordon).collect();
    Step::write_all(requests, "the machines are put back, and this cordon is ours").then(|| {
        let event = event(DrainStage::PutBack, machines, |names| format!("put {names} back: {why}"));
        let requests = machines.iter().map(|machine| note_withdrawal(machine, None)).collect();
        Step::Act(Action::WriteAll(requests, Some(event)), "the machines are uncordoned, and serve again")
    })
}
