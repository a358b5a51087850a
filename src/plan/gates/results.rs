//! Keeps in the record what each gate has found and when, for whoever has to approve the rollout.

use serde::Serialize;

use super::gate::Gate;
use super::{approval, canary, daemon_sets, moved_pods, verify};
use crate::model::stored::record::Record;
use crate::model::values::Time;
use crate::plan::ledger::Ledger;
use crate::plan::run::{Memory, Rollout, storage};
use crate::plan::step::Step;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    Passed,
    Failed,
    /// What has not been seen has not passed.
    NotPassed,
}

/// Writes down the first time that the gate has passed.
pub fn note_pass(gate: &dyn Gate, rollout: &Rollout, memory: &Memory) -> Step {
    let mut names = gate.names(rollout.record, &rollout.rules);
    names.retain(|name| !rollout.record.passed.contains_key(*name));
    if names.is_empty() || rollout.record.is_abort() || !gate.has_evidence(rollout, memory) {
        return Step::Done;
    }
    let mut record = rollout.record.clone();
    record.passed.extend(names.into_iter().map(|name| (name.to_owned(), rollout.now)));
    Step::edit(storage::with_record(rollout.view, &record), "a gate has passed for the first time")
}

/// Another canary has to pass these again.
pub fn forget_canary(record: &mut Record) {
    for name in [canary::NAME, canary::NAME_OF_SOAK, verify::FLAG] {
        record.passed.remove(name);
    }
}

/// The gate that the rollout was waiting for when its time ran out.
pub fn awaited(rollout: &Rollout, memory: &Memory) -> Option<&'static str> {
    if memory.course.gates.daemons.trouble.is_some() {
        Some(daemon_sets::NAME)
    } else if rollout.ledger.is_some_and(Ledger::speaks_against_class) {
        Some(moved_pods::NAME)
    } else {
        rollout.rules.canary.map(|_| canary::NAME)
    }
}

/// How the gate of this name stands, and since when.
pub fn of(name: &str, record: &Record) -> (Standing, Option<Time>) {
    if let Some(stop) = record.stop.as_ref().filter(|stop| stop.gate.as_deref() == Some(name)) {
        return (Standing::Failed, stop.at);
    }
    let approved = record.approved.as_ref().filter(|_| name == approval::NAME && !record.options.stop_after_canary);
    match record.passed.get(name).copied().or(approved.map(|approved| approved.at)) {
        Some(time) => (Standing::Passed, Some(time)),
        // The record of an earlier release has no times.
        None if name == canary::NAME && record.canary_passed => (Standing::Passed, None),
        None => (Standing::NotPassed, None),
    }
}
