//! What a rollout does while it cannot see the Pods that it has to move. It waits, and charges that time to no class.

use crate::model::objects::Machine;
use crate::model::pool::PoolView;
use crate::model::problem::machines;
use crate::model::stored::record::Record;
use crate::plan::run::sight::WITHOUT_DRAINS;
use crate::plan::run::{Memory, Rollout, Sight};
use crate::plan::step::{Step, Wait};

/// Whether the rollout has Pods to move or to wait for. Machines that never got a Node have none.
pub fn needs_pods(view: &PoolView, record: &Record) -> bool {
    record.pods_out
        || record.options.drains() && (!record.displaced.is_empty() || view.retired_by(record).any(Machine::has_node))
}

/// What the rollout lacks sight of, if anything, as the words of its wait.
pub fn reason(rollout: &Rollout) -> Option<String> {
    let Rollout { view, record, surroundings, .. } = *rollout;
    let of_pods = why_unseen(surroundings.pods)
        .filter(|_| record.pods_out || rollout.rules.drain.is_some() && needs_pods(view, record));
    let of_cordons = || why_unseen(surroundings.nodes).filter(|_| view.withdrawn().next().is_some());
    of_pods.or_else(of_cordons).map(|why| format!("waiting to see the Pods: {why}"))
}

fn why_unseen<T>(sight: Sight<T>) -> Option<String> {
    match sight {
        Sight::Current(_) => None,
        Sight::NotAskedFor => Some("they have not been read yet".to_owned()),
        Sight::Stale { since, .. } => Some(format!("their cluster has not answered since {since}")),
        Sight::Blind(blindness) => Some(blindness.message.clone()),
    }
}

/// Takes the place of the rollout's own wait. With no hope of sight, any run but a lasting guard's stops.
pub fn wait(rollout: &Rollout, memory: &mut Memory, own: Wait) -> Step {
    let Some(reason) = reason(rollout) else { return Step::Wait(own) };
    memory.course.drains.restart_clocks();
    if let Some(blindness) = rollout.surroundings.pods.blindness().filter(|_| !rollout.goal.intent.is_lasting_guard()) {
        let mut problem = blindness.problem();
        if rollout.record.is_abort() {
            let left = machines(rollout.old_replicas() as usize);
            let class = rollout.record.source.template.class();
            problem.message =
                format!("the way back has {left} of class {class} left to drain, and {}", problem.message);
        }
        memory.stop_for(problem.hint(WITHOUT_DRAINS));
    }
    Step::Wait(Wait::open_ended(reason).at_most_until(own.until))
}
