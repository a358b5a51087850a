//! The Kubernetes Events that tell how a run goes: its start, its gates, a take-over and its end.

use crate::driver::rollout::lease::SeenLease;
use crate::model::event::{Event, Outcome, Verdict, name_of_command};
use crate::model::pool::PoolView;
use crate::model::problem::{Exit, list_some};
use crate::model::stored::record::Record;
use crate::model::values::{Time, duration};
use crate::plan::run::{Memory, Rules};

pub struct Milestone {
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
}

fn normal(reason: &'static str, message: String) -> Milestone {
    Milestone { is_warning: false, reason, message }
}

fn warning(reason: &'static str, message: String) -> Milestone {
    Milestone { is_warning: true, reason, message }
}

pub fn started(command: &str, change: &str) -> Milestone {
    normal("RolloutStarted", format!("Started `{command}`: {change}"))
}

pub fn taken_from_controller() -> Milestone {
    normal("RolloutTakenOver", "Took the rollout over from the controller".to_owned())
}

pub fn taken_from_run(lease: &SeenLease, now: Time) -> Milestone {
    match lease.is_recent(now) {
        true => normal("RolloutTakenOver", format!("Took the rollout over from {}", lease.holder)),
        false => warning("RolloutTakenOver", format!("Took up the rollout that {} had abandoned", lease.holder)),
    }
}

pub fn handed_back(command: &str) -> Milestone {
    normal("RolloutResumed", format!("Told the guard to go on, with `{command}`"))
}

pub fn ended(outcome: &Outcome) -> Milestone {
    let reason = match outcome.verdict {
        Verdict::Succeeded | Verdict::Unchanged | Verdict::Skipped => "RolloutCompleted",
        Verdict::Paused => "RolloutPaused",
        Verdict::Interrupted => "RolloutInterrupted",
        Verdict::Failed | Verdict::Refused => "RolloutFailed",
        Verdict::RolledBack => "RolloutRolledBack",
        Verdict::Superseded => "RolloutSuperseded",
    };
    let is_by_choice = matches!(outcome.verdict, Verdict::Paused | Verdict::Interrupted);
    let is_as_meant = is_by_choice || matches!(outcome.exit, Exit::Done | Exit::Busy);
    Milestone { is_warning: !is_as_meant, reason, message: outcome.message.clone() }
}

/// Tells of each gate once, so that the number of Events does not grow with the pool.
#[derive(Default)]
pub struct Gates {
    has_proven_a_machine: bool,
    has_passed_a_check: bool,
    /// Set while the run has a canary that has yet to pass.
    awaits_canary: bool,
    has_failed: bool,
}

/// Whether the flag was still down.
fn raise(flag: &mut bool) -> bool {
    !std::mem::replace(flag, true)
}

impl Gates {
    pub fn hear(&mut self, event: &Event) -> Option<Milestone> {
        let Event::Check { command, machines, passed, .. } = event else { return None };
        let check = name_of_command(command);
        let names = list_some(machines.iter(), 3);
        match passed {
            true => raise(&mut self.has_passed_a_check)
                .then(|| normal("CheckPassed", format!("The {check} passed for {names}"))),
            false => {
                raise(&mut self.has_failed).then(|| warning("CheckFailed", format!("The {check} failed for {names}")))
            }
        }
    }

    pub fn observe(&mut self, view: &PoolView, record: &Record, memory: &Memory) -> Vec<Milestone> {
        let mut reached = Vec::new();
        if record.is_abort() {
            return reached;
        }
        if memory.course.gates.has_proven_a_machine && raise(&mut self.has_proven_a_machine) {
            let min_ready = Rules::new(view, Some(record)).ok().map(|rules| rules.min_ready);
            reached.extend(min_ready.filter(|span| !span.is_zero()).map(|span| {
                normal("MinReadyPassed", format!("A new machine has been healthy for {}", duration::brief(span)))
            }));
        }
        if self.awaits_canary && record.canary_passed {
            let soak = record.options.soak.map(|soak| format!(" after a soak of {}", duration::brief(soak)));
            let pods = if record.options.drains() { ", and its Pods are ready" } else { "" };
            reached.push(normal("CanaryPassed", format!("The canary passed{}{pods}", soak.unwrap_or_default())));
        }
        self.awaits_canary = record.options.canary.is_some() && !record.canary_passed;
        if let Some(reason) = &memory.course.failure
            && raise(&mut self.has_failed)
        {
            reached.push(warning("GateFailed", reason.clone()));
        }
        reached
    }
}
