//! The loop for one pool: plan, act, and plan again when a watch or a timer fires.

use std::rc::Rc;
use std::time::Duration;

use futures::future::pending;
use futures::{StreamExt, stream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use super::background::BackgroundWriter;
use super::check::Checked;
use super::cluster_events;
use super::decision_log::DecisionLog;
use super::lease::LeaseState;
use crate::cluster::connection::Backoff;
use crate::cluster::error::{ApiError, ApiResult, Fault};
use crate::cluster::task::Task;
use crate::driver::observer::Observer;
use crate::model::event::{Event, Outcome, Verdict};
use crate::model::pool::id::PoolId;
use crate::model::pool::view::State;
use crate::model::problem::{Exit, Problem, list_some};
use crate::model::request::Request;
use crate::model::stored::record::Purpose;
use crate::model::values::time::Time;
use crate::plan::goal::Goal;
use crate::plan::run::memory::Memory;
use crate::plan::step::{Action, Batch};
use crate::plan::{Next, figures, plan};

/// After a signal: how long the request in flight may still take, and how long the whole stop.
const SIGNAL_SLACK: Duration = Duration::from_millis(800);
const SIGNAL_LIMIT: Duration = Duration::from_millis(4400);
/// Failures that last this long count as an outage, after which the progress clock starts anew.
const OUTAGE: Duration = Duration::from_secs(2);
const WRITES_A_PLAN: usize = 256;
const WRITES_AT_ONCE: usize = 8;
/// A write that the server accepts this often in a row is not having its effect.
const MOST_REPEATS: u32 = 10;

pub struct Runner<'a> {
    observer: &'a Rc<Observer>,
    goal: &'a Goal,
    check: Option<&'a str>,
    /// A dry run has neither.
    lease_state: Option<Rc<LeaseState>>,
    background: Option<BackgroundWriter>,
    /// The pool as it was named, and where it is to be found now.
    label: PoolId,
    id: PoolId,
    memory: Memory,
    decision_log: DecisionLog,
    changes: watch::Receiver<()>,
    backoff: Backoff<'a>,
    lapses: u32,
    /// A request was abandoned in flight, so the pool has to be read again.
    in_doubt: bool,
    last_write: Option<(Request, u32)>,
    checking: Option<Task<(Batch, Checked)>>,
    rollback_event: Option<Task>,
    heartbeat: Instant,
    pace: Option<Pace>,
}

/// What the estimate of the time left starts from.
struct Pace {
    started: Instant,
    updated: u32,
    boot: Option<Duration>,
}

impl<'a> Runner<'a> {
    pub fn new(
        observer: &'a Rc<Observer>,
        id: &PoolId,
        goal: &'a Goal,
        check: Option<&'a str>,
        lease_state: Option<Rc<LeaseState>>,
    ) -> Self {
        Self {
            observer,
            goal,
            check,
            background: lease_state.as_ref().map(|lease_state| BackgroundWriter::new(observer, lease_state, id)),
            lapses: lease_state.as_ref().map_or(0, |lease_state| lease_state.lapses()),
            lease_state,
            label: id.clone(),
            id: id.clone(),
            memory: Memory::default(),
            decision_log: DecisionLog::default(),
            changes: observer.pools.subscribe(Some(id)),
            backoff: observer.session.control.backoff(),
            in_doubt: false,
            last_write: None,
            checking: None,
            rollback_event: None,
            heartbeat: Instant::now(),
            pace: None,
        }
    }

    /// Drives the pool until the run ends. Returns how it did, and the name that the pool has then.
    pub async fn run(mut self) -> (Outcome, PoolId) {
        let signals = self.observer.session.signals.clone();
        let outcome = loop {
            let Some(signal) = signals.first() else {
                let slack = async {
                    signals.wait().await;
                    tokio::time::sleep(SIGNAL_SLACK).await;
                };
                let stepped = tokio::select! { biased; ended = self.step() => Some(ended), () = slack => None };
                self.in_doubt |= stepped.is_none();
                match stepped.flatten() {
                    Some(outcome) => break outcome,
                    None => continue,
                }
            };
            let limit = if self.in_doubt { SIGNAL_LIMIT - SIGNAL_SLACK } else { SIGNAL_LIMIT };
            self.memory.interrupt(signal);
            self.checking = None;
            let stop = async {
                loop {
                    if let Some(outcome) = self.step().await {
                        return outcome;
                    }
                }
            };
            break match timeout(limit, stop).await {
                Ok(outcome) => outcome,
                Err(_) => {
                    let problem = Problem::new("interrupted, and the pool could not be paused in time");
                    self.stranded(Verdict::Interrupted, problem.exit(Exit::Signal(signal)))
                }
            };
        };
        if let Some(mut event) = self.rollback_event.take().filter(|_| signals.first().is_none()) {
            event.join().await;
        }
        (outcome, self.id)
    }

