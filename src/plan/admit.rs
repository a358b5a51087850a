//! Decides what a command means for the pool as it stands: nothing to do, a refusal, or the record to take hold with.

mod ongoing;
mod refusals;
mod unfinished;

use self::refusals::{check_options, check_pool};
use self::unfinished::Unfinished;
use super::goal::{Goal, Intent};
use super::rules::Rules;
use super::{storage, successor};
use crate::model::event::{Outcome, Verdict};
use crate::model::objects::template::Template;
use crate::model::pool::view::PoolView;
use crate::model::problem::Problem;
use crate::model::stored::history;
use crate::model::stored::record::{Options, Purpose, Record, Side, Stop};
use crate::model::values::bound::Amount;
use crate::model::values::time::Time;

pub use self::refusals::refuse_if_managed;
pub use self::unfinished::{check_stored_data, own_strategy, reversed};

pub enum Admission {
    Settled(Outcome),
    Hold(Box<Record>),
}

type Decision = Result<Admission, Problem>;

fn hold(record: Record) -> Decision {
    Ok(Admission::Hold(Box::new(record)))
}

fn settled(verdict: Verdict, message: String) -> Decision {
    Ok(Admission::Settled(Outcome::ok(verdict, message)))
}

pub fn admit(goal: &Goal, view: &PoolView, now: Time) -> Decision {
    check_stored_data(view)?;
    if goal.intent.rolls() {
        check_pool(goal, view)?;
    }
    let asking = Asking { goal, view, current: Unfinished::of(view) };
    let mut admission = asking.decide(now)?;
    if let Admission::Hold(record) = &mut admission {
        if view.deployment.is_some() {
            record.strategy = own_strategy(view)?;
        }
        let desired = match &goal.intent {
            Intent::Scale(resize) => resize.replicas,
            _ => Rules::new(view, Some(record))?.bounds.desired,
        };
        let is_new = record.run.is_empty();
        record.began_empty = desired == 0 && (is_new || record.began_empty);
        record.run.clone_from(&goal.run);
        record.paused_strategy = serde_json::Value::Null;
        record.paused_with = None;
        record.stop = None;
        let stays_stopped = matches!(goal.intent, Intent::Pause { .. } | Intent::Scale(_));
        record.pause_asked = stays_stopped && view.is_paused_by_operator();
        record.parked_revision = record.parked_revision.filter(|_| stays_stopped);
        record.resizing =
            record.resizing.filter(|_| matches!(goal.intent, Intent::Pause { stale: true } | Intent::Scale(_)));
        check_options(goal, view, record)?;
        storage::check_room(goal, view, record, desired)?;
    }
    Ok(admission)
}

struct Asking<'a> {
    goal: &'a Goal,
    view: &'a PoolView<'a>,
    current: Option<Unfinished>,
}

