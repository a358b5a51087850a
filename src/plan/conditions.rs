//! The conditions for starting a step, which is when an old machine begins to go. A step that has begun is not held.

use crate::model::objects::Withdrawal;
use crate::model::pool::SetView;
use crate::plan::gates;
use crate::plan::ledger::Account;
use crate::plan::run::{Memory, Rollout, Timer};
use crate::plan::step::{Step, Wait};

const UPDATE_PERIOD: Timer = Timer("update period");

/// It is done when it is met.
type Condition = fn(&Rollout, &Memory) -> Step;

/// Which machines a condition holds back.
#[derive(Clone, Copy, PartialEq)]
pub enum Holds {
    /// No new machine is built for the rollout either.
    EveryStep,
    EveryMachine,
    /// A machine that is ill may still go.
    ServingMachines,
}

const CONDITIONS: &[(Holds, Condition)] = &[
    (Holds::EveryStep, is_open),
    (Holds::EveryMachine, update_period_is_over),
    (Holds::ServingMachines, workloads_have_recovered),
    (Holds::ServingMachines, first_machine_is_proven),
    (Holds::ServingMachines, daemon_sets_work),
];

/// Waits for the first condition of this kind that is not met.
pub fn wait_for(kind: Holds, rollout: &Rollout, memory: &Memory) -> Step {
    let of_this_kind = CONDITIONS.iter().filter(|(holds, _)| *holds == kind);
    of_this_kind.fold(Step::Done, |so_far, (_, condition)| so_far.then(|| condition(rollout, memory)))
}

/// Starts `--update-period` whenever the old sets have shrunk.
pub fn start_update_period(rollout: &Rollout, memory: &mut Memory) {
    let Some(period) = rollout.record.options.update_period else { return };
    let replicas = rollout.old_replicas();
    let before = memory.course.old_replicas.replace(replicas);
    if replicas > 0 && before.is_some_and(|before| replicas < before) {
        memory.course.timers.restart(UPDATE_PERIOD, period, rollout.now);
    }
}

fn update_period_is_over(rollout: &Rollout, memory: &Memory) -> Step {
    let end = memory.course.timers.end_of(UPDATE_PERIOD, rollout.now);
    end.map_or(Step::Done, |end| Step::Wait(Wait::by_choice("the update period", end)))
}

fn workloads_have_recovered(rollout: &Rollout, _: &Memory) -> Step {
    let Some(ledger) = rollout.ledger else { return Step::Done };
    let is_draining = rollout.view.withdrawn().any(|(_, machine)| machine.withdrawal == Some(Withdrawal::Draining));
    let is_held = ledger.short_accounts().any(Account::has_homeless_pod) || !is_draining && !ledger.is_complete();
    if is_held { Step::wait("no other drain starts until the workloads have recovered") } else { Step::Done }
}

fn first_machine_is_proven(rollout: &Rollout, _: &Memory) -> Step {
    let is_awaited = |target: SetView| target.set.replicas > 0 && gates::proof(rollout).count(target) == 0;
    match rollout.rules.drain.is_some() && rollout.view.target.is_some_and(is_awaited) {
        true => Step::wait("the Pods wait for the first new machine, so that they need not move twice"),
        false => Step::Done,
    }
}

fn daemon_sets_work(_: &Rollout, memory: &Memory) -> Step {
    match memory.course.gates.daemons.are_awaited {
        true => Step::wait("no Pod moves until the DaemonSets work on the new Nodes"),
        false => Step::Done,
    }
}

fn is_open(rollout: &Rollout, _: &Memory) -> Step {
    rollout.closure.map_or(Step::Done, |closure| Step::Wait(closure.wait()))
}
