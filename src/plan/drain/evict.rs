//! Evicts the Pods that a round has chosen. It never forces one.

use serde_json::json;

use super::context::Context;
use super::round::{self, Choice};
use super::{fit, noting, surge};
use crate::model::objects::{Kind, Machine};
use crate::model::pods::Pod;
use crate::model::request::{Request, Verb};
use crate::plan::gates::node_template;
use crate::plan::marks;
use crate::plan::run::Memory;
use crate::plan::step::{Action, Eviction, Step};

pub fn next(context: &Context, memory: &mut Memory) -> Step {
    surge::read_deployments(context, memory).meanwhile(|| {
        let Choice { to_evict, to_surge, wait } = round::choose(context, memory);
        let chosen = [to_evict.as_slice(), &to_surge].concat();
        if chosen.is_empty() {
            return wait;
        }
        let rollout = context.rollout;
        let finished_by = node_template::finished_by(rollout.view, rollout.surroundings, rollout.now);
        mark_nodes(context, memory)
            .then(|| Step::wait_until(finished_by, "a new Node is not finished yet"))
            .then(|| fit::await_first_node(context, chosen.iter().map(|(_, pod)| *pod)))
            .then(|| noting::note_workloads(context, &chosen))
            .then(|| surge::take_out(context, memory, &to_surge))
            .then(|| evict(context, memory, &to_evict))
    })
}

/// The taint on the old Nodes is what sends a moved Pod to a new one, so it cannot be left to the background.
pub fn mark_nodes(context: &Context, memory: &mut Memory) -> Step {
    if memory.course.drains.nodes_are_marked {
        return Step::Done;
    }
    let requests: Vec<Request> = marks::during(context.rollout.view, context.nodes).take(marks::AT_ONCE).collect();
    memory.course.drains.nodes_are_marked = requests.is_empty();
    if requests.is_empty() {
        Step::Done
    } else {
        Step::Act(Action::Mark(requests), "the Pods that are moved should land on new Nodes")
    }
}

fn evict(context: &Context, memory: &mut Memory, chosen: &[(&Machine, &Pod)]) -> Step {
    let drains = &mut memory.course.drains;
    let mut evictions = Vec::new();
    for (machine, pod) in chosen {
        let workload = pod.replica_of();
        for budget in context.pods.budgets_of(pod) {
            drains.tried_budgets.insert(budget.name().to_owned(), (budget.meta.version, context.rollout.now));
        }
        drains.note_leaving(machine, pod, context.occupants(machine).to_move());
        let (pod_name, machine) = (pod.name().to_owned(), machine.name().to_owned());
        evictions.push(Eviction { pod: pod_name, machine, workload, request: request(pod) });
    }
    Step::Act(Action::Evict(evictions), "their workloads and budgets can spare these Pods")
}

/// The UID keeps the request from evicting a StatefulSet's next Pod, which has the same name.
pub fn request(pod: &Pod) -> Request {
    let (namespace, name) = pod.namespace_and_name();
    let eviction = json!({
        "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"namespace": namespace, "name": name},
        "deleteOptions": {"preconditions": {"uid": pod.meta.uid}},
    });
    Request::new(Kind::Pod, namespace, name, Verb::Create(eviction)).to("eviction")
}
