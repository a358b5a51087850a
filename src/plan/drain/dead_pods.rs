//! Gets dead Pods off the machines that a way back gives up.
//!
//! A budget that is already broken refuses to evict even the Pods that broke it. They serve nobody, so they need not wait
//! for their machine's turn, and one that its ReplicaSet makes again and that has no claim is deleted.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::json;

use super::context::Context;
use super::evict;
use crate::model::objects::{Kind, Machine};
use crate::model::pods::{DisruptionBudget, Pod, PodPhase, Pods};
use crate::model::pool::SetView;
use crate::model::request::{Request, Verb};
use crate::model::values::Time;
use crate::plan::run::Memory;
use crate::plan::step::{Action, Eviction, Step};

/// A Pod that has not been Ready for this long counts as dead.
const DEAD_AFTER: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(5);
const PODS_NAMED: usize = 5;

fn is_down(pod: &Pod) -> bool {
    pod.phase == PodPhase::Running && !pod.is_ready() && !pod.is_terminating()
}

fn may_be_deleted(pods: &Pods, pod: &Pod) -> bool {
    let is_of_replica_set =
        pod.shape.workload.as_ref().is_some_and(|workload| matches!(&*workload.kind, "Deployment" | "ReplicaSet"));
    is_of_replica_set && !pod.shape.has_volumes && !pods.budgets_of(pod).any(DisruptionBudget::says_never)
}

fn is_held_back(pods: &Pods, pod: &Pod) -> bool {
    pods.budgets_of(pod).any(|budget| budget.holds_back(pod))
}

/// On the way back, by when the Pods that were down as their drain began will have counted as dead and been tried.
pub fn dealt_with_by(context: &Context, pods: &[&Pod], drain_began: Time) -> Time {
    let has_down_pod = context.rollout.record.goes_back() && pods.iter().any(|pod| is_down(pod));
    if has_down_pod { drain_began + DEAD_AFTER + RETRY_AFTER } else { drain_began }
}

pub fn next(context: &Context, memory: &mut Memory) -> Step {
    let rollout = context.rollout;
    // Until the target has a machine, a new Pod could only land on another bad one.
    if !rollout.record.goes_back() || rollout.view.target.is_none_or(|target| target.serving() == 0) {
        return Step::Done;
    }
    let down: Vec<&Pod> =
        context.pods.starting().filter(|pod| is_down(pod) && may_be_deleted(context.pods, pod)).collect();
    if down.is_empty() {
        return Step::Done;
    }

    let given_up = rollout.view.old_sets().flat_map(SetView::survivors);
    let with_node =
        |machine| Some((context.nodes.node_of(machine).filter(|node| node.is_ready)?.meta.name.as_str(), machine));
    let machines: HashMap<&str, &Machine> = given_up.filter_map(with_node).collect();
    let (mut due_now, mut next_due) = (Vec::new(), None::<Time>);
    for pod in down {
        // A replacement that found no room on the target would only go from one bad Node to the next.
        let is_replacement = memory.course.began.is_some_and(|began| pod.meta.created > began);
        let Some(machine) = machines.get(&*pod.node).filter(|machine| machine.withdrawal.is_some() || !is_replacement)
        else {
            continue;
        };
        let last_try = memory.course.drains.tried_dead_pods.get(pod.name()).map(|tried| *tried + RETRY_AFTER);
        let due = (pod.readiness_changed + DEAD_AFTER).max(last_try.unwrap_or_default());
        if due <= rollout.now {
            due_now.push((*machine, pod));
        } else {
            next_due = Some(next_due.map_or(due, |earlier| earlier.min(due)));
        }
    }

    if due_now.is_empty() {
        return Step::wait_until(next_due, "a Pod that is down may yet recover");
    }
    evict::mark_nodes(context, memory).then(|| {
        let removals = due_now.iter().map(|(machine, pod)| removal(context, memory, machine, pod)).collect();
        Step::Act(Action::Evict(removals), "these Pods are dead, and on machines that are given up")
    })
}

/// A Pod is deleted only after its eviction has been refused.
fn removal(context: &Context, memory: &mut Memory, machine: &Machine, pod: &Pod) -> Eviction {
    let drains = &mut memory.course.drains;
    let was_refused = drains.refusals.contains_key(pod.name());
    if was_refused {
        drains.tried_dead_pods.insert(pod.name().to_owned(), context.rollout.now);
    }

    let request = if was_refused && is_held_back(context.pods, pod) {
        // The version keeps the request from landing on a Pod that has turned Ready since it was seen.
        let preconditions = json!({"uid": pod.meta.uid, "resourceVersion": pod.meta.version.to_string()});
        let (namespace, name) = pod.namespace_and_name();
        Request::new(Kind::Pod, namespace, name, Verb::Delete(json!({"preconditions": preconditions})))
    } else {
        evict::request(pod)
    };
    Eviction { pod: pod.name().to_owned(), machine: machine.name().to_owned(), workload: pod.replica_of(), request }
}

/// What a person can do about the dead Pods among these that a budget holds back and mcmctl will not delete.
pub fn way_on<'a>(pods: &Pods, on_node: impl Iterator<Item = &'a Pod>, now: Time) -> Option<String> {
    let is_stuck = |pod: &&Pod| {
        is_down(pod)
            && now.since(pod.readiness_changed) >= DEAD_AFTER
            && is_held_back(pods, pod)
            && !may_be_deleted(pods, pod)
    };
    let stuck: Vec<(&str, &str)> = on_node.filter(is_stuck).map(Pod::namespace_and_name).collect();
    let (namespace, _) = *stuck.first()?;
    let names: Vec<&str> =
        stuck.iter().filter(|(own, _)| *own == namespace).map(|(_, name)| *name).take(PODS_NAMED).collect();
    Some(format!(
        "if a Pod that is down may go, run `kubectl -n {namespace} delete pod {}`, or give its budget unhealthyPodEvictionPolicy: AlwaysAllow",
        names.join(" ")
    ))
}
