//! Runs a command that holds pools: validates them all, then takes them in name order, a few at a time.

pub mod classes;
mod preflight;
pub mod rights;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};

use self::preflight::Candidate;
use super::inspect::preview::Previews;
use super::observer::Observer;
use super::rollout::lease::{Lease, SeenLease, Standing};
use super::rollout::runner::Runner;
use super::session::Session;

use super::locate;
use super::rollout::{cluster_events, rival};
use crate::cluster::mirror::Mirror;
use crate::manifest::Manifest;
use crate::model::event::{Event, Outcome, Preview, Report, Verdict};
use crate::model::pool::id::PoolId;
use crate::model::problem::{Exit, Problem};
use crate::plan::admit::{Admission, admit, check_stored_data};
use crate::plan::goal::{Goal, Intent};

pub struct Job {
    pub id: PoolId,
    pub goal: Goal,
    /// The set that the command named, if a finished rollout has put this one in its place.
    pub replaced: Option<PoolId>,
}

impl Job {
    pub fn new(id: PoolId, goal: &Goal) -> Self {
        Self { id, goal: goal.clone(), replaced: None }
    }
}

#[derive(Default)]
pub struct Order {
    pub jobs: Vec<Job>,
    /// MachineClasses to create first.
    pub classes: Vec<Manifest>,
    pub check: Option<String>,
    pub parallel: usize,
    pub dry_run: bool,
    /// Whether to end with a summary even if there is one pool or none.
    pub summarise: bool,
}

/// A job that passed validation.
struct Ready {
    admission: Admission,
    /// A Lease that is in the way, and may be replaced.
    lease: Option<SeenLease>,
}

struct Fleet<'a> {
    observer: Rc<Observer>,
    order: &'a Order,
    previews: Previews,
    /// The exit code of the first failure. After one, no pool is started.
    failure: Cell<Option<Exit>>,
}

pub async fn run(session: &Session, pools: Rc<Mirror>, mut order: Order) -> Result<Exit, Problem> {
    order.jobs.sort_by(|a, b| a.id.cmp(&b.id));
    order.jobs.iter_mut().for_each(|job| job.goal.run = session.run_ids.issue());
    let ids: Vec<PoolId> = order.jobs.iter().map(|job| job.id.clone()).collect();
    let mut identities: Vec<PoolId> = ids.iter().filter_map(|id| pools.view(id, |view| view.identity())).collect();
    identities.sort();
    if let Some(twice) = identities.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(Problem::new(format!("{} is named twice", twice[0])));
    }
    session.announce();
    locate::load_machines(&pools, &ids).await?;
    let fleet = Fleet {
        observer: Observer::new(session, pools),
        order: &order,
        previews: Previews::default(),
        failure: Cell::new(None),
    };
    let results = fleet.run().await?;
    let exit = fleet.failure.get().unwrap_or(Exit::Done);
    if order.summarise || ids.len() > 1 {
        session.reporter.event(None, Event::summary(exit, &ids, results));
    }
    Ok(exit)
}

