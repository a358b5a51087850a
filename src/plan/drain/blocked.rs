//! Puts back a machine whose drain does not move, so that the others can go on.

use super::context::Context;
use super::{cordon, dead_pods, fit};
use crate::model::objects::Machine;
use crate::model::pods::{Pod, WorkloadName};
use crate::model::pool::SetView;
use crate::model::problem::{Problem, list_some};
use crate::model::stored::record::StopCause;
use crate::model::values::Time;
use crate::plan::pod_rules::{Effect, Obstacle, gravest_obstacle};
use crate::plan::run::{Blocked, BlockedBy, Memory};
use crate::plan::step::{Step, Wait};

/// A Pod that tolerates the cordon may land on its Node again by chance. So many do not.
const MOST_LATECOMERS: usize = 3;

pub fn next(context: &Context, memory: &mut Memory) -> Step {
    Step::for_any(&context.withdrawn, |(_, machine)| {
        // While Pods keep coming back, one of them is always in its grace period.
        give_up_on_returning_pods(context, memory, machine).then(|| match context.owed_time(machine) {
            Some((awaited, until)) => Step::Wait(Wait::by_choice(&awaited, until)),
            None if context.is_emptied(memory, machine) => Step::Done,
            None => make_way(context, machine).then(|| give_up_in_the_end(context, memory, machine)),
        })
    })
}

fn give_up_on_returning_pods(context: &Context, memory: &mut Memory, machine: &Machine) -> Step {
    let drain = &memory.course.drains.drains[machine.name()];
    let latecomer = context.pods_left(memory, machine).into_iter().find(|pod| drain.is_latecomer(pod));
    let Some(pod) = latecomer.filter(|_| drain.latecomers.len() >= MOST_LATECOMERS) else { return Step::Done };
    let subject = pod.shape.workload.as_ref().map_or_else(|| pod.name().to_owned(), WorkloadName::to_string);
    let reason = format!("{subject} tolerates the cordon, and its Pods keep coming back to this Node");
    put_back(context, memory, machine, Blocked { reason, by: BlockedBy::Other })
}

/// A Pod that is stuck Terminating holds up only its own machine, which comes last and is then given its time.
fn make_way(context: &Context, machine: &Machine) -> Step {
    let occupants = context.occupants(machine);
    let is_only_stuck = occupants.to_move().all(Pod::is_terminating) && occupants.effect() == Some(Effect::Stuck);
    let is_easier =
        |other: &Machine| other.withdrawal.is_none() && context.occupants(other).effect() < Some(Effect::Stuck);
    let has_easier_one = || context.rollout.view.old_sets().flat_map(SetView::survivors).any(is_easier);
    match occupants.obstacle_in_words().filter(|_| is_only_stuck && machine.is_healthy() && has_easier_one()) {
        Some(reason) => {
            cordon::put_back(context.rollout.surroundings, &[machine], &format!("{reason}; the others go first"))
        }
        None => Step::Done,
    }
}

fn give_up_in_the_end(context: &Context, memory: &mut Memory, machine: &Machine) -> Step {
    let now = context.rollout.now;
    let Some(gives_up) = time_to_give_up(context, memory, machine) else { return Step::Done };
    let blocked = why_blocked(context, memory, machine);
    if gives_up > now {
        let awaited = format!("the drain of {} ({})", machine.name(), blocked.reason);
        return Step::Wait(Wait::by_choice(&awaited, gives_up));
    }
    let way_on = dead_pods::way_on(context.pods, context.occupants(machine).to_move(), now);
    let Some(way_on) = way_on.filter(|_| context.rollout.record.goes_back()) else {
        return put_back(context, memory, machine, blocked);
    };
    let problem = Problem::new(format!("{} could not be drained: {}", machine.name(), blocked.reason));
    memory.course.drains.with_dead_pods.insert(machine.name().to_owned());
    memory.stop_unjudged(StopCause::DrainBlocked, problem.hint(way_on));
    Step::wait("a dead Pod blocks the way back")
}

fn put_back(context: &Context, memory: &mut Memory, machine: &Machine, blocked: Blocked) -> Step {
    let step = cordon::put_back(context.rollout.surroundings, &[machine], &blocked.reason);
    memory.course.drains.blocked.insert(machine.name().to_owned(), blocked);
    step
}

/// `None` if the drain is not blocked, as when its Pods only wait for a workload to recover.
fn time_to_give_up(context: &Context, memory: &Memory, machine: &Machine) -> Option<Time> {
    let (drains, pods) = (&memory.course.drains, context.pods_left(memory, machine));
    // A drain that waits for another machine's Pods to use up a budget is moving too.
    let last_moved = pods.iter().filter_map(|pod| drains.workloads.get(&pod.replica_of()?)?.last_moved).max();
    let drain = drains.drains.get(machine.name())?;
    let since = drain.idle_since?.max(last_moved.unwrap_or_default());
    let timeout = context.rules.timeout?;
    // A task gets the timeout to finish and is then evicted, which gets as long again.
    let is_task = |pod: &&Pod| gravest_obstacle(context.pods, pod, context.rollout.now) == Some(Obstacle::Task);
    let since = if pods.iter().any(is_task) { since.max(drain.since + timeout) } else { since };
    Some((since + timeout).max(dead_pods::dealt_with_by(context, &pods, drain.since)))
}

fn why_blocked(context: &Context, memory: &Memory, machine: &Machine) -> Blocked {
    if let Some(reason) = context.occupants(machine).obstacle_in_words() {
        return Blocked { reason, by: BlockedBy::Obstacle };
    }
    if let Some(reason) = fit::why_stuck(context, machine) {
        return Blocked { reason, by: BlockedBy::Misfit };
    }
    let (pods, refusals) = (context.pods_left(memory, machine), &memory.course.drains.refusals);
    let reason = match pods.iter().find_map(|pod| refusals.get(pod.name()).map(|(_, words)| (pod, words))) {
        Some((pod, words)) => format!("the eviction of {} was refused: {words}", pod.name()),
        None => format!("{} yet to leave", list_some(pods.iter().map(|pod| pod.name()), 3)),
    };
    Blocked { reason, by: BlockedBy::Other }
}
