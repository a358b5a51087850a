//! `--min-ready`: a new machine has to stay healthy for a while.

use super::gate::{Gate, HeldBack, Judgement, Proof};
use crate::model::objects::Machine;
use crate::model::pool::SetView;
use crate::model::stored::record::Record;
use crate::model::values::duration;
use crate::plan::run::{Memory, Rollout, Rules};
use crate::plan::step::Wait;

pub struct MinReady;

impl Gate for MinReady {
    fn names(&self, _: &Record, rules: &Rules) -> Vec<&'static str> {
        Vec::from_iter((!rules.min_ready.is_zero()).then_some("min-ready"))
    }

    fn has_evidence(&self, rollout: &Rollout, _: &Memory) -> bool {
        let mut healthy = rollout.view.target.into_iter().flat_map(|target| target.members.healthy());
        healthy.any(|machine| !rollout.record.is_bystander(machine) && self.has_passed(rollout, machine))
    }

    fn holds_back(&self, rollout: &Rollout) -> HeldBack {
        if rollout.rules.min_ready.is_zero() { HeldBack::NoMachine } else { HeldBack::NewestMachines }
    }

    fn has_passed(&self, rollout: &Rollout, machine: &Machine) -> bool {
        let served_before_the_way_back = rollout.trusted_until.is_some_and(|until| machine.healthy_since <= until);
        served_before_the_way_back
            || rollout.record.is_bystander(machine)
            || machine.healthy_since + rollout.rules.min_ready <= rollout.now
    }

    fn judge(&self, rollout: &Rollout, _: &mut Memory, target: SetView, _: Proof) -> Judgement {
        let span = rollout.rules.min_ready;
        // At the end of the way back no machine is left that a wait could protect.
        let protects_nothing = rollout.trusted_until.is_some() && rollout.old_replicas() == 0;
        if span.is_zero() || protects_nothing {
            return Judgement::Pass;
        }
        let too_young = target.members.healthy().rev().take_while(|machine| !self.has_passed(rollout, machine));
        let Some(next_to_pass) = too_young.last() else { return Judgement::Pass };
        let awaited = format!("{} to stay healthy for {}", next_to_pass.name(), duration::brief(span));
        Judgement::Wait(Wait::by_choice(&awaited, next_to_pass.healthy_since + span))
    }
}
