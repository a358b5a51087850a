//! A Pod that keeps crashing on the new class, and whose like ran well on the old one, need not wait for `--timeout`.

use crate::model::pods::Pod;
use crate::plan::run::{Memory, Rollout};
use crate::plan::step::{Look, Step};

const RESTARTS: u32 = 5;
/// How many of a workload's Pods the new Nodes' kubelets have to reject.
pub const REJECTIONS: usize = 3;

/// A Pod that is Ready at this moment gets the time to show whether it stays so.
pub fn is_crash_looping(pod: &Pod) -> bool {
    pod.restarts >= RESTARTS && !pod.is_ready()
}

/// Fails the class for this Pod, unless reading it afresh shows something else.
pub fn for_pod(rollout: &Rollout, memory: &mut Memory, pod: &Pod, words: String) -> Step {
    let because = "a silent watch would hide the Pod's recovery";
    memory.course.drains.require_look(Look::at_pods([pod]), rollout.now, because).then(|| {
        memory.fail(words);
        Step::wait("a gate has failed")
    })
}
