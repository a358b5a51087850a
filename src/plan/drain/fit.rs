//! A Pod that serves moves only if some Node may take it: one that is there, or an empty one of the target class.

use super::context::Context;
use crate::model::event::Event;
use crate::model::objects::Machine;
use crate::model::pods::{Pod, WorkloadName};
use crate::model::problem::list_some;
use crate::plan::forecast::{self, Refusal};
use crate::plan::gates::moved_pods;
use crate::plan::gates::node_template::NODE_FINISHES_WITHIN;
use crate::plan::run::{Blocked, BlockedBy, Memory, Rollout};
use crate::plan::step::{Action, Step, Wait};

/// Why the Pod would surely find no Node.
pub fn why_homeless(context: &Context, pod: &Pod) -> Option<String> {
    // Another scheduler has rules of its own.
    let refusal = context.new_node().refusal(pod).filter(|_| pod.is_ready() && !pod.shape.needs.has_own_scheduler())?;
    let subject = pod.shape.workload.as_ref().map_or_else(|| "it".to_owned(), WorkloadName::to_string);
    let words = format!("no Node would take {} of {subject}: {}", pod.name(), refusal.in_words());
    (!forecast::has_room_now(&context.question(), pod)).then_some(words)
}

/// The same for the first such Pod of a machine.
pub fn why_stuck(context: &Context, machine: &Machine) -> Option<String> {
    context
        .occupants(machine)
        .to_move()
        .filter(|pod| pod.replica_of().is_some())
        .find_map(|pod| why_homeless(context, pod))
}

/// Whether it speaks against the class that a new Node would not take a Pod.
pub fn expects_new_nodes_to_take_pods(context: &Context) -> bool {
    let record = context.rollout.record;
    !record.is_abort() && !record.options.of_gate::<moved_pods::Flags>().allow_idle_canary
}

/// A Pod that is judged before the first new Node is finished would be turned away, and a good class would fail.
pub fn await_first_node<'a>(context: &Context, mut pods: impl Iterator<Item = &'a Pod>) -> Step {
    let Rollout { view, record, now, .. } = *context.rollout;
    let first = view.target.and_then(|target| target.members.healthy().find(|machine| !record.is_bystander(machine)));
    let finished_by = first.map(|machine| machine.healthy_since + NODE_FINISHES_WITHIN);
    let Some(finished_by) = finished_by.filter(|time| *time > now && expects_new_nodes_to_take_pods(context)) else {
        return Step::Done;
    };
    let refused = pods.find_map(|pod| Some((pod, context.new_node().refusal(pod).filter(Refusal::may_pass)?)));
    refused.map_or(Step::Done, |(pod, refusal)| {
        let awaited = format!("the first new Node to take {} ({})", pod.name(), refusal.in_words());
        Step::Wait(Wait::by_choice(&awaited, finished_by))
    })
}

/// Leaves out of the rollout each of these machines that has a Pod with nowhere to go.
pub fn set_aside(context: &Context, memory: &mut Memory, machines: &[&Machine]) -> Step {
    let with_reason = |machine: &&'_ Machine| Some((machine.name().to_owned(), why_stuck(context, machine)?));
    let stuck: Vec<(String, String)> = machines.iter().filter_map(with_reason).collect();
    let Some((_, first_reason)) = stuck.first() else { return Step::Done };
    let message = format!("not draining {}: {first_reason}", list_some(stuck.iter().map(|(name, _)| name), 3));
    await_first_node(context, machines.iter().flat_map(|machine| context.occupants(machine).to_move())).then(|| {
        let as_blocked = |(name, reason)| (name, Blocked { reason, by: BlockedBy::Misfit });
        memory.course.drains.blocked.extend(stuck.into_iter().map(as_blocked));
        Step::Act(Action::Report(Event::Warning { message }), "a Pod of these machines would find no Node")
    })
}
