//! Drains: moves an old machine's Pods first, and has MCM delete the machine only when they are ready elsewhere.
//!
//! A drain goes through these steps, and until the last everything can be undone:
//!
//! 1. The Machine is *withdrawn*, by an annotation. From then on it counts for the ceiling and not for the floor.
//! 2. Its Node is cordoned, with a mark that says by whom.
//! 3. The record notes how ready the Pods' workloads are, and the Pods are evicted.
//! 4. When the Node is empty and the workloads have recovered, the set is lowered by exactly that machine.
//!
//! Putting a machine back undoes 2 and then 1. So after a crash every cordon of ours has a withdrawn Machine.

mod blocked;
mod closing;
mod context;
pub mod cordon;
pub mod dead_pods;
mod evict;
mod finish;
mod fit;
mod noting;
mod room;
mod round;
mod scout;
mod start;
pub mod surge;

use self::context::Context;
use crate::plan::run::{DrainRules, Memory, Rollout};
use crate::plan::step::Step;

pub use self::start::with_nothing_to_drain;

/// The next step of the drains. `may_go` is how many old replicas the rollout wants gone, and `turn` says whether it is
/// time to begin on another.
pub fn next(rollout: &Rollout, memory: &mut Memory, rules: DrainRules, may_go: u32, turn: Step) -> Step {
    let Some(context) = Context::new(rollout, rules) else {
        return turn
            .then(|| start::without_sight(rollout, memory, may_go))
            .then(|| Step::wait("the Pods cannot be read"));
    };
    context.note_drains(&mut memory.course.drains);
    if let Some(step) = closing::stand_still(&context, memory) {
        return finish::put_back_for_the_floor(&context).then(|| step);
    }
    // No drain is blocked while it only waits for the class to be tried.
    if memory.course.gates.daemons.trouble.is_some() || scout::holds_others_up(&context) {
        memory.course.drains.stop_idling();
    }
    // Every Node is cordoned before any Pod is evicted, so that none moves to a Node that is about to be drained.
    finish::put_back_for_the_floor(&context)
        .then(|| match rollout.closure {
            Some(_) => closing::put_back_stalled(&context, memory),
            None => blocked::next(&context, memory),
        })
        .meanwhile(|| turn.then(|| start::next(&context, memory, may_go)))
        .meanwhile(|| noting::note_protected_workloads(&context))
        .meanwhile(|| cordon::cordon_withdrawn(rollout))
        .meanwhile(|| dead_pods::next(&context, memory))
        .meanwhile(|| surge::giving_up::next(&context, memory))
        .meanwhile(|| match memory.course.gates.daemons.trouble {
            Some(_) => Step::wait("a DaemonSet does not work on a new Node, so the drains stand still"),
            None => finish::next(&context, memory, |memory| evict::next(&context, memory)),
        })
}
