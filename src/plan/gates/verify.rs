//! `--verify`: the operator's command has to succeed with the moved Pods on the new Nodes, while there is a way back.
//!
//! The canary and the drains say when: they know when the Pods are there, and when an old machine is about to go.

use super::check;
use super::gate::{Gate, HeldBack, Judgement, Proof};
use super::needs::Needs;
use crate::model::event::CheckStage;
use crate::model::objects::Machine;
use crate::model::pool::SetView;
use crate::model::stored::record::{Options, Record};
use crate::plan::ledger::Ledger;
use crate::plan::run::memory::fingerprint;
use crate::plan::run::{Memory, Rollout, Rules};
use crate::plan::step::{Action, Batch, Step, Wait};

pub const FLAG: &str = "verify";

pub struct Verify;

impl Gate for Verify {
    fn names(&self, record: &Record, _: &Rules) -> Vec<&'static str> {
        Vec::from_iter(record.options.verify.then_some(FLAG))
    }

    fn has_evidence(&self, _: &Rollout, memory: &Memory) -> bool {
        !memory.course.gates.verified.stages.is_empty()
    }

    fn needs(&self, options: &Options) -> Needs {
        Needs { command: options.verify.then_some(FLAG), ..Needs::default() }
    }

    /// Pods that are Ready and wrong must not stay on a canary that has failed, so the stop removes it.
    fn holds_back(&self, rollout: &Rollout) -> HeldBack {
        let Record { options, canary_passed, .. } = rollout.record;
        if rollout.has_failed && options.verify && !canary_passed { HeldBack::AnyMachine } else { HeldBack::NoMachine }
    }

    fn has_passed(&self, _: &Rollout, _: &Machine) -> bool {
        false
    }

    fn judge(&self, rollout: &Rollout, memory: &mut Memory, _: SetView, _: Proof) -> Judgement {
        let is_running = rollout.record.options.verify && memory.course.gates.is_checking;
        if is_running { Judgement::Wait(Wait::open_ended("waiting for the check")) } else { Judgement::Pass }
    }
}

/// Done once the command has passed at this stage of the canary.
pub fn at(stage: CheckStage, rollout: &Rollout, memory: &mut Memory) -> Step {
    if !rollout.record.options.verify || memory.course.gates.verified.stages.contains(&stage) {
        return Step::Done;
    }
    run(stage, rollout, memory, Vec::new())
}

/// Whether the command has yet to pass before this drained machine goes.
///
/// It has to for each machine that `--keep-drained` has kept, and for any until this run has seen it pass with Pods.
pub fn is_due_before(machine: &Machine, rollout: &Rollout, memory: &Memory) -> bool {
    let verified = &memory.course.gates.verified;
    let was_kept = rollout.rules.drain.is_some_and(|drain| !drain.keep.is_zero());
    let has_new_evidence = !verified.has_seen_pods && rollout.ledger.is_some_and(Ledger::has_evidence);
    let has_passed = verified.before_machines.contains(&fingerprint(&machine.meta.uid));
    rollout.record.options.verify && (was_kept || has_new_evidence) && !has_passed
}

pub fn before(going: &[&Machine], rollout: &Rollout, memory: &mut Memory) -> Step {
    run(CheckStage::Kept, rollout, memory, going.iter().map(|machine| machine.meta.uid.clone()).collect())
}

fn run(stage: CheckStage, rollout: &Rollout, memory: &mut Memory, uids: Vec<String>) -> Step {
    let gates = &mut memory.course.gates;
    if std::mem::replace(&mut gates.is_checking, true) {
        return Step::Wait(Wait::open_ended("waiting for the check"));
    }
    gates.verified.is_seeing_pods = rollout.ledger.is_some_and(Ledger::has_evidence);
    let healthy = rollout.view.target.into_iter().flat_map(|target| target.members.healthy().rev());
    let new_machines = healthy.filter(|machine| !rollout.record.is_bystander(machine));
    let batch = Batch { uids, ..check::batch(FLAG, stage, rollout, new_machines) };
    Step::Act(Action::Check(batch), "the moved Pods are steady on the new Nodes")
}
