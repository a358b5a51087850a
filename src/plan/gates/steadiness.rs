//! A silent watch would show a crashing Pod as Ready for ever, so a Pod is steady only when the server has said so anew.

use crate::model::pods::Pod;
use crate::model::values::Time;
use crate::plan::run::Memory;
use crate::plan::step::{Look, Step};

const LOOKS_AT_ONCE: usize = 64;

/// Reads afresh those of the Pods that should be steady by now, and waits for the others that are on their way to it.
pub fn confirm<'a>(pods: impl Iterator<Item = &'a Pod>, memory: &Memory, now: Time) -> Step {
    let settling: Vec<(&Pod, Time)> = pods.filter_map(|pod| Some((pod, pod.steady_from()?))).collect();
    let due = settling.iter().filter(|(_, steady_from)| *steady_from <= now).take(LOOKS_AT_ONCE);
    let look = Look::at_pods(due.map(|(pod, _)| *pod));
    let drains = &memory.course.drains;
    drains.require_look(look, now, "these Pods should be steady by now").then(|| {
        let next_due = settling.iter().map(|(_, steady_from)| *steady_from).min();
        let next_look = next_due.map(|due| if due > now { due } else { drains.look_expires().unwrap_or(due) });
        Step::wait_until(next_look, "a Pod has yet to stay ready")
    })
}
