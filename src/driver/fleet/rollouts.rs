//! Runs the validated jobs of a command, a few at a time, each under its pool's Lease.

use std::collections::BTreeMap;
use std::rc::Rc;
use tokio::sync::watch;

use futures::{StreamExt, stream};

use super::guarded;
use super::job::{Job, Order};
use super::results::{PoolResult, Results};
use super::validation::Ready;
use crate::driver::observer::Observer;
use crate::driver::preview::Previews;
use crate::driver::rollout::lease::{Lease, LeaseId, SeenLease};
use crate::driver::rollout::recovery_watch::RecoveryWatch;
use crate::driver::rollout::runner::Runner;
use crate::model::event::{Outcome, Report, Verdict};
use crate::model::pool::id::PoolId;
use crate::model::problem::{Exit, Problem};
use crate::plan::admit::Admission;
use crate::plan::gardener::surge;

pub struct Rollouts<'a> {
    pub observer: &'a Rc<Observer>,
    pub order: &'a Order,
    pub results: &'a Results<'a>,
    pub previews: Previews,
    /// The pools that are replacing machines now.
    pub rolling: watch::Sender<Vec<PoolId>>,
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
        if self.results.exit() != Exit::Done && self.order.stops_at_first_failure() && wave != Wave::LeftAlone {
            return None;
        }
        let result = match ready {
            Ok(Ready::Admitted { admission, abandoned_lease }) => self.run_one(job, admission, abandoned_lease).await,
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

    async fn run_one(
        &self,
        job: &Job,
        admission: Admission,
        abandoned_lease: Option<SeenLease>,
    ) -> Result<PoolResult, Problem> {
        let observer = self.observer;
        match admission {
            Admission::Settled(outcome) => {
                // A run that was killed after its last write to the pool has left its Lease behind.
                if abandoned_lease.is_some() {
                    self.acquire_lease(job, abandoned_lease).await?.release().await;
                }
                self.conclude(job, &job.id, outcome).await
            }
            Admission::Hold(record) if self.order.dry_run => {
                let report = self.previews.run(observer, &job.id, &job.goal, &record).await?;
                let exit = if report.exit_code == 0 { Exit::Done } else { Exit::Failed };
                Ok(self.results.report(job, Report { exit_code: exit.code(), ..report }, exit))
            }
            Admission::Hold(record) => {
                observer.follow(observer.marks_nodes.get() || record.options.drains() && job.goal.intent.rolls());
                let lease = self.acquire_lease(job, abandoned_lease).await?;
                let check = self.order.check.as_deref();
                let runner = Runner::new(observer, &job.id, &job.goal, check, Some(lease.state.clone()));
                let recovery_watch =
                    job.goal.intent.rolls().then(|| RecoveryWatch::start(observer, &job.id, &record)).flatten();
                let (mut outcome, final_id) = runner.run().await;
                lease.release().await;
                if let Some(recovery_watch) = recovery_watch {
                    outcome.hints.extend(recovery_watch.finish(&final_id).await);
                }
                observer.forget(&job.id);
                observer.forget(&final_id);
                self.conclude(job, &final_id, outcome).await
            }
        }
    }

    async fn conclude(&self, job: &Job, id: &PoolId, mut outcome: Outcome) -> Result<PoolResult, Problem> {
        if !self.order.dry_run {
            outcome = guarded::clear_dead_guard(self.observer, job, outcome).await?;
        }
        Ok(self.results.conclude(job, id, outcome))
    }

    async fn acquire_lease(&self, job: &Job, replaces: Option<SeenLease>) -> Result<Lease, Problem> {
        let Observer { session, pools, .. } = &**self.observer;
        let identity = LeaseId::to_drive(&job.identity(pools));
        tokio::select! {
            biased;
            lease = Lease::acquire(session, &identity, &job.goal.run, replaces, job.goal.take_over) => lease,
            signal = session.signals.wait() => Err(Problem::interrupted(signal)),
        }
    }
}
