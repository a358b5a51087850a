//! The phase that stops short of the end: after a signal, a failure, a pause or a canary that awaits approval.

use super::{fence, reshape, stopped};
use crate::model::event::{Outcome, Verdict};
use crate::model::objects::keys;
use crate::model::pool::view::State;
use crate::model::problem::Problem;
use crate::model::stored::record::{OnFailure, Park, Record, Stop};
use crate::plan::run::memory::{Halt, Memory};
use crate::plan::run::rollout::Rollout;
use crate::plan::run::storage;
use crate::plan::step::{Closing, Step};
use crate::plan::{pools, strategy};

/// The record keeps this many characters of a failure's text.
const LONGEST_FAILURE: usize = 1000;

/// Ends the background writes, makes the sets safe to leave, and writes the stop into the record.
pub fn next(rollout: &Rollout, memory: &mut Memory, halt: Halt) -> Step {
    memory.halt = Some(halt.clone());
    // `scale` goes back to the stop that it found.
    let stop = rollout.record.resizing.unwrap_or(halt.stop);
    let closing = if stop == Stop::Failed { Closing::Failed } else { Closing::Paused };
    let may_write_sets = fence::first_unfenced(rollout, memory).is_none();

    memory
        .close_background(closing)
        .then(|| {
            if may_write_sets && can_be_reshaped(rollout) { reshape::next(rollout, memory, stop) } else { Step::Done }
        })
        .then(|| {
            let record = stopped_record(rollout, &halt, stop);
            match why_held(rollout, stop) {
                Some(because) => Step::edit(storage::with_record(rollout.view, &record), because),
                None => pools::of(rollout.view).pause(rollout, memory, record, may_write_sets),
            }
        })
}

fn can_be_reshaped(rollout: &Rollout) -> bool {
    let is_cleaning_up = rollout.view.bare().is_some_and(|bare| bare.cleaning);
    strategy::of(&rollout.rules).runs_both_classes() && !is_cleaning_up
}

fn stopped_record(rollout: &Rollout, halt: &Halt, stop: Stop) -> Record {
    let mut record = Record { stop: Some(stop), resizing: None, ..rollout.record.clone() };
    record.pause_asked |= rollout.view.is_paused_by_operator();
    // An abort keeps the failure that it was begun for.
    if halt.stop == Stop::Failed && !record.is_abort() {
        record.failure = Some(halt.outcome.message.chars().take(LONGEST_FAILURE).collect());
    }
    record
}

/// Why the pool is not left to a paused controller.
fn why_held(rollout: &Rollout, stop: Stop) -> Option<&'static str> {
    let options = &rollout.record.options;
    if stop == Stop::Failed && options.on_failure == Some(OnFailure::Hold) {
        return Some("--on-failure=hold keeps the failed machines");
    }
    if !pools::of(rollout.view).has_controller() {
        return None;
    }
    if options.park == Some(Park::Held) {
        return Some("--park=held asks for that");
    }
    strategy::of(&rollout.rules).harm_of_pausing(rollout)
}

/// The result of a run whose record says that it has stopped.
pub fn outcome(rollout: &Rollout, memory: &Memory, stop: Stop) -> Outcome {
    let Rollout { view, record, .. } = *rollout;
    let id = view.id;
    let paused_by_someone = || Outcome::of(Verdict::Paused, Problem::paused_by_operator(id));
    let mut outcome = memory.halt.as_ref().map_or_else(paused_by_someone, |halt| halt.outcome.clone());
    if view.destination.is_some() {
        outcome = outcome.hint("the pool is in mid-rename, and its machines do not heal until that is finished");
    } else if view.state() == State::Held {
        let why = why_held(rollout, stop).unwrap_or("the controller could harm it");
        outcome = outcome.hint(format!("the pool stays held, and does not follow its replicas: {why}"));
    } else if view.head.meta.labels.contains_key(keys::GARDENER_POOL) {
        outcome = outcome.hint("while the pool is paused, Gardener's own updates of it stall");
    }
    outcome.hints.extend(stopped::notes(view));
    let check = if record.options.check { " --check CMD" } else { "" };
    outcome = outcome.hint(format!("to go on: `mcmctl resume {id}{check}`"));
    if !record.is_abort() {
        outcome = outcome.hint(format!("to go back: `mcmctl rolling-update {id} --rollback`"));
    }
    outcome
}
