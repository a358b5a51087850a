//! The gates, which decide when a new machine is proven and when the target may grow past its canary.
//!
//! `docs/architecture.md` shows how to add one.

mod approval;
pub mod canary;
pub mod check;
pub mod daemon_sets;
pub mod empty_pool;
mod fail_fast;
pub mod gate;
mod min_ready;
pub mod moved_pods;
pub mod needs;
pub mod node_template;
pub mod results;
pub mod steadiness;
pub mod verify;

use self::gate::{Gate, Judgement, Proof};
use self::needs::{Needs, OwnFlags};
use crate::model::objects::Machine;
use crate::model::pool::{PoolView, SetView};
use crate::model::stored::record::{Options, Record, Stop};
use crate::plan::closure;
use crate::plan::run::{Memory, Rollout, Rules};
use crate::plan::step::Step;

/// Every gate, in the order in which they are asked. Each has to pass a machine before the next one looks at it.
const GATES: &[&dyn Gate] = &[
    &empty_pool::EmptyPool,
    &min_ready::MinReady,
    &check::Check,
    &daemon_sets::DaemonSets,
    &moved_pods::MovedPods,
    &verify::Verify,
    &canary::Canary,
    &approval::Approval,
];

pub fn own_flags() -> impl Iterator<Item = OwnFlags> {
    GATES.iter().filter_map(|gate| gate.own_flags())
}

pub fn needs(options: &Options) -> impl Iterator<Item = Needs> {
    GATES.iter().map(|gate| gate.needs(options))
}

/// The flags whose shell commands a run with these options needs.
pub fn commands(options: &Options) -> impl Iterator<Item = &'static str> {
    needs(options).filter_map(|needs| needs.command).chain(options.has_brake.then_some(closure::BRAKE))
}

/// The same as they stand in a suggested command, such as ` --check CMD`.
pub fn commands_to_repeat(options: &Options) -> String {
    commands(options).map(|flag| format!(" --{flag} CMD")).collect()
}

/// The names of the gates that the rollout has, in their order.
pub fn names(record: &Record, rules: &Rules) -> Vec<&'static str> {
    GATES.iter().filter(|_| !record.is_abort()).flat_map(|gate| gate.names(record, rules)).collect()
}

/// What the gates together say of the pool's machines.
pub fn proof<'a>(rollout: &'a Rollout<'a>) -> Proof<'a> {
    Proof::new(rollout, GATES)
}

/// Asks every gate. The step is done when all have passed. A gate that fails or stops the run notes that in the memory.
pub fn next(rollout: &Rollout, memory: &mut Memory, target: SetView) -> Step {
    memory.course.gates.has_proven_a_machine |= proof(rollout).count(target) > 0;
    let mut so_far = Step::Done;
    for (position, gate) in GATES.iter().enumerate() {
        let gates_before = Proof::new(rollout, &GATES[..position]);
        let (had_failed, judgement) = (memory.has_failed(), gate.judge(rollout, memory, target, gates_before));
        if !had_failed && (memory.has_failed() || matches!(judgement, Judgement::Fail(_))) {
            memory.course.gates.failed = gate.names(rollout.record, &rollout.rules).first().copied();
        }
        if !memory.has_failed()
            && !matches!(judgement, Judgement::Fail(_) | Judgement::Act(..))
            && let step @ Step::Act(..) = results::note_pass(*gate, rollout, memory)
        {
            return step;
        }
        match judgement {
            Judgement::Pass => {}
            Judgement::Wait(wait) => so_far = so_far.meanwhile(|| Step::Wait(wait)),
            Judgement::Act(action, because) => return Step::Act(action, because),
            Judgement::Fail(reason) => {
                memory.fail(reason);
                return Step::wait("a gate has failed");
            }
            Judgement::Stop(halt) => {
                memory.halt.get_or_insert(halt);
                return Step::wait("a gate stops the run");
            }
        }
    }
    so_far
}

/// Whether the canary or the check has yet to pass a machine that the pool would end with.
pub fn is_open(view: &PoolView, record: &Record) -> bool {
    let has_passed = |machine: &&Machine| check::has_passed(record, machine);
    let passed = view.target.map_or(0, |target| target.members.living().filter(has_passed).count());
    let awaits_canary = record.options.canary.is_some() && !record.canary_passed;
    let awaits_check = record.options.check && passed < view.desired() as usize;
    !record.began_empty && (awaits_canary || awaits_check)
}

/// Whether a rollout that stops now has shown that its target works.
pub fn target_has_passed(rollout: &Rollout, stop: &Stop) -> bool {
    let record = rollout.record;
    if stop.cause.condemns_class() || record.at_canary() {
        return false;
    }
    let is_proven = |target| {
        proof(rollout).count(target) > 0
            && daemon_sets::have_run_on(rollout)
            && moved_pods::have_run_on(rollout, target)
    };
    stop.target_has_passed || record.canary_passed || rollout.view.target.is_some_and(is_proven)
}
