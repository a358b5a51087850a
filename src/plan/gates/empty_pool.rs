//! An empty pool has no machine to judge, so a gate that is open stays open and the rollout stops.
//!
//! A pool that has been empty from the start is the exception. It takes the new template, and no gate runs.

use super::gate::{Gate, Judgement, Proof};
use crate::model::event::{Outcome, Verdict};
use crate::model::pool::{PoolView, SetView};
use crate::model::problem::{Exit, Problem};
use crate::model::stored::record::{Record, StopCause};
use crate::plan::run::{Halt, Memory, Rollout, storage};
use crate::plan::step::Step;

pub struct EmptyPool;

impl Gate for EmptyPool {
    fn judge(&self, rollout: &Rollout, memory: &mut Memory, _: SetView, _: Proof) -> Judgement {
        let (view, record) = (rollout.view, rollout.record);
        // A `replace` promotes no class.
        let is_empty = rollout.desired() == 0 && record.replacing.is_none();
        if record.began_empty && !is_empty {
            let record = Record { began_empty: false, ..record.clone() };
            let because = "the pool has grown, so the gates apply after all, even if it is emptied again";
            return Step::edit(storage::with_record(view, &record), because).into();
        }
        // Under a manager the stop would fail a hibernated Shoot, and the template is not ours to keep back.
        if is_empty
            && record.began_empty
            && record.options.stop_after_canary
            && record.changes_class()
            && view.manager().is_none()
            && !rollout.goal.intent.is_guard()
        {
            let message = format!(
                "{} has no machine to try class {} on, and awaits approval",
                view.id,
                record.target.template.class()
            );
            return Judgement::Stop(Halt { cause: StopCause::Canary, outcome: Outcome::ok(Verdict::Paused, message) });
        }
        if is_empty && !record.began_empty && has_open_gate(rollout, memory) {
            let outcome = Outcome::of(Verdict::Paused, emptied(view, record));
            return Judgement::Stop(Halt { cause: StopCause::Interrupted, outcome });
        }
        Judgement::Pass
    }
}

fn has_open_gate(rollout: &Rollout, memory: &Memory) -> bool {
    let record = rollout.record;
    let waits_for_min_ready = !rollout.rules.min_ready.is_zero() && rollout.trusted_until.is_none();
    let has_passed_a_machine =
        record.canary_passed || !record.checked.is_empty() || memory.course.gates.has_proven_a_machine;
    record.at_canary() || (record.options.check || waits_for_min_ready) && !has_passed_a_machine
}

pub fn emptied(view: &PoolView, record: &Record) -> Problem {
    let (id, class) = (view.id, record.target.template.class());
    Problem::new(format!("{id} was scaled to 0 before its rollout had ended, so class {class} is unproven"))
        .exit(Exit::Failed)
        .hint(format!("the rollout can go on when the pool has machines again: `mcmctl scale {id} --replicas N`"))
}