    async fn step(&mut self) -> Option<Outcome> {
        if let Some(lease_state) = self.lease_state.clone() {
            if let Some(problem) = lease_state.lost() {
                return Some(match problem.exit {
                    Exit::Busy => Outcome::of(Verdict::Superseded, Problem::new(problem.message).exit(Exit::Busy)),
                    _ => self.stranded(Verdict::Failed, problem),
                });
            }
            if !lease_state.is_valid() {
                self.wait(None, Some("the Lease could not be renewed; nothing is written until it has been")).await;
                return None;
            }
            if std::mem::replace(&mut self.lapses, lease_state.lapses()) != lease_state.lapses() {
                self.memory.outage_ended();
                self.in_doubt = true;
            }
        }
        let result = match self.observer.pools.broken() {
            _ if self.in_doubt => self.refresh().await.map(|()| None),
            Some(error) if !self.memory.is_stopping() => Err(error),
            _ => self.act().await,
        };
        result.unwrap_or_else(|error| self.failed(error))
    }

    fn failed(&mut self, error: ApiError) -> Option<Outcome> {
        self.backoff.reset();
        // An error that may pass has been retried to the limit, so there is no server to pause the pool with.
        let unreachable = error.may_pass();
        let problem = Problem::from(error);
        if !self.memory.is_holding() && !unreachable {
            return Some(Outcome::of(Verdict::Refused, problem));
        }
        (unreachable || !self.memory.stop_for(problem.clone())).then(|| self.stranded(Verdict::Failed, problem))
    }

    /// The end of a run that could not hand the pool over.
    fn stranded(&self, verdict: Verdict, problem: Problem) -> Outcome {
        let id = &self.label;
        let outcome = Outcome::of(verdict, Problem { hints: Vec::new(), ..problem });
        match self.observer.pools.view(&self.id, |view| view.state()) {
            Some(State::Held) => outcome
                .hint(format!("{id} is still held: its machines heal, but it does not follow its replicas"))
                .hint(format!("run this command again, or `mcmctl pause {id}`")),
            _ => outcome.hint(format!("see what state it is in: `mcmctl status {id}`")),
        }
    }

    async fn act(&mut self) -> ApiResult<Option<Outcome>> {
        let now = self.observer.session.control.now();
        self.changes.mark_unchanged();
        let (next, lasting) = self.observer.look(&self.id, |view, around| {
            let decision = plan(self.goal, view, around, &mut self.memory, now);
            self.decision_log.note(&self.label, &decision, || figures(self.goal, view?, &self.memory, now));
            (decision.next, view.map(|view| view.lasting_id()))
        });
        if let Some(id) = lasting.filter(|id| *id != self.id) {
            self.background.iter().for_each(|background| background.follow(&id));
            self.id = id;
        }
        match next {
            Next::Act(action, _) => self.carry_out(action).await?,
            Next::Wait(wait) => self.wait(wait.until, wait.choice()).await,
            Next::End(outcome) => return Ok(Some(outcome)),
        }
        Ok(None)
    }

    async fn carry_out(&mut self, action: Action) -> ApiResult<()> {
        match action {
            Action::Write(request, event) => {
                if self.write(&[request]).await? {
                    event.into_iter().for_each(|event| self.report(event));
                }
            }
            Action::WriteAll(requests) => drop(self.write(&requests[..requests.len().min(WRITES_A_PLAN)]).await?),
            Action::List => self.refresh().await?,
            Action::Check(batch) => self.start_check(batch),
            Action::Announce(event) => self.announce(event),
            Action::CloseBackground(closing) => {
                if let Some(background) = &mut self.background {
                    background.close(closing).await;
                }
            }
            Action::Unmark => {
                if let Some(background) = &self.background {
                    background.unmark_briefly().await;
                }
            }
        }
        Ok(())
    }

    fn report(&self, event: Event) {
        if let (Event::Scale(step), Some(background)) = (&event, &self.background) {
            background.scaled(step);
        }
        self.observer.session.reporter.event(Some(&self.label), event);
    }

    fn announce(&mut self, event: Event) {
        let seen = self.observer.pools.view(&self.id, |view| {
            let pace = Pace { started: Instant::now(), updated: view.counts().updated, boot: view.boot_time() };
            (pace, view.record.is_some_and(|record| matches!(record.purpose, Purpose::Rollback | Purpose::Abort)))
        });
        if let (Event::Start { created, machine_set, .. }, Some(background)) = (&event, &mut self.background) {
            background.start(*created);
            if seen.as_ref().is_some_and(|(_, going_back)| *going_back) {
                let (observer, id, set) = (self.observer.clone(), self.id.clone(), machine_set.clone());
                let record = async move { cluster_events::rolled_back(&observer, &id, &set).await };
                self.rollback_event = Some(Task::spawn(record));
            }
        }
        self.pace = seen.map(|(pace, _)| pace);
        self.report(event);
    }

