//! Runs the validated jobs of a command, a few at a time, each under its pool's Lease.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use futures::{StreamExt, stream};
use tokio::sync::{Mutex, watch};

use super::deferral::Deferral;
use super::job::{Job, Order};
use super::results::{PoolResult, Results};
use super::validation::Ready;
use super::{guarded, stray_marks};
use crate::driver::observer::Observer;
use crate::driver::permits::{PermitWatch, Questions};
use crate::driver::prerequisites::classes;
use crate::driver::preview::Previews;
use crate::driver::reporter::Progress;
use crate::driver::rollout::lease::Vacancy;
use crate::driver::rollout::runner::Runner;
use crate::manifest::Manifest;
use crate::model::event::{Outcome, Report, Verdict};
use crate::model::pool::PoolId;
use crate::model::problem::{Exit, Problem};
use crate::model::stored::record::Permits;
use crate::plan::admit::Admission;
use crate::plan::closure::Closure;
use crate::plan::gardener::surge;
use crate::plan::gates;

pub struct Rollouts<'a> {
    pub observer: &'a Rc<Observer>,
    pub order: &'a Order,
    pub results: &'a Results<'a>,
    pub previews: Previews,
    /// The pools that are replacing machines now.
    pub rolling: watch::Sender<Vec<PoolId>>,
    /// The MachineClasses that have yet to be created.
    pub new_classes: Mutex<Vec<&'a Manifest>>,
    /// The first pool that has to wait for its window. No other is started after it.
    pub deferral: RefCell<Option<Deferral>>,
}

/// Each wave of a command's pools has ended before the next begins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Wave {
    Usual,
    /// An empty pool can try no class, so it takes one only when the others have.
    Empty,
    /// The command only says why it leaves these alone, which stops nothing.
    LeftAlone,
}

