//! What `status` says of why a pool is paused, held or guarded, and what to do about it.

use super::StopSummary;
use super::summary::Summary;
use crate::model::pool::{PoolView, State};
use crate::model::problem::list_some;
use crate::model::stored::record::{Record, StopCause};
use crate::model::values::Time;
use crate::plan::admit::check_stored_data;
use crate::plan::guard::turns::{self, Position};
use crate::plan::guard::work;
use crate::plan::{advice, gates, stopped};

pub fn notes(view: &PoolView, summary: &Summary, now: Time) -> Vec<String> {
    if let Err(problem) = check_stored_data(view) {
        return [problem.message].into_iter().chain(problem.hints).collect();
    }
    let record = work::current_record(view).filter(|_| view.state() != State::Released);
    let failure = record.and_then(Record::failure);
    let mut notes = Vec::from_iter(failure.map(|why| format!("it failed: {why}")));
    let hindrance = record.and_then(Record::hindrance);
    notes.extend(hindrance.map(|why| format!("it stopped with its class unjudged: {why}")));
    notes.extend(stopped::about_new_template(view));
    if work::is_held_by_guard(view) && !summary.has_no_run {
        match turns::position(view, now) {
            Position::Blocked(_) if failure.or(hindrance).is_some() => {
                notes.extend(stopped::while_guard_stands_by(view, now))
            }
            Position::Blocked(reason) | Position::Locked(reason) => notes.push(format!("its guard is {reason}")),
            _ if summary.is_closed() => {}
            _ if view.sets_in_use() <= 1 && summary.counts.updated == 0 => {
                notes.push("it waits for its turn".to_owned())
            }
            _ => notes.extend(why_stopped(view, record)),
        }
    } else {
        notes.extend(why_stopped(view, record));
    }
    if record.is_some_and(|record| record.holds_paused && !record.has_stopped()) {
        notes.push(format!("spec.paused is part of the hold, so only `mcmctl pause {}` pauses the rollout", view.id));
    }
    notes.extend(stopped::notes(view));
    notes.extend(ways_on(view, summary, record, now));
    notes
}

fn why_stopped(view: &PoolView, record: Option<&Record>) -> Option<String> {
    let words = match record.and_then(Record::stopped_for) {
        // The line for the stop says who did.
        _ if view.is_paused_by_operator() && StopSummary::of(view).is_some() => return None,
        _ if view.is_paused_by_operator() => "a person paused it",
        Some(StopCause::Canary) => "it stopped after its canary, as asked",
        Some(StopCause::Window) => "it stopped because its window was closed or --while failed",
        Some(StopCause::Interrupted) => "its run was interrupted",
        None if record.is_some_and(|record| record.at_canary()) => "it is at its canary",
        _ => return None,
    };
    Some(words.to_owned())
}

fn ways_on(view: &PoolView, summary: &Summary, record: Option<&Record>, now: Time) -> Vec<String> {
    let (id, mut notes) = (view.id, Vec::new());
    let go_on = advice::how_to_go_on(view, summary.has_live_guard(), now);
    let mender = if view.is_mid_rollout() { go_on.clone() } else { format!("`mcmctl release {id}`") };
    if summary.is_unpaused {
        notes.push(
            "someone has cleared spec.paused; the controller cannot finish the replacement, which stays stopped"
                .to_owned(),
        );
    }
    let strays = list_some(view.strays().map(|(_, machine)| machine.name()), 3);
    if !strays.is_empty() {
        notes.push(format!("a `replace` has left {strays} outside the set; {mender} mends that"));
    }
    let withdrawn = list_some(view.withdrawn().map(|(_, machine)| machine.name()), 3);
    if !withdrawn.is_empty() && view.state() == State::Released {
        notes.push(format!("a drain has left {withdrawn} out of service; {mender} mends that"));
    }
    if view.state() == State::Released && view.sets_aside().next().is_some() {
        notes.push(format!("the controller does not see a set that is put aside; {go_on} mends that"));
    }
    if summary.has_dead_guard() {
        notes.push(format!(
            "its guard has died, and under the fence policy its updates wait, and from MCM v0.55 on a pool with a waiting update does not scale; start a guard, or run `mcmctl release {id}`"
        ));
    }
    if let Some(leftovers) = stopped::about_leftovers(view) {
        notes.push(format!("{leftovers}; {}", stopped::how_to_tidy_up(view)));
    } else if summary.has_no_run && record.is_some_and(Record::has_stopped) {
        let who = match record
            .filter(|record| !record.guarded)
            .map(|record| record.stop.as_ref().and_then(|stop| stop.by.as_ref()))
        {
            None => "its guard".to_owned(),
            Some(Some(user)) => format!("a run of {user}"),
            Some(None) => "its run".to_owned(),
        };
        notes.push(format!("{who} left it held on purpose, so it does not follow its replicas"));
    } else if summary.has_no_run {
        notes.push(format!("no run drives it, so it does not follow its replicas; `mcmctl pause {id}` mends that"));
    }
    if summary.has_no_run || view.state() == State::Paused {
        let back = stopped::way_back(view).filter(|_| summary.rolling).map(|back| format!("; {back}"));
        notes.push(format!("to go on: {go_on}{}", back.unwrap_or_default()));
        let has_commands = record.is_some_and(|record| gates::commands(&record.options).next().is_some());
        if has_commands && !(summary.has_live_guard() && record.is_some_and(|record| record.guarded)) {
            notes.push("CMD is the shell command that the rollout began with, which is never stored".to_owned());
        }
    }
    notes
}