    async fn refresh(&mut self) -> ApiResult<()> {
        let started = Instant::now();
        self.observer.pools.refresh(&self.id).await?;
        self.in_doubt = false;
        self.memory.pool_was_listed();
        if self.observer.session.control.failed_since(started + OUTAGE) {
            self.memory.outage_ended();
        }
        Ok(())
    }

    /// Returns whether every write landed. What did not is read again, and left to the next plan: by then the same
    /// write may no longer be the right one, and one whose reply was lost may have landed after all.
    async fn write(&mut self, requests: &[Request]) -> ApiResult<bool> {
        let pools = &self.observer.pools;
        let send = async |request| pools.write(request).await.err().map(|error| (request, error));
        let results: Vec<_> = stream::iter(requests).map(send).buffer_unordered(WRITES_AT_ONCE).collect().await;
        let failures: Vec<(&Request, ApiError)> = results.into_iter().flatten().collect();
        if failures.is_empty() {
            self.backoff.reset();
            return self.note_landed(&requests[0]).map(|()| true);
        }
        let (_, gravest) = failures.iter().find(|(_, error)| !error.is_stale()).unwrap_or(&failures[0]);
        self.backoff.after_write(gravest.clone()).await?;
        for (request, _) in &failures {
            pools.reread(request.kind, &request.name).await?;
        }
        if self.backoff.lasted() >= OUTAGE {
            self.memory.outage_ended();
        }
        Ok(false)
    }

    fn note_landed(&mut self, request: &Request) -> ApiResult<()> {
        match &mut self.last_write {
            Some((last, repeats)) if last == request => *repeats += 1,
            other => *other = Some((request.clone(), 0)),
        }
        if self.last_write.take_if(|(_, repeats)| *repeats >= MOST_REPEATS).is_some() {
            let cause = "the server accepts the change and drops it, as an older CRD or a mutating webhook would";
            return Err(ApiError::new(Fault::Rejected, cause).during(request));
        }
        Ok(())
    }

    fn start_check(&mut self, batch: Batch) {
        let session = &self.observer.session;
        let Some(checker) = session.checker.clone() else {
            let message = format!("would check {}", list_some(batch.machines.iter().map(String::as_str), 5));
            self.memory.check_ended(&batch, Ok(()));
            return self.report(Event::Step { message });
        };
        let Some(command) = self.check.map(str::to_owned) else {
            let reason = "the rollout has a check, and this run was not given its command".to_owned();
            return self.memory.check_ended(&batch, Err(reason));
        };
        let (namespace, pool) = (session.namespace.clone(), self.label.clone());
        self.checking = Some(Task::spawn(async move {
            let checked = checker.run(&command, &namespace, &pool, &batch).await;
            (batch, checked)
        }));
    }

    /// Sleeps until there is a reason to plan again, and keeps the operator informed meanwhile.
    async fn wait(&mut self, until: Option<Time>, by_choice: Option<&str>) {
        self.backoff.reset();
        let session = &self.observer.session;
        session.reporter.waiting(by_choice);
        if Instant::now() >= self.heartbeat {
            self.heartbeat = Instant::now() + session.reporter.heartbeat();
            self.show_progress(by_choice);
        }
        // The extra millisecond makes up for the rounding of the two clocks.
        let due = until.map(|until| Instant::now() + until.since(session.control.now()) + Duration::from_millis(1));
        let (lease_state, signalled) = (self.lease_state.clone(), session.signals.first().is_some());
        let checked = async {
            match &mut self.checking {
                Some(task) => task.join().await,
                None => pending().await,
            }
        };
        let lease = async {
            match &lease_state {
                Some(lease_state) => lease_state.changed.notified().await,
                None => pending().await,
            }
        };
        let ended = tokio::select! {
            biased;
            ended = checked => Some(ended),
            _ = self.changes.changed() => None,
            () = lease => None,
            _ = session.signals.wait(), if !signalled => None,
            () = sleep_until(due.map_or(self.heartbeat, |due| due.min(self.heartbeat))) => None,
        };
        if let Some((batch, Checked { result, output })) = ended {
            self.checking = None;
            self.report(Event::Check { machines: batch.machines.clone(), passed: result.is_ok(), output });
            self.memory.check_ended(&batch, result);
        }
    }

    fn show_progress(&self, by_choice: Option<&str>) {
        let Some(mut progress) = self.observer.progress(&self.id, by_choice) else { return };
        if let Some(pace) = self.pace.as_ref().filter(|_| progress.trouble.is_none() && self.memory.is_rolling()) {
            // Machines are replaced a window at a time.
            let window = (progress.bounds.ceiling - progress.bounds.floor).max(1);
            let done = progress.counts.updated.saturating_sub(pace.updated);
            let cycle = if done >= window { Some(pace.started.elapsed() * window / done) } else { pace.boot };
            let left = progress.counts.desired.saturating_sub(progress.counts.updated);
            progress.time_left = cycle.filter(|_| left > 0).map(|cycle| cycle.saturating_mul(left) / window.min(left));
        }
        self.observer.session.reporter.progress(&self.label, progress);
    }
}
