//! `--stop-after-canary`: a person has to say that the rollout may go on.

use super::gate::{Gate, Judgement, Proof};
use crate::model::event::{Outcome, Verdict};
use crate::model::pool::SetView;
use crate::model::stored::record::{Record, StopCause};
use crate::plan::run::{Halt, Memory, Rollout, Rules};

pub const NAME: &str = "approval";

pub struct Approval;

impl Gate for Approval {
    fn names(&self, record: &Record, _: &Rules) -> Vec<&'static str> {
        Vec::from_iter((record.options.stop_after_canary || record.approved.is_some()).then_some(NAME))
    }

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