impl Rollouts<'_> {
    /// Each pool's result, in the order of the jobs; `None` for one that was never started.
    pub async fn run_all(&self, mut validated: Vec<Result<Ready, Problem>>) -> Vec<Option<PoolResult>> {
        for (job, ready) in self.order.jobs.iter().zip(&validated) {
            if matches!(ready, Ok(Ready::Admitted { admission: Admission::Settled(_), .. })) {
                self.results.settle_approval(job);
            }
        }
        // A guard begins no zone while another is paused, so it gets them all back before any is waited for.
        for (job, ready) in self.order.jobs.iter().zip(&mut validated).filter(|_| !self.order.dry_run) {
            if matches!(ready, Ok(Ready::LeftToGuard | Ready::Admitted { admission: Admission::Hold(_), .. }))
                && let Err(problem) = guarded::share_approval(self.observer, job).await
            {
                *ready = Err(problem);
            }
            if matches!(ready, Ok(Ready::LeftToGuard)) {
                *ready = guarded::hand_back(self.observer, job).await.map(|()| Ready::LeftToGuard);
            }
        }
        let _orderly_stop = (!self.order.dry_run).then(|| self.observer.session.signals.guard());
        let mut waves: BTreeMap<Wave, Vec<_>> = BTreeMap::new();
        for (index, (job, ready)) in self.order.jobs.iter().zip(validated).enumerate() {
            waves.entry(self.wave_of(job, &ready)).or_default().push((index, job, ready));
        }

        let mut ended = Vec::new();
        for (wave, jobs) in waves {
            let running =
                stream::iter(jobs).map(async |(index, job, ready)| (index, self.take_turn(wave, job, ready).await));
            ended.append(&mut running.buffer_unordered(self.order.parallel.max(1)).collect().await);
        }
        ended.sort_by_key(|(index, _)| *index);
        ended.into_iter().map(|(_, result)| result).collect()
    }

    fn wave_of(&self, job: &Job, ready: &Result<Ready, Problem>) -> Wave {
        let is_empty = || self.observer.pools.view(&job.id, |view| view.desired() == 0) == Some(true);
        match ready {
            Ok(Ready::Admitted { admission: Admission::Settled(outcome), .. })
                if outcome.verdict == Verdict::Refused =>
            {
                Wave::LeftAlone
            }
            Ok(Ready::Admitted { admission: Admission::Hold(record), .. })
                if job.goal.intent.rolls() && record.changes_class() && is_empty() =>
            {
                Wave::Empty
            }
            _ => Wave::Usual,
        }
    }

    /// Waits until the worker pool's surge has room for the job's pool, and counts that as rolling.
    async fn claim_surge(&self, job: &Job) {
        let has_room = |rolling: &Vec<PoolId>| {
            self.observer.pools.view(&job.id, |view| surge::has_room_beside(view, rolling.iter())) != Some(false)
        };
        if job.goal.intent.rolls() {
            self.rolling.subscribe().wait_for(has_room).await.ok();
            self.rolling.send_modify(|rolling| rolling.push(job.id.clone()));
        }
    }

    async fn take_turn(&self, wave: Wave, job: &Job, ready: Result<Ready, Problem>) -> Option<PoolResult> {
        self.claim_surge(job).await;
        let result = self.run_unless_too_late(wave, job, ready).await;
        self.rolling.send_modify(|rolling| rolling.retain(|id| *id != job.id));
        result
    }

    /// Runs the job, unless a signal or another pool's failure has come first.
    async fn run_unless_too_late(&self, wave: Wave, job: &Job, ready: Result<Ready, Problem>) -> Option<PoolResult> {
        if let Some(signal) = self.observer.session.signals.first() {
            self.results.note_exit(Exit::Signal(signal));
            return None;
        }
        if self.deferral.borrow().is_some() {
            return None;
        }
        if self.results.exit() != Exit::Done && self.order.stops_at_first_failure() && wave != Wave::LeftAlone {
            return None;
        }
        let result = match ready {
            Ok(Ready::Admitted { admission, vacancy, of_dead_guard }) => {
                match self.ask_permission(job, &admission).await {
                    Ok(permits) => self.run_one(job, admission, permits, *vacancy, of_dead_guard).await,
                    Err(instead) => return instead,
                }
            }
            Ok(Ready::LeftToGuard) if self.order.dry_run => {
                let outcome = Outcome::ok(Verdict::Unchanged, format!("the guard of {} would go on", job.id));
                Ok(self.results.conclude(job, &job.id, outcome))
            }
            Ok(Ready::LeftToGuard) => {
                Ok(self.results.conclude(job, &job.id, guarded::follow_guard(self.observer, job).await))
            }
            Err(problem) => Err(problem),
        };
        Some(result.unwrap_or_else(|problem| self.results.refuse(job, problem)))
    }

    /// A pool whose window is closed gets a result in place of its run, or none if it is going to wait.
    async fn ask_permission(&self, job: &Job, admission: &Admission) -> Result<PermitWatch, Option<PoolResult>> {
        let (observer, session) = (self.observer, &self.observer.session);
        let record = match admission {
            Admission::Hold(record)
                if record.options.can_be_closed() && job.goal.intent.rolls() && !self.order.dry_run =>
            {
                record
            }
            _ => return Ok(PermitWatch::fixed(Permits::default())),
        };
        let (questions, nothing_known) = (Questions::of(session, &job.goal, &job.id, record), Permits::default());
        let permits = tokio::select! {
          biased;
          signal = session.signals.wait() => return Err(Some(self.results.refuse(job, Problem::interrupted(signal)))),
          permits = questions.ask(&nothing_known) => permits,
        };
        let closed = observer.pools.view(&job.id, |view| {
            let closure = Closure::before_hold(view, record, Some(&permits), session.control.now())
                .filter(Closure::counts_as_window)?;
            Some((closure.outcome_before_hold(view), closure))
        });
        let Some((outcome, closure)) = closed.flatten() else {
            return Ok(PermitWatch::start(questions, Some(permits)));
        };
        let mut progress = observer.progress(&job.id, None);
        // A pool at rest counts its machines against the template that it has, which the rollout is about to replace.
        if let Some(Progress { counts, .. }) =
            progress.as_mut().filter(|_| outcome.verdict == Verdict::Unchanged && record.replacing.is_none())
        {
            counts.old += std::mem::take(&mut counts.updated);
        }
        let deferral = Deferral {
            id: job.id.clone(),
            goal: job.goal.clone(),
            record: record.clone(),
            closure,
            questions,
            permits,
            progress,
        };
        deferral.tell(session);
        if record.options.stops_when_closed() {
            return Err(Some(self.results.conclude(job, &job.id, outcome)));
        }
        self.deferral.borrow_mut().get_or_insert(deferral);
        Err(None)
    }

    /// It comes before the first pool is held.
    pub async fn create_classes(&self) -> Result<(), Problem> {
        let (session, mut new_classes) = (&self.observer.session, self.new_classes.lock().await);
        for class in new_classes.iter() {
            match self.order.dry_run {
                true => session.say(None, format!("would create the MachineClass {}", class.name())),
                false => classes::create(session, class).await?,
            }
        }
        new_classes.clear();
        Ok(())
    }

    async fn run_one(
        &self,
        job: &Job,
        admission: Admission,
        permits: PermitWatch,
        vacancy: Vacancy,
        of_dead_guard: Option<Box<Vacancy>>,
    ) -> Result<PoolResult, Problem> {
        let (observer, session) = (self.observer, &self.observer.session);
        let take = async |vacancy: Vacancy| {
            tokio::select! {
                biased;
                lease = vacancy.take(session, &job.goal.run) => lease,
                signal = session.signals.wait() => Err(Problem::interrupted(signal)),
            }
        };
        let (mut outcome, final_id) = match admission {
            Admission::Settled(outcome) => {
                // A run that was killed after its last write to the pool has left its Lease behind.
                if vacancy.left.is_some() {
                    take(vacancy).await?.release().await;
                }
                if outcome.verdict == Verdict::Unchanged
                    && let Some(message) = stray_marks::lift(observer, job, self.order.dry_run).await
                {
                    session.say(Some(&job.id), message);
                }
                (outcome, job.id.clone())
            }
            Admission::Hold(record) if self.order.dry_run => {
                let report = self.previews.run(observer, &job.id, &job.goal, &record).await?;
                let exit = [Exit::Done, Exit::Closed]
                    .into_iter()
                    .find(|exit| exit.code() == report.exit_code)
                    .unwrap_or(Exit::Failed);
                return Ok(self.results.report(job, Report { exit_code: exit.code(), ..report }, exit));
            }
            Admission::Hold(record) => {
                let needs_pods =
                    record.pods_out || job.goal.intent.rolls() && gates::needs(&record.options).any(|needs| needs.pods);
                observer.follow(observer.marks_nodes.get() || needs_pods);
                self.create_classes().await?;
                let lease = take(vacancy).await?;
                let runner = Runner::new(observer, &job.id, &job.goal, Some(lease.state.clone())).heeding(permits);
                let ended = runner.run_and_watch_recovery(Some(&*record).filter(|_| job.goal.intent.rolls())).await;
                lease.release().await;
                ended
            }
        };
        if let Some(vacancy) = of_dead_guard.filter(|_| !self.order.dry_run && outcome.exit == Exit::Done) {
            outcome = guarded::clear_dead_guard(observer, job, *vacancy, outcome).await?;
        }
        Ok(self.results.conclude(job, &final_id, outcome))
    }
}