impl Fleet<'_> {
    /// Each pool's result; `None` for one that was never started.
    async fn run(&self) -> Result<Vec<Option<(Verdict, Exit)>>, Problem> {
        let (session, jobs) = (&self.observer.session, &self.order.jobs);
        let classes = classes::missing(session, &self.order.classes).await?;
        let mut validated = join_all(jobs.iter().map(|job| self.validate(job))).await;
        // `pause --stale` mends what it can, whatever is wrong with another pool.
        let independent = jobs.iter().all(|job| matches!(job.goal.intent, Intent::Pause { stale: true }));
        if independent || validated.iter().all(Result::is_ok) {
            let candidates: Vec<Candidate> = (jobs.iter().zip(&validated))
                .filter_map(|(job, ready)| match ready {
                    Ok(Ready { admission: Admission::Hold(record), .. }) => {
                        Some(Candidate { id: &job.id, record, rolls: job.goal.intent.rolls() })
                    }
                    _ => None,
                })
                .collect();
            if let Err((id, problem)) = preflight::run(&self.observer, &candidates, &classes, self.order.dry_run).await
            {
                let index = jobs.iter().position(|job| job.id == id).unwrap_or(0);
                validated[index] = Err(problem);
            }
        }
        if !independent && validated.iter().any(Result::is_err) {
            let refuse = |(job, ready): (&Job, Result<Ready, Problem>)| Some(self.refuse(job, ready.err()?));
            return Ok(jobs.iter().zip(validated).map(refuse).collect());
        }
        for class in classes {
            if self.order.dry_run {
                let message = format!("would create the MachineClass {}", class.name());
                session.reporter.event(None, Event::Step { message });
            } else {
                classes::create(session, class).await?;
            }
        }

        let _orderly = (!self.order.dry_run).then(|| session.signals.guard());
        let take = async |(index, (job, ready)): (usize, (&Job, Result<Ready, Problem>))| {
            if let Some(signal) = session.signals.first() {
                self.failure.set(self.failure.get().or(Some(Exit::Signal(signal))));
            }
            let halted = session.signals.first().is_some() || self.failure.get().is_some() && !independent;
            let result = match ready {
                _ if halted => None,
                Ok(ready) => Some(self.carry_out(job, ready).await.unwrap_or_else(|problem| self.refuse(job, problem))),
                Err(problem) => Some(self.refuse(job, problem)),
            };
            (index, result)
        };
        let running = stream::iter(jobs.iter().zip(validated).enumerate()).map(take);
        let mut results: Vec<_> = running.buffer_unordered(self.order.parallel.max(1)).collect().await;
        results.sort_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// The name that the pool's Lease goes by.
    fn identity(&self, job: &Job) -> PoolId {
        (job.replaced.clone())
            .or_else(|| self.observer.pools.view(&job.id, |view| view.identity()))
            .unwrap_or_else(|| job.id.clone())
    }

    async fn validate(&self, job: &Job) -> Result<Ready, Problem> {
        let Observer { session, pools, .. } = &*self.observer;
        let gone = || Problem::deleted(&job.id);
        pools.view(&job.id, check_stored_data).ok_or_else(gone)??;
        let standing = match self.order.dry_run {
            true => Standing::Free,
            false => rival::standing(&self.observer, &job.id, &self.identity(job), &job.goal).await?,
        };
        let lease = match standing {
            Standing::Free => None,
            Standing::Abandoned(seen) => Some(seen),
            Standing::Live(seen) if matches!(job.goal.intent, Intent::Pause { stale: true }) => {
                let outcome = Outcome::ok(Verdict::Unchanged, format!("{} is being driven by {}", job.id, seen.holder));
                return Ok(Ready { admission: Admission::Settled(outcome), lease: None });
            }
            Standing::Live(seen) => return Err(seen.busy(&job.id)),
        };
        let admission = pools.view(&job.id, |view| admit(&job.goal, view, session.control.now())).ok_or_else(gone)?;
        if let (Intent::Rollback(number), false) = (&job.goal.intent, self.order.dry_run) {
            cluster_events::not_rolled_back(&self.observer, &job.id, *number, &admission).await;
        }
        if matches!(&admission, Ok(Admission::Hold(record)) if record.is_abort()) && job.goal.options.has_gates() {
            session.warn(Some(&job.id), "going back has no gates, so those that were given do not apply".to_owned());
        }
        Ok(Ready { admission: admission?, lease })
    }

    async fn carry_out(&self, job: &Job, Ready { admission, lease }: Ready) -> Result<(Verdict, Exit), Problem> {
        let observer = &self.observer;
        let (identity, signals) = (self.identity(job), &observer.session.signals);
        let acquire = async |replaces| {
            tokio::select! {
                biased;
                lease = Lease::acquire(&observer.session, &identity, &job.goal.run, replaces, job.goal.take_over) => lease,
                signal = signals.wait() => Err(Problem::interrupted(signal)),
            }
        };
        let release =
            |lease: Lease| lease.release(Duration::from_millis(if signals.first().is_some() { 400 } else { 30_000 }));
        let (outcome, id) = match admission {
            Admission::Settled(outcome) => {
                // A run that was killed after its last write to the pool has left its Lease behind.
                if lease.is_some() {
                    release(acquire(lease).await?).await;
                }
                (outcome, job.id.clone())
            }
            Admission::Hold(record) if self.order.dry_run => {
                let report = self.previews.run(observer, &job.id, &job.goal, &record).await?;
                let exit = if report.exit_code == 0 { Exit::Done } else { Exit::Failed };
                return Ok(self.report(job, Report { exit_code: exit.code(), ..report }, exit));
            }
            Admission::Hold(_) => {
                observer.follow(observer.marks_nodes.get());
                let lease = acquire(lease).await?;
                let (check, hold) = (self.order.check.as_deref(), Some(lease.state.clone()));
                let ended = Runner::new(observer, &job.id, &job.goal, check, hold).run().await;
                release(lease).await;
                ended
            }
        };
        Ok(self.conclude(job, &id, outcome))
    }

    fn refuse(&self, job: &Job, problem: Problem) -> (Verdict, Exit) {
        self.conclude(job, &job.id, Outcome::not_begun(problem))
    }

    fn conclude(&self, job: &Job, id: &PoolId, outcome: Outcome) -> (Verdict, Exit) {
        let exit = outcome.exit;
        let seen = self.observer.pools.view(id, |view| ((view.state(), view.revision()), view.counts()));
        let ((state, revision), counts) =
            (seen.map(|seen| seen.0).unzip(), seen.map(|seen| seen.1).unwrap_or_default());
        let preview = (self.order.dry_run && exit == Exit::Done).then(|| Preview::at_rest(counts));
        self.report(job, Report { preview, ..Report::new(outcome, state, revision) }, exit)
    }

    fn report(&self, job: &Job, report: Report, exit: Exit) -> (Verdict, Exit) {
        if exit != Exit::Done && self.failure.get().is_none() {
            self.failure.set(Some(exit));
        }
        let result = (report.result, exit);
        let report = Report { dry_run: self.order.dry_run, ..report };
        self.observer.session.reporter.event(Some(&job.id), Event::Result(Box::new(report)));
        result
    }
}
