//! `--canary` and `--soak`: a few machines have to be proven, and stay healthy, before the target grows any further.

use std::time::Duration;

use super::gate::{Gate, Judgement, Proof};
use super::{moved_pods, verify};
use crate::model::event::{CheckStage, Event};
use crate::model::pool::SetView;
use crate::model::problem::machines;
use crate::model::stored::record::Record;
use crate::model::values::duration;
use crate::plan::run::{Memory, Rollout, Rules, Timer, storage};
use crate::plan::step::{Action, Step, Wait};

const SOAK: Timer = Timer("soak");

pub const NAME: &str = "canary";
pub const NAME_OF_SOAK: &str = "soak";

pub struct Canary;

impl Gate for Canary {
    fn names(&self, record: &Record, _: &Rules) -> Vec<&'static str> {
        let has_soak = record.options.soak.is_some_and(|soak| !soak.is_zero());
        has_soak.then_some(NAME_OF_SOAK).into_iter().chain(record.options.canary.map(|_| NAME)).collect()
    }

    fn judge(&self, rollout: &Rollout, memory: &mut Memory, target: SetView, before: Proof) -> Judgement {
        let Some(size) = rollout.rules.canary.filter(|_| !rollout.record.canary_passed) else { return Judgement::Pass };
        let soak = rollout.record.options.soak.filter(|soak| !soak.is_zero());
        if soak.is_some() {
            if let Some(what_happened) = fallen_canary(rollout, memory) {
                return Judgement::Fail(format!("the canary failed its soak: {what_happened}"));
            }
            note_canaries(rollout, memory, target);
        }
        if before.count(target) + rollout.view.count_ill_bystanders() < size {
            begin_again(memory);
            return Judgement::Wait(Wait::because("the canary's machines are not all proven yet"));
        }
        if memory.course.gates.daemons.are_awaited || !moved_pods::canary_is_loaded(rollout, size) {
            begin_again(memory);
            return Judgement::Wait(Wait::because("the canary does not carry its Pods yet"));
        }
        let soaked = verify::at(CheckStage::Canary, rollout, memory).then(|| match soak {
            Some(span) => sit_out_soak(rollout, memory, span).then(|| verify::at(CheckStage::Soak, rollout, memory)),
            None => Step::Done,
        });
        soaked.then(|| warn_if_idle(rollout, memory)).then(|| store_pass(rollout, memory, size, soak)).into()
    }
}

/// What was seen of a canary that has since been incomplete does not count.
fn begin_again(memory: &mut Memory) {
    memory.course.timers.cancel(SOAK);
    memory.course.gates.verified.stages.clear();
}

fn fallen_canary(rollout: &Rollout, memory: &Memory) -> Option<String> {
    memory.course.gates.canaries.iter().find_map(|name| match rollout.view.snapshot.machines.get(name) {
        Some(machine) if machine.is_healthy() => None,
        Some(machine) if machine.meta.deleted.is_none() => Some(format!("{name} turned {}", machine.phase)),
        _ => Some(format!("{name} was deleted")),
    })
}

fn note_canaries(rollout: &Rollout, memory: &mut Memory, target: SetView) {
    // A target that is above the pool's size is about to be cut, and that must not count as a failure.
    if target.set.replicas <= rollout.desired() {
        let healthy =
            target.survivors().filter(|machine| machine.is_healthy() && !rollout.record.is_bystander(machine));
        memory.course.gates.canaries.extend(healthy.map(|machine| machine.name().to_owned()));
    }
}

fn sit_out_soak(rollout: &Rollout, memory: &mut Memory, span: Duration) -> Step {
    match memory.course.timers.run_once(SOAK, span, rollout.now) {
        Some(end) => Step::Wait(Wait::by_choice("the canary's soak", end)),
        None => memory.freshness.require("a silent watch would hide a canary that fell ill"),
    }
}

fn warn_if_idle(rollout: &Rollout, memory: &mut Memory) -> Step {
    let Some(ledger) = rollout.ledger.filter(|ledger| !ledger.has_evidence()) else { return Step::Done };
    if std::mem::replace(&mut memory.course.gates.has_warned_of_idle_canary, true) {
        return Step::Done;
    }
    let has_moved_pods = ledger.accounts().any(|account| !account.moved.is_empty());
    let why = if has_moved_pods { "the moved Pods went to other Nodes" } else { "there was none to move" };
    let message = format!("no Pod has run on the canary, since {why}; each workload has yet to try the new class");
    Step::Act(Action::Report(Event::Warning { message }), "the canary is about to pass with no Pod on it")
}

fn store_pass(rollout: &Rollout, memory: &Memory, size: u32, soak: Option<Duration>) -> Step {
    let mut record = Record { canary_passed: true, ..rollout.record.clone() };
    record.passed.extend(Canary.names(&record, &rollout.rules).into_iter().map(|name| (name.to_owned(), rollout.now)));
    let Some(request) = storage::with_record(rollout.view, &record).request() else { return Step::Done };
    let after_soak = soak.map(|soak| format!(" after a soak of {}", duration::brief(soak))).unwrap_or_default();
    let new_machines = (size as usize).saturating_sub(rollout.view.bystanders().count());
    let caveat = if memory.course.gates.has_skipped_a_command {
        ", but its check was not run, since this is a simulation"
    } else {
        ""
    };
    let message = format!("the canary of {} passed{after_soak}{caveat}", machines(new_machines));
    Step::write_and_say(request, message, "the canary has passed")
}
