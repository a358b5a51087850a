//! What all gates have in common.

use super::needs::{Needs, OwnFlags};
use crate::model::objects::Machine;
use crate::model::pool::SetView;
use crate::model::stored::record::{Options, Record};
use crate::plan::run::{Halt, Memory, Rollout, Rules};
use crate::plan::step::{Action, Step, Wait};

pub trait Gate {
    /// Says how the gate stands. `before` tells which machines have passed the gates that come before it.
    fn judge(&self, rollout: &Rollout, memory: &mut Memory, target: SetView, before: Proof) -> Judgement;

    /// The names under which `status` lists it, if the rollout has it.
    fn names(&self, _record: &Record, _rules: &Rules) -> Vec<&'static str> {
        Vec::new()
    }

    /// Whether it has seen enough to be listed as passed. It may go on judging further machines.
    fn has_evidence(&self, _rollout: &Rollout, _memory: &Memory) -> bool {
        false
    }

    /// What a run with these flags must have for the gate to hold. Preflight refuses one that lacks any of it.
    fn needs(&self, _options: &Options) -> Needs {
        Needs::default()
    }

    /// The flags that no other part of a rollout reads. They are stored, and going back drops them.
    fn own_flags(&self) -> Option<OwnFlags> {
        None
    }

    /// Which of the target's machines the gate may be holding back. One that judges the rollout as a whole holds none.
    fn holds_back(&self, _rollout: &Rollout) -> HeldBack {
        HeldBack::NoMachine
    }

    /// Whether a serving machine of the target has passed. It is asked only of a gate that may hold machines back.
    fn has_passed(&self, _rollout: &Rollout, _machine: &Machine) -> bool {
        true
    }
}

pub enum Judgement {
    Pass,
    /// The gate is still open. The rollout cannot end, but takes any step that the proven machines allow.
    Wait(Wait),
    /// The gate needs something done before it can say more.
    Act(Action, &'static str),
    /// The rollout has failed, for this reason. `--on-failure` says what follows.
    Fail(String),
    /// The rollout stops here, and has not failed.
    Stop(Halt),
}

impl From<Step> for Judgement {
    fn from(step: Step) -> Self {
        match step {
            Step::Act(action, because) => Self::Act(action, because),
            Step::Wait(wait) => Self::Wait(wait),
            Step::Done => Self::Pass,
        }
    }
}

/// A plan looks at no more machines than this makes it, as a pool can have thousands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum HeldBack {
    NoMachine,
    /// Only the last ones to have turned healthy.
    NewestMachines,
    AnyMachine,
}

/// Tells which machines have passed a list of gates.
#[derive(Clone, Copy)]
pub struct Proof<'a> {
    rollout: &'a Rollout<'a>,
    gates: &'a [&'a dyn Gate],
}

impl<'a> Proof<'a> {
    pub fn new(rollout: &'a Rollout<'a>, gates: &'a [&'a dyn Gate]) -> Self {
        Self { rollout, gates }
    }

    /// Whether any gate judges single machines, so that not every serving machine is proven.
    pub fn judges_machines(self) -> bool {
        self.held_back() != HeldBack::NoMachine
    }

    /// Whether the machine is proven. The gates are for the target, so any other serving machine has nothing to prove.
    pub fn holds_for(self, set: SetView, machine: &Machine) -> bool {
        let has_passed = |gate: &&dyn Gate| {
            gate.holds_back(self.rollout) == HeldBack::NoMachine || gate.has_passed(self.rollout, machine)
        };
        let is_exempt = !self.rollout.view.is_target(set) || self.rollout.record.is_bystander(machine);
        set.serves(machine) && (is_exempt || self.gates.iter().all(has_passed))
    }

    /// The set's proven machines, less those that a scale-down already written will take.
    pub fn count(self, set: SetView) -> u32 {
        if !self.rollout.view.is_target(set) || set.serving() == 0 {
            return set.serving();
        }
        let is_unproven = |machine: &&Machine| !self.holds_for(set, machine);
        // A withdrawn machine is healthy and not proven, whatever the gates say, and a bystander the opposite.
        let has_exceptions = set.members.withdrawn().len() > 0 || self.rollout.view.split.is_some();
        let held_back = if has_exceptions { HeldBack::AnyMachine } else { self.held_back() };
        let unproven = match held_back {
            HeldBack::NoMachine => 0,
            HeldBack::NewestMachines => set.members.healthy().rev().take_while(is_unproven).count(),
            HeldBack::AnyMachine => set.members.healthy().filter(is_unproven).count(),
        };
        let proven_but_doomed = set.doomed_machines().filter(|machine| self.holds_for(set, machine)).count();
        set.healthy() - (unproven + proven_but_doomed) as u32
    }

    fn held_back(self) -> HeldBack {
        self.gates.iter().map(|gate| gate.holds_back(self.rollout)).max().unwrap_or(HeldBack::NoMachine)
    }
}
