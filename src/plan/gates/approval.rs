//! `--stop-after-canary`: a person has to say that the rollout may go on.

use super::gate::{Gate, Judgement, Proof};
use crate::model::event::{Outcome, Verdict};
use crate::model::pool::SetView;
use crate::model::stored::record::StopCause;
use crate::plan::run::{Halt, Memory, Rollout};

pub struct Approval;

impl Gate for Approval {
    fn judge(&self, rollout: &Rollout, _: &mut Memory, _: SetView, _: Proof) -> Judgement {
        let awaits_approval = rollout.rules.canary.is_some() && rollout.record.canary_passed;
        if !awaits_approval {
            return Judgement::Pass;
        }
        let stopped = rollout.goal.tense("stopped", "would stop");
        let message =
            format!("{} {stopped} after its canary, at revision {}", rollout.view.id, rollout.view.revision());
        Judgement::Stop(Halt { cause: StopCause::Canary, outcome: Outcome::ok(Verdict::Paused, message) })
    }
}