impl Asking<'_> {
    fn decide(&self, now: Time) -> Decision {
        let (id, live) = (self.view.id, self.view.template());
        let current = self.current.as_ref().map(|current| &current.record);
        match (&self.goal.intent, current) {
            (Intent::Class(class), _) => self.toward(live.with_class(class), Purpose::Update),
            (Intent::Manifest(wanted), _) => {
                // Dropping the note of an earlier restart would replace every machine again.
                let kept = live.restart_id().filter(|_| wanted.template.restart_id().is_none());
                self.toward(
                    kept.map_or_else(|| wanted.template.clone(), |id| wanted.template.with_restart(id)),
                    Purpose::Update,
                )
            }
            (Intent::Restart(Some(restart)), _) if self.has_restarted(restart)? => {
                self.nothing(format!("{id} has had the restart {restart}"))
            }
            (Intent::Restart(Some(restart)), _) => self.restart(restart, Purpose::Update),
            (Intent::Restart(None), Some(record)) if record.purpose == Purpose::Restart => self.carry_on(record),
            (Intent::Restart(None), _) => self.restart(&now.with_millis(), Purpose::Restart),
            (Intent::Abort | Intent::Rollback(None), Some(record)) if is_aborting(record) => {
                self.continued(record.clone())
            }
            (Intent::Rollback(None), Some(record)) if record.purpose == Purpose::Rollback && !record.revision_given => {
                self.carry_on(record)
            }
            (Intent::Abort | Intent::Rollback(None), Some(record)) => self.reverse(record),
            (Intent::Abort, None) => self.nothing(format!("{id} has no unfinished rollout to reverse")),
            (Intent::Rollback(number), _) => self.to_revision(*number),
            (Intent::Resume { revision }, _) => self.resume(*revision),
            (Intent::Pause { .. }, _) => self.pause(),
            (Intent::Release { finish }, _) => self.release(*finish),
            (Intent::Scale(resize), _) => self.scale(resize),
        }
    }

    /// Nothing to do, unless a rollout that someone else ended has left its record behind.
    fn nothing(&self, message: String) -> Decision {
        if self.view.record.is_some() && self.current.is_none() {
            return hold(self.in_place());
        }
        settled(Verdict::Unchanged, message)
    }

    /// A rollout to the template that the pool has.
    fn in_place(&self) -> Record {
        let mut record = Record::new(Purpose::Update, self.live_side(), self.live_side());
        record.options = self.goal.options.clone().without_gates();
        record
    }

    fn live_side(&self) -> Side {
        Side::new(self.plain(self.view.template()), self.view.head.change_cause())
    }

    fn plain(&self, template: &Template) -> Template {
        match self.view.deployment {
            Some(_) => template.clone(),
            None => template.with_label(&successor::label_key(self.goal, self.view), None),
        }
    }

    /// An ID counts as spent while history shows it, unless a rollback has undone it.
    fn has_restarted(&self, restart: &str) -> Result<bool, Problem> {
        if let Some(Unfinished { record, .. }) = &self.current {
            return Ok([&record.source, &record.target].iter().all(|side| side.template.restart_id() == Some(restart)));
        }
        let revisions = self.view.revisions()?;
        let undone = revisions.last().is_some_and(|last| last.rollback);
        Ok(!undone && revisions.iter().any(|entry| entry.template.restart_id() == Some(restart)))
    }

    /// A restart copies the live template. In mid-rollout that is the unproven one, so it is not built on unasked.
    fn restart(&self, id: &str, purpose: Purpose) -> Decision {
        let template = self.view.template().with_restart(id);
        match &self.current {
            Some(Unfinished { record, by_controller: false })
                if !self.goal.take_over && !record.source.template.with_restart(id).same_machines(&template) =>
            {
                Err(self.unfinished(record))
            }
            _ => self.toward(template, purpose),
        }
    }

    /// The refusal of a new target, with the ways out.
    fn unfinished(&self, record: &Record) -> Problem {
        let (id, from, to) = (self.view.id, record.source.template.class(), record.target.template.class());
        let mut refusal = Problem::new(format!("{id} has an unfinished rollout from class {from} to class {to}"))
            .hint(format!("to finish it: `mcmctl resume {id}`"));
        if !is_aborting(record) {
            refusal = refusal.hint(format!("to reverse it: `mcmctl rolling-update {id} --rollback`"));
        }
        let replace = "to go to the new target instead: repeat this command with --take-over";
        if record.bare.is_some() { refusal } else { refusal.hint(replace) }
    }

    fn toward(&self, template: Template, purpose: Purpose) -> Decision {
        self.toward_side(Side::new(template, None), purpose)
    }

    fn toward_side(&self, mut target: Side, purpose: Purpose) -> Decision {
        let wanted = self.plain(&target.template);
        let Some(Unfinished { record, by_controller }) = &self.current else {
            if wanted.same_machines(&self.plain(self.view.template())) {
                target.change_cause = self.view.head.change_cause();
            }
            return self.start(self.live_side(), target, purpose);
        };
        let undoing_this =
            record.is_abort() && record.failure.is_some() && wanted.same_machines(&record.source.template);
        let abort_asked = record.bare.as_ref().is_some_and(|bare| bare.abort_asked);
        if undoing_this {
            return self.carry_on(record);
        }
        if wanted.same_machines(&record.target.template) && !abort_asked {
            let mut record = record.clone();
            record.target.template = record.target.template.with_settings_of(&wanted);
            return self.carry_on(&record);
        }
        let failed = record.stop == Some(Stop::Failed) && !self.view.is_paused_by_operator();
        if record.bare.is_some() || !(*by_controller || failed || self.goal.take_over) {
            return Err(self.unfinished(record));
        }
        // Going to the source is an abort. As a new rollout it would put the proven machines behind the gates, and
        // make the template that is being given up the one to fall back on.
        if !record.is_abort() && wanted.same_machines(&record.source.template) {
            if !failed {
                self.check_may_replace(purpose)?;
            }
            let mut record = record.clone();
            record.source.template = record.source.template.with_settings_of(&wanted);
            return self.reverse(&record);
        }
        self.start(record.proven_side().clone(), target, purpose)
    }

    /// A new rollout, if it would change anything.
    fn start(&self, source: Side, mut target: Side, purpose: Purpose) -> Decision {
        let (goal, view) = (self.goal, self.view);
        target.change_cause = goal.change_cause.clone().or(target.change_cause);
        let mut record = Record::new(purpose, source, target);
        record.options = goal.options.clone();
        record.revision_given = matches!(goal.intent, Intent::Rollback(Some(_)));
        imply_canary(&mut record.options);
        let changes = match view.deployment {
            Some(_) => !view.template().same_entirely(&record.target.template),
            None => successor::describe(goal, view, &mut record)?,
        };
        if !changes {
            return self.nothing(format!("{} is up to date, on class {}", view.id, view.template().class()));
        }
        if let Some(deployment) = view.deployment
            && !deployment.selector.matches(&record.target.template.labels())
        {
            let selector = &deployment.selector;
            return Err(Problem::new(format!("the new template's labels do not match the selector {selector}")));
        }
        self.check_may_replace(purpose)?;
        hold(record)
    }

    /// Refuses a new template for a pool that a person has paused, or that another tool manages.
    fn check_may_replace(&self, purpose: Purpose) -> Result<(), Problem> {
        let (goal, view) = (self.goal, self.view);
        let replaces_ours = view.record.is_some() && goal.take_over;
        if view.deployment.is_some() && view.is_paused_by_operator() && purpose != Purpose::Rollback && !replaces_ours {
            return Err(self.paused());
        }
        match goal.intent {
            Intent::Restart(_) => Ok(()),
            _ => refuse_if_managed(view, goal.allow_managed, "a new template"),
        }
    }

    fn paused(&self) -> Problem {
        let id = self.view.id;
        Problem::paused_by_operator(id).hint(format!("to lift the pause and go on: `mcmctl resume {id}`"))
    }

    fn to_revision(&self, number: Option<u64>) -> Decision {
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
        self.toward_side(side, Purpose::Rollback)
    }
}

fn imply_canary(options: &mut Options) {
    if options.soak.is_some() || options.check || options.stop_after_canary {
        options.canary.get_or_insert(Amount::Count(1));
    }
}

fn is_aborting(record: &Record) -> bool {
    record.is_abort() || record.bare.as_ref().is_some_and(|bare| bare.abort_asked)
}
