//! The commands that name no new target: they continue, reverse, pause or release the rollout that is under way.

use super::unfinished::{Unfinished, reversed};
use super::{Admission, Asking, Decision, hold, imply_canary, is_aborting, settled};
use crate::model::event::{Outcome, Verdict};
use crate::model::problem::Problem;
use crate::model::record::{Cleanup, Record, Stop};
use crate::model::view::State;

impl Asking<'_> {
    /// The same command again.
    pub(super) fn carry_on(&self, record: &Record) -> Decision {
        let id = self.view.id;
        if self.view.is_paused_by_operator() {
            return Err(self.paused());
        }
        if record.stop == Some(Stop::Canary) {
            let outcome = Outcome::ok(Verdict::Paused, format!("{id} stays at its canary"));
            return Ok(Admission::Settled(outcome.hint(format!("to go on: `mcmctl resume {id}`"))));
        }
        self.continued(record.clone())
    }

    fn continued(&self, mut record: Record) -> Decision {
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
        if record.options.check && !given.check && !goal.skip_check {
            return Err(Problem::new(format!("the rollout of {id} has a check, and its command is never stored"))
                .hint("pass it again with --check, or go on without it with --skip-check"));
        }
        if given.canary.is_some_and(|canary| Some(canary) != record.options.canary) {
            record.canary_passed = false;
        } else if record.canary_passed && !record.options.stop_after_canary {
            // The stop has been passed; running the first command again does not bring it back.
            given.stop_after_canary = false;
        }
        record.options = given.over(&record.options);
        record.options.check &= !goal.skip_check;
        // A check works without a canary; a soak or a stop would be ignored.
        let taken_over = self.current.as_ref().is_some_and(|current| current.by_controller);
        if taken_over || record.options.soak.is_some() || record.options.stop_after_canary {
            imply_canary(&mut record.options);
        }
        record.failure = None;
        record.target.change_cause = goal.change_cause.clone().or(record.target.change_cause);
        hold(record)
    }

    pub(super) fn reverse(&self, record: &Record) -> Decision {
        let mut reversal = reversed(self.view, record);
        if reversal.is_abort() {
            reversal.options = self.goal.options.over(&reversal.options).without_gates();
            reversal.target.change_cause = self.goal.change_cause.clone().or(reversal.target.change_cause);
            if reversal.bare.is_some() && reversal.options.cleanup == Some(Cleanup::Rename) {
                reversal.options.cleanup = Some(Cleanup::Delete);
            }
        }
        hold(reversal)
    }

    pub(super) fn resume(&self, revision: Option<u64>) -> Decision {
        let (id, going_to) = (self.view.id, self.view.revision());
        if let Some(asked) = revision.filter(|asked| *asked != going_to) {
            return Err(Problem::new(format!("{id} is going to revision {going_to}, not {asked}"))
                .hint(format!("see what changed: `mcmctl history {id}`")));
        }
        match &self.current {
            Some(Unfinished { record, .. }) => {
                let mut record = record.clone();
                record.options.stop_after_canary &= !record.canary_passed;
                self.continued(record)
            }
            None if self.view.state() == State::Paused => hold(self.in_place()),
            None => self.nothing(format!("{id} has no unfinished rollout to resume")),
        }
    }

    pub(super) fn pause(&self) -> Decision {
        let (id, state) = (self.view.id, self.view.state());
        let nothing = || format!("{id} has no unfinished rollout to pause");
        match &self.current {
            Some(_) if state == State::Paused => settled(Verdict::Paused, format!("{id} is paused")),
            Some(current) => hold(current.record.clone()),
            None if state == State::Held => self.nothing(nothing()),
            // Taking hold to scrub a leftover record would end with the pool paused.
            None => settled(Verdict::Unchanged, nothing()),
        }
    }

    pub(super) fn release(&self, finish: bool) -> Decision {
        let id = self.view.id;
        let ways_out = |problem: Problem| {
            problem.hint(format!(
                "to finish it: `mcmctl resume {id}`; to reverse it: `mcmctl rolling-update {id} --rollback`"
            ))
        };
        if self.view.record.is_none() && self.view.state() == State::Released {
            return self.nothing(format!("{id} is released"));
        }
        let Some(Unfinished { record, .. }) = &self.current else { return hold(self.in_place()) };
        if self.view.is_complete() {
            return hold(Record { options: record.options.clone().without_gates(), ..record.clone() });
        }
        if self.view.deployment.is_none() {
            return Err(ways_out(Problem::new(format!("{id} is in mid-rollout, and no controller would finish it"))));
        }
        if !finish && self.view.head.meta.deleted.is_none() {
            let message = format!("{id} is in mid-rollout, and the controller would finish it with no gates");
            return Err(ways_out(Problem::new(message)).hint(format!("to let it: `mcmctl release {id} --finish`")));
        }
        hold(record.clone())
    }
}
