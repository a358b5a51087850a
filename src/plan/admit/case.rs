//! One command on one pool, and the answers that any command can get.

use crate::model::event::{Outcome, Verdict};
use crate::model::objects::Template;
use crate::model::pool::PoolView;
use crate::model::problem::Problem;
use crate::model::stored::record::{Options, Purpose, Record, Side};
use crate::model::values::{Amount, Time};
use crate::plan::advice;
use crate::plan::goal::Goal;
use crate::plan::pools::interface::{Pool, Unfinished};

pub enum Admission {
    /// There is nothing to write.
    Settled(Outcome),
    Hold(Box<Record>),
}

pub type Ruling = Result<Admission, Problem>;

pub fn hold(record: Record) -> Ruling {
    Ok(Admission::Hold(Box::new(record)))
}

pub fn settled(verdict: Verdict, message: String) -> Ruling {
    Ok(Admission::Settled(Outcome::ok(verdict, message)))
}

pub struct Case<'a> {
    pub goal: &'a Goal,
    pub view: &'a PoolView<'a>,
    pub pool: &'a dyn Pool,
    pub current: Option<Unfinished>,
    pub now: Time,
}

impl Case<'_> {
    /// Nothing to do, unless a rollout that someone else ended has left its record behind.
    pub fn nothing(&self, message: String) -> Ruling {
        if self.has_leftovers() && self.current.is_none() {
            return hold(self.in_place());
        }
        let Some(Unfinished { record, .. }) = &self.current else { return settled(Verdict::Unchanged, message) };
        let message = format!("{message}, but it has an unfinished {}", record.describe_kind());
        let outcome = Outcome::ok(Verdict::Unchanged, message)
            .hint(format!("see how that stands: `mcmctl status {}`", self.view.id));
        Ok(Admission::Settled(outcome))
    }

    pub fn how_to_go_on(&self) -> String {
        advice::how_to_go_on(self.view, self.view.is_guarded(), self.now)
    }

    pub fn has_leftovers(&self) -> bool {
        self.view.record.is_some() || self.view.detached().chain(self.view.withdrawn()).next().is_some()
    }

    /// A rollout to the template that the pool has.
    pub fn in_place(&self) -> Record {
        let mut record = Record::new(Purpose::UPDATE, self.live_side(), self.live_side());
        record.options = self.goal.options.clone().without_gates();
        record
    }

    pub fn live_side(&self) -> Side {
        Side::new(self.plain(self.view.template()), self.view.head.change_cause())
    }

    pub fn plain(&self, template: &Template) -> Template {
        self.pool.plain_template(self.goal, self.view, template)
    }

    pub fn paused(&self) -> Problem {
        let id = self.view.id;
        Problem::paused_by_operator(id).hint(format!("to lift the pause and go on: {}", self.how_to_go_on()))
    }
}

/// A soak, a command and a stop all need a canary to apply to.
pub fn imply_canary(options: &mut Options) {
    if options.soak.is_some() || options.check || options.verify || options.stop_after_canary {
        options.canary.get_or_insert(Amount::Count(1));
    }
}

pub fn is_aborting(record: &Record) -> bool {
    record.is_abort() || record.bare.as_ref().is_some_and(|bare| bare.abort_asked)
}
