//! Reports each pool's result, and remembers the first failure, which is the command's exit code.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::job::Job;
use crate::driver::observer::Observer;
use crate::model::event::{Event, Outcome, Preview, Report, Verdict};
use crate::model::pool::PoolId;
use crate::model::problem::{Exit, Problem};
use crate::model::values::Approval;
use crate::plan::approval;

pub type PoolResult = Report;

pub struct Results<'a> {
    observer: &'a Observer,
    dry_run: bool,
    first_failure: Cell<Option<Exit>>,
    /// The approvals of the pools whose outcome was settled in validation, until their results are reported.
    settled: RefCell<BTreeMap<PoolId, Option<Approval>>>,
}

impl<'a> Results<'a> {
    pub fn new(observer: &'a Observer, dry_run: bool) -> Self {
        Self { observer, dry_run, first_failure: Cell::new(None), settled: RefCell::default() }
    }

    /// The command's exit code so far.
    pub fn exit(&self) -> Exit {
        self.first_failure.get().unwrap_or(Exit::Done)
    }

    pub fn note_exit(&self, exit: Exit) {
        if exit != Exit::Done && self.first_failure.get().is_none() {
            self.first_failure.set(Some(exit));
        }
    }

    /// The pool's result may be hours away, and must not approve a template that someone gives it meanwhile.
    pub fn settle_approval(&self, job: &Job) {
        self.settled.borrow_mut().insert(job.id.clone(), self.approval_now(job, &job.id));
    }

    fn approval_now(&self, job: &Job, id: &PoolId) -> Option<Approval> {
        self.observer.pools.view(id, |view| approval::for_result(&job.goal, view)).flatten()
    }

    pub fn refuse(&self, job: &Job, problem: Problem) -> PoolResult {
        self.conclude(job, &job.id, Outcome::not_begun(problem))
    }

    /// Reports the outcome with the state that the pool is left in. `id` is the name that the pool has by now.
    pub fn conclude(&self, job: &Job, id: &PoolId, outcome: Outcome) -> PoolResult {
        let (pools, exit) = (&self.observer.pools, outcome.exit);
        let (state, revision) = pools.view(id, |view| (view.state(), view.revision())).unzip();
        let mut report = Report::new(outcome, state, revision);
        if self.dry_run && exit == Exit::Done {
            report.preview = Some(Preview::at_rest(pools.view(id, |view| view.counts()).unwrap_or_default()));
        } else if exit == Exit::Done && report.result != Verdict::Skipped {
            report.approval = self.settled.borrow_mut().remove(id).unwrap_or_else(|| self.approval_now(job, id));
        }
        self.report(job, report, exit)
    }

    pub fn report(&self, job: &Job, report: Report, exit: Exit) -> PoolResult {
        self.note_exit(exit);
        let report = Report { dry_run: self.dry_run, ..report };
        self.observer.session.reporter.event(Some(&job.id), Event::Result(Box::new(report.clone())));
        report
    }
}
