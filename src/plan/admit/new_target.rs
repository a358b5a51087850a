//! The commands that name a template to go to: `--class`, `-f`, `--restart` and `rollback`.

use super::case::{Admission, Case, Ruling, hold, imply_canary, is_aborting};
use super::refusals::refuse_if_managed;
use crate::model::event::{Outcome, Verdict};
use crate::model::objects::Template;
use crate::model::problem::Problem;
use crate::model::stored::history;
use crate::model::stored::record::{Purpose, Record, Side, StopCause};
use crate::plan::goal::Intent;
use crate::plan::pools::interface::Unfinished;

impl Case<'_> {
    /// An ID counts as spent while history shows it, unless a rollback has undone it.
    pub fn has_restarted(&self, restart: &str) -> Result<bool, Problem> {
        if let Some(Unfinished { record, .. }) = &self.current {
            return Ok([&record.source, &record.target].iter().all(|side| side.template.restart_id() == Some(restart)));
        }
        let revisions = self.view.revisions()?;
        let undone = revisions.last().is_some_and(|last| last.rollback);
        Ok(!undone && revisions.iter().any(|entry| entry.template.restart_id() == Some(restart)))
    }

    /// A restart copies the live template. In mid-rollout that is the unproven one, so it is not built on unasked.
    pub fn restart(&self, id: &str, purpose: Purpose) -> Ruling {
        if self.view.is_undoing_gardeners_update() {
            let id = self.view.id;
            let problem = Problem::new(format!("{id} is on its way back from an update that the Shoot still asks for"));
            return Err(problem.hint(format!("to finish that first: {}", self.how_to_go_on())));
        }
        let template = self.view.template().with_restart(id);
        match &self.current {
            Some(Unfinished { record, .. })
                if !self.goal.take_over && !record.source.template.with_restart(id).same_machines(&template) =>
            {
                Err(self.unfinished(record))
            }
            _ => self.toward(template, purpose),
        }
    }

    /// The refusal of a new target, with the ways out.
    pub fn unfinished(&self, record: &Record) -> Problem {
        let id = self.view.id;
        let refusal = Problem::new(format!("{id} has an unfinished {}", record.describe_kind()))
            .hint(format!("to finish it: {}", self.how_to_go_on()));
        if is_aborting(record) {
            refusal
        } else {
            refusal.hint(format!("to reverse it: `mcmctl rolling-update {id} --rollback`"))
        }
    }

    pub fn toward(&self, template: Template, purpose: Purpose) -> Ruling {
        self.toward_side(Side::new(template, None), purpose)
    }

    fn toward_side(&self, mut target: Side, purpose: Purpose) -> Ruling {
        let wanted = self.plain(&target.template);
        let Some(Unfinished { record, by_controller }) = &self.current else {
            if wanted.same_machines(&self.plain(self.view.template())) {
                target.change_cause = self.view.head.change_cause();
            }
            return self.start(self.live_side(), target, purpose);
        };
        let undoing_this =
            record.is_abort() && record.failure().is_some() && wanted.same_machines(&record.source.template);
        let abort_asked = record.bare.as_ref().is_some_and(|bare| bare.abort_asked);
        if undoing_this {
            return self.carry_on(record);
        }
        if wanted.same_machines(&record.target.template) && !abort_asked {
            let mut record = record.clone();
            record.target.template = record.target.template.with_settings_of(&wanted);
            return self.carry_on(&record);
        }
        let failed = record.stopped_for().is_some_and(StopCause::is_failure) && !self.view.is_paused_by_operator();
        if record.bare.is_some() || !(*by_controller || failed || self.goal.take_over) {
            return Err(self.unfinished(record));
        }
        // Going to the source is an abort. As a new rollout it would put the proven machines behind the gates, and
        // make the template that is being given up the one to fall back on.
        if !record.is_abort() && wanted.same_machines(&record.source.template) {
            if !failed {
                self.check_may_replace(&purpose)?;
            }
            let mut record = record.clone();
            record.source.template = record.source.template.with_settings_of(&wanted);
            return self.reverse(&record);
        }
        let mut ruling = self.start(record.proven_side().clone(), target, purpose);
        // A restart keeps the class of the rollout that it replaces, so going back would still undo that.
        if let (Ok(Admission::Hold(restart)), Intent::Restart(_)) = (&mut ruling, &self.goal.intent)
            && record.purpose.is_by_controller()
        {
            restart.purpose.credit_to_controller();
        }
        ruling
    }

    /// A new rollout, if it would change anything.
    fn start(&self, source: Side, mut target: Side, purpose: Purpose) -> Ruling {
        let (goal, view) = (self.goal, self.view);
        target.change_cause = goal.change_cause.clone().or(target.change_cause);
        let mut record = Record::new(purpose, source, target);
        record.options = goal.options.clone();

        imply_canary(&mut record.options);
        if !self.pool.describe(goal, view, &mut record)? {
            return self.nothing(format!("{} is up to date, on class {}", view.id, view.template().class()));
        }
        self.check_may_replace(&record.purpose)?;
        hold(record)
    }

    /// Refuses a new template for a pool that a person has paused, or that another tool manages.
    fn check_may_replace(&self, purpose: &Purpose) -> Result<(), Problem> {
        let (goal, view) = (self.goal, self.view);
        let replaces_ours = view.record.is_some() && goal.take_over;
        if view.is_paused_by_operator() && !purpose.is_rollback() && !replaces_ours {
            return Err(self.paused());
        }
        match goal.intent {
            Intent::Restart(_) => Ok(()),
            _ => refuse_if_managed(view, goal.allow_managed, "a new template"),
        }
    }

    /// The update that is being taken back may never have reached this pool, whose revision before would be an older one.
    pub fn leave_at_rest(&self) -> Ruling {
        let id = self.view.id;
        let way_back = match self.to_revision(None) {
            Ok(_) => format!("to take it back a revision: `mcmctl rollback {id}`"),
            Err(_) => format!("to see its revisions: `mcmctl history {id}`"),
        };
        let problem = Problem::new(format!("{id} has no unfinished rollout, and goes back only if it is named"));
        Ok(Admission::Settled(Outcome::of(Verdict::Refused, problem.hint(way_back))))
    }

    pub fn to_revision(&self, number: Option<u64>) -> Ruling {
        let id = self.view.id;
        let revisions = self.view.revisions()?;
        let wanted = match (number, revisions.as_slice()) {
            (Some(number), _) => history::find(&revisions, number)?,
            (None, [.., last]) if last.rollback => {
                let message = format!("the last change to {id} was a rollback; another would undo it");
                return Err(Problem::new(message).hint(format!(
                    "choose from `mcmctl history {id}`, and run `mcmctl rollback {id} --to-revision N`"
                )));
            }
            (None, all) => {
                let mut earlier = all.iter().rev().skip(1);
                let finished = earlier.find(|revision| !revision.given_up);
                finished.ok_or_else(|| Problem::new(format!("{id} has no earlier revision to go back to")))?
            }
        };
        if let Some(Unfinished { record, .. }) = &self.current
            && record.replaces_machines()
            && wanted.template.same_machines(&record.proven_side().template)
        {
            return if is_aborting(record) { self.continued(record.clone()) } else { self.reverse(record) };
        }
        if self.current.is_none() && wanted.template.same_machines(&self.plain(self.view.template())) {
            return self
                .nothing(format!("{id} has the template of revision {} already", number.unwrap_or(wanted.revision)));
        }
        let side = Side::new(wanted.template.clone(), wanted.change_cause.clone());
        self.toward_side(side, Purpose::Rollback { revision_given: number.is_some() })
    }
}
