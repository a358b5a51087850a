//! The commands that name no new target: they continue, reverse, pause or release the rollout that is under way.

use std::time::Duration;

use super::case::{Admission, Case, Ruling, hold, imply_canary, is_aborting, settled};
use super::refusals::{check_expected_target, check_is_given, check_resize};
use crate::model::event::{Outcome, Verdict};
use crate::model::pool::{SetView, State};
use crate::model::problem::Problem;
use crate::model::stored::record::{Cleanup, Options, Park, Record, StopCause};
use crate::plan::gates::{self, empty_pool, results};
use crate::plan::goal::{Intent, Resize};
use crate::plan::life_cycle::stopped;
use crate::plan::pools::interface::Unfinished;
use crate::plan::run::reversal::{given_up, reversed};

impl Case<'_> {
    /// The same command again.
    pub fn carry_on(&self, record: &Record) -> Ruling {
        if self.view.is_paused_by_operator() {
            return Err(self.paused());
        }
        if record.stopped_for() == Some(StopCause::Canary) {
            return self.stay_at_canary();
        }
        self.continued(record.clone())
    }

    fn stay_at_canary(&self) -> Ruling {
        let id = self.view.id;
        let mut outcome = Outcome::ok(Verdict::Paused, format!("{id} stays at its canary"));
        outcome.hints = stopped::notes(self.view);
        Ok(Admission::Settled(outcome.hint(format!("to go on: {}", self.how_to_go_on()))))
    }

    pub fn continued(&self, mut record: Record) -> Ruling {
        let (goal, id) = (self.goal, self.view.id);
        if let (Some(name), Some(bare)) = (&goal.new_name, &record.bare)
            && ![&bare.source.name, &bare.target.name].contains(&name)
        {
            let successor = &bare.target.name;
            return Err(Problem::new(format!("{id} is being rolled to the set {successor}, not to {name}")));
        }
        let mut given = goal.options.clone();
        if record.bare.as_ref().is_some_and(|bare| bare.cleaning) || record.is_abort() && record.bare.is_some() {
            given.cleanup = None;
        }
        if is_aborting(&record) {
            record.options = given.over(&record.options).without_gates();
            return hold(record);
        }
        // A rollback keeps only to the windows on its own command line.
        if matches!(goal.intent, Intent::Rollback(_)) {
            record.options = record.options.without_windows();
        }
        // With no drain there is no moved Pod left to verify.
        record.options.verify &= given.drain != Some(false);
        check_is_given(goal, self.view, &record)?;
        if self.view.desired() == 0 && record.failure().is_some() && !record.began_empty && record.replacing.is_none() {
            return Err(empty_pool::emptied(self.view, &record));
        }
        if changes_canary(&given, &record.options) {
            record.canary_passed = false;
            results::forget_canary(&mut record);
        }
        record.options = given.over(&record.options);
        record.options.has_brake &= !goal.skip_while;
        if goal.skip_check {
            record.options.check = false;
            record.options.verify = given.verify;
            record.checked.clear();
        }
        // A check works without a canary; a soak or a stop would be ignored.
        let taken_over = self.current.as_ref().is_some_and(|current| current.by_controller);
        if taken_over || record.options.soak.is_some() || record.options.verify || record.options.stop_after_canary {
            imply_canary(&mut record.options);
        }

        // A `replace` makes no revision, and must not change what the present one says.
        if record.replacing.is_none() {
            record.target.change_cause = goal.change_cause.clone().or(record.target.change_cause);
        }
        hold(record)
    }

    pub fn reverse(&self, record: &Record) -> Ruling {
        let mut reversal = reversed(self.goal, self.view, record);
        if reversal.is_abort() {
            reversal.options = self.goal.options.over(&reversal.options).without_gates();
            reversal.target.change_cause = self.goal.change_cause.clone().or(reversal.target.change_cause);
            if reversal.bare.is_some() && reversal.options.cleanup == Some(Cleanup::Rename) {
                reversal.options.cleanup = Some(Cleanup::Delete);
            }
        }
        hold(reversal)
    }

    pub fn resume(&self) -> Ruling {
        let id = self.view.id;
        check_expected_target(self.goal, self.view)?;
        match &self.current {
            Some(Unfinished { record, .. }) => {
                let given = &self.goal.options;
                let repeats_the_stop = given.stop_after_canary && !changes_canary(given, &record.options);
                let adds_a_check = given.check && !record.options.check;
                if record.stopped_for() == Some(StopCause::Canary) && repeats_the_stop && !adds_a_check {
                    return self.stay_at_canary();
                }
                let mut record = record.clone();
                let is_approved = record.canary_passed || record.stopped_for() == Some(StopCause::Canary);
                record.options.stop_after_canary &= !is_approved;
                self.continued(record)
            }
            None if self.view.state() == State::Paused => hold(self.in_place()),
            None => self.nothing(format!("{id} has no unfinished rollout to resume")),
        }
    }

    pub fn pause(&self) -> Ruling {
        let (id, state, park) = (self.view.id, self.view.state(), self.goal.options.park);
        let nothing = || format!("{id} has no unfinished rollout to pause");
        match &self.current {
            Some(current) if state == State::Paused && !self.has_more_to_do_for(&current.record) => {
                let paused = Outcome::ok(Verdict::Paused, format!("the rollout of {id} has stopped"));
                Ok(Admission::Settled(Outcome { hints: stopped::effect_on_shoot(self.view), ..paused }))
            }
            Some(current) => {
                let mut record = current.record.clone();
                record.options.park = park.or(record.options.park);
                hold(record)
            }
            None if state == State::Held => self.nothing(nothing()),
            // Taking hold to scrub a leftover record would end with the pool paused.
            None => settled(Verdict::Unchanged, nothing()),
        }
    }

    /// Whether `pause` would change anything in a pool that is paused already.
    fn has_more_to_do_for(&self, record: &Record) -> bool {
        let is_to_be_held = self.goal.options.park == Some(Park::Held) && self.pool.has_controller();
        // A record of version 1 or 2 may belong to a pool that is paused on a target which has not passed.
        let would_grow_unproven = self.pool.has_controller()
            && record.stopped_short_of_proof()
            && !self.view.is_parked_on_source()
            && self.view.target.is_some_and(SetView::is_live);
        is_to_be_held || would_grow_unproven || record.is_untidy()
    }

    pub fn release(&self, finish: bool) -> Ruling {
        let id = self.view.id;
        let ways_out = |problem: Problem| {
            problem.hint(format!(
                "to finish it: {}; to reverse it: `mcmctl rolling-update {id} --rollback`",
                self.how_to_go_on()
            ))
        };
        if !self.has_leftovers() && self.view.state() == State::Released {
            return self.nothing(format!("{id} is released"));
        }
        // A release judges no machine and waits for none.
        let at_once = |mut record: Record| {
            record.options = Options { min_ready: Some(Duration::ZERO), drain: None, ..record.options.without_gates() };
            hold(record)
        };
        let Some(Unfinished { record, by_controller }) = &self.current else { return at_once(self.in_place()) };
        // The controller would go by the template, and so forwards again.
        let is_undoing_update = self.view.is_undoing_gardeners_update();
        let record = &if is_undoing_update { given_up(record) } else { record.clone() };
        let is_complete = self.view.is_complete() && !is_undoing_update;
        let is_being_deleted = self.view.head.meta.deleted.is_some();
        let needs_mcmctl = !self.pool.has_controller() || record.replacing.is_some() && !is_being_deleted;
        if needs_mcmctl && !is_complete {
            return Err(ways_out(Problem::new(format!("{id} is in mid-rollout, and no controller would finish it"))));
        }
        let target_is_empty = self.view.target.is_none_or(|target| !target.is_live());
        if self.view.is_parked_on_source() && target_is_empty && !finish {
            return at_once(reversed(self.goal, self.view, record));
        }
        let was_reverted = *by_controller && record.is_abort();
        let has_passed = record.is_abort() || !gates::is_open(self.view, record) && record.failure().is_none();
        let promotes_nothing = was_reverted || is_complete && has_passed || is_being_deleted;
        if finish || promotes_nothing {
            return at_once(record.clone());
        }
        let message = match is_complete {
            true => format!("{} has not passed the gates of {id}", record.describe_target()),
            false => format!("{id} is in mid-rollout, and the controller would finish it with no gates"),
        };
        Err(ways_out(Problem::new(message)).hint(format!("to release it all the same: `mcmctl release {id} --finish`")))
    }

    /// Holds a rollout that has stopped or died at its new size.
    pub fn scale(&self, resize: &Resize) -> Ruling {
        let (id, view) = (self.view.id, self.view);
        if view.desired() != resize.replicas {
            check_resize(resize, view)?;
        }
        let Some(Unfinished { record, .. }) =
            self.current.as_ref().filter(|_| view.state() == State::Held || stopped::is_stopped(view))
        else {
            return Err(
                Problem::new(format!("the rollout of {id} has gone on meanwhile")).hint("run the command again")
            );
        };
        let mut record = record.clone();

        if let Some(bare) = &mut record.bare {
            bare.resize(resize.replicas);
        }
        hold(record)
    }
}

/// Whether the flags ask for another canary, soak or verification than the one that may have passed.
fn changes_canary(given: &Options, remembered: &Options) -> bool {
    let other_size = given.canary.is_some() && given.canary != remembered.canary;
    other_size || given.verify && !remembered.verify || given.soak.is_some() && given.soak != remembered.soak
}
