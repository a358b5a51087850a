//! The loop for one pool: plan, act, and plan again when a watch or a timer fires.

use std::rc::Rc;
use std::time::Duration;

use futures::future::pending;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use super::background::BackgroundWriter;
use super::checks::Checks;
use super::decision_log::DecisionLog;
use super::journal::Journal;
use super::lease::LeaseState;
use super::pace::Pace;
use super::writer::Writer;
use super::{cluster_events, evictions, marking};
use crate::cluster::error::{ApiError, ApiResult};
use crate::cluster::mirror::Mirror;
use crate::cluster::task::Task;
use crate::driver::check::Checked;
use crate::driver::observer::Observer;
use crate::model::event::{Event, Outcome, Verdict};
use crate::model::objects::kind::Kind;
use crate::model::pool::id::PoolId;
use crate::model::pool::view::{PoolView, State};
use crate::model::problem::{Exit, Problem};
use crate::model::request::Request;
use crate::model::stored::record::Record;
use crate::model::values::time::Time;
use crate::plan::goal::Goal;
use crate::plan::run::memory::Memory;
use crate::plan::step::Action;
use crate::plan::{Next, figures, plan};

/// After a signal: how long the request in flight may still take, and how long the whole stop.
const SIGNAL_SLACK: Duration = Duration::from_millis(800);
const SIGNAL_LIMIT: Duration = Duration::from_millis(4400);
/// Failures that last this long count as an outage, after which the progress clock starts anew.
const OUTAGE: Duration = Duration::from_secs(2);
const WRITES_A_PLAN: usize = 256;
/// More Pods make each plan longer, and also bring more changes. So their changes are gathered for this many times as long
/// as the last plan took, which on a small cluster is no time at all.
const REST_AFTER_PLAN: u32 = 9;

/// Tells a guard's run, before each plan, whether it may replace machines.
pub type TakeTurn<'a> = &'a dyn Fn(&PoolView, &mut Memory);

pub struct Runner<'a> {
    observer: &'a Rc<Observer>,
    goal: &'a Goal,
    checks: Checks<'a>,
    /// A dry run has none of these three.
    lease_state: Option<Rc<LeaseState>>,
    background: Option<BackgroundWriter>,
    journal: Option<Journal<'a>>,
    /// The pool as it was named, and where it is to be found now.
    label: PoolId,
    id: PoolId,
    memory: Memory,
    decision_log: DecisionLog,
    changes: watch::Receiver<()>,
    /// Fires when a Node, a Pod or a budget has changed, if the run may have to drain.
    pod_changes: Option<watch::Receiver<()>>,
    /// A change to a Pod brings no new plan before this.
    rests_until: Instant,
    writer: Writer<'a>,
    /// How many lapses of the Lease have been dealt with.
    lapses: u32,
    /// A request was abandoned in flight, so the pool has to be read again.
    in_doubt: bool,
    rollback_event: Option<Task>,
    heartbeat: Instant,
    pace: Option<Pace>,
    take_turn: Option<TakeTurn<'a>>,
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
            checks: Checks::new(&observer.session, check),
            background: lease_state.as_ref().map(|state| BackgroundWriter::new(observer, state, id)),
            journal: lease_state.as_ref().and_then(|state| Journal::new(observer, state, id, goal)),
            lapses: lease_state.as_ref().map_or(0, |state| state.lapses()),
            lease_state,
            label: id.clone(),
            id: id.clone(),
            memory: Memory::default(),
            decision_log: DecisionLog::default(),
            changes: observer.pools.subscribe(Some(id)),
            pod_changes: (goal.options.drain != Some(false)).then(|| observer.node_cluster.mirror.subscribe(None)),
            writer: Writer::new(&observer.pools),
            rests_until: Instant::now(),
            in_doubt: false,
            rollback_event: None,
            heartbeat: Instant::now(),
            pace: None,
            take_turn: None,
        }
    }

    pub fn taking_turns(self, take_turn: TakeTurn<'a>) -> Self {
        Self { take_turn: Some(take_turn), ..self }
    }

    /// Drives the pool until the run ends. Returns how it did, and the name that the pool has then.
    pub async fn run(mut self) -> (Outcome, PoolId) {
        let signals = self.observer.session.signals.clone();
        let mut must_end_by = None;
        let outcome = loop {
            if let Some(signal) = signals.first() {
                let limit = if self.in_doubt { SIGNAL_LIMIT - SIGNAL_SLACK } else { SIGNAL_LIMIT };
                must_end_by = Some(Instant::now() + limit);
                break self.stop_for_signal(signal, limit).await;
            }
            let slack_is_over = async {
                signals.wait().await;
                tokio::time::sleep(SIGNAL_SLACK).await;
            };
            tokio::select! {
                biased;
                ended = self.step() => if let Some(outcome) = ended {
                    break outcome;
                },
                () = slack_is_over => self.in_doubt = true,
            }
        };
        if let Some(journal) = self.journal.take() {
            journal.close(&outcome, must_end_by).await;
        }
        if let Some(mut event) = self.rollback_event.take().filter(|_| signals.first().is_none()) {
            event.join().await;
        }
        (outcome, self.id)
    }

    /// What happens on Ctrl-C: the planner is told to stop, and has a few seconds to pause the pool.
    async fn stop_for_signal(&mut self, signal: u8, limit: Duration) -> Outcome {
        self.memory.interrupt(signal);
        self.checks.cancel();
        let steps = async {
            loop {
                if let Some(outcome) = self.step().await {
                    return outcome;
                }
            }
        };
        timeout(limit, steps).await.unwrap_or_else(|_| {
            let problem = Problem::new("interrupted, and the pool could not be paused in time");
            self.stranded(Verdict::Interrupted, problem.exit(Exit::Signal(signal)))
        })
    }

    /// Makes sure of the Lease and of the view, and then does what the planner says. `Some` ends the run.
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
            // While the Lease had run out, another run may have written to the pool.
            if self.lapses != lease_state.lapses() {
                self.lapses = lease_state.lapses();
                self.memory.outage_ended();
                self.in_doubt = true;
            }
        }
        let result = match self.observer.pools.broken() {
            _ if self.in_doubt => self.refresh().await.map(|()| None),
            Some(error) if !self.memory.is_stopping() => Err(error),
            _ => self.plan_and_act().await,
        };
        result.unwrap_or_else(|error| self.failed(error))
    }

    fn failed(&mut self, error: ApiError) -> Option<Outcome> {
        self.writer.forget_failures();
        // An error that may pass has been retried to the limit, so there is no server to pause the pool with.
        let unreachable = error.may_pass();
        let problem = Problem::from(error);
        if !self.memory.is_holding() && !unreachable {
            return Some(Outcome::of(Verdict::Refused, problem));
        }
        let will_pause = !unreachable && self.memory.stop_for(problem.clone());
        if will_pause { None } else { Some(self.stranded(Verdict::Failed, problem)) }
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

    async fn plan_and_act(&mut self) -> ApiResult<Option<Outcome>> {
        let now = self.observer.session.control.now();
        self.changes.mark_unchanged();
        self.pod_changes.iter_mut().for_each(watch::Receiver::mark_unchanged);
        if !self.memory.is_rolling() {
            self.memory.user = Some(self.observer.session.user.name());
        }
        let began = Instant::now();
        let (next, lasting) = self.observer.look(&self.id, |view, around| {
            if let Some((take_turn, view)) = self.take_turn.zip(view) {
                take_turn(view, &mut self.memory);
            }
            let decision = plan(self.goal, view, around, &mut self.memory, now);
            self.decision_log.note(&self.label, &decision, || figures(self.goal, view?, &self.memory, now));
            if let Some((journal, view)) = self.journal.as_mut().zip(view) {
                journal.observe(view, &self.memory);
            }
            (decision.next, view.map(|view| view.lasting_id()))
        });
        self.rests_until = Instant::now() + began.elapsed() * REST_AFTER_PLAN;
        if let Some(id) = lasting.filter(|id| *id != self.id) {
            self.background.iter().for_each(|background| background.follow(&id));
            self.id = id;
        }
        match next {
            Next::Act(action, _) => {
                self.perform(action).await?;
                if self.observer.session.target.failed_since(began + OUTAGE) {
                    self.memory.outage_ended();
                }
            }
            Next::Wait(wait) => self.wait(wait.until, wait.choice()).await,
            Next::End(outcome) => return Ok(Some(outcome)),
        }
        Ok(None)
    }

    async fn perform(&mut self, action: Action) -> ApiResult<()> {
        match action {
            Action::Write(request, event) => {
                if self.write(&[request]).await? {
                    event.into_iter().for_each(|event| self.report(event));
                }
            }
            Action::WriteAll(requests, event) => {
                let some = &requests[..requests.len().min(WRITES_A_PLAN)];
                if self.write(some).await? && some.len() == requests.len() {
                    event.into_iter().for_each(|event| self.report(event));
                }
            }
            Action::Evict(evictions) => {
                let nodes = self.mirror_of(Kind::Pod);
                // If a signal cuts this short, the stop that follows evicts nothing and counts no Pod.
                match evictions::evict(&nodes, &evictions, &mut self.memory).await {
                    Ok(events) => events.into_iter().for_each(|event| self.report(event)),
                    Err(error) => self.go_blind_for(error)?,
                }
            }
            Action::ReadWorkload(workload, request) => {
                let reading = evictions::read_controller(&self.mirror_of(Kind::Pod), &request).await;
                self.memory.course.drains.workload_was_read(workload, reading, self.observer.session.control.now());
            }
            Action::Look(look) => match evictions::look(&self.mirror_of(Kind::Pod), &look).await {
                Ok(()) => self.memory.course.drains.look_ended(look, self.observer.session.control.now()),
                Err(error) => self.go_blind_for(error)?,
            },
            Action::Mark(requests) => self.mark(&requests).await?,
            Action::Report(event) => self.report(event),
            Action::List => self.refresh().await?,
            Action::Check(batch) => self.checks.start(&self.label, batch, &mut self.memory),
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

    fn report(&mut self, event: Event) {
        if let Some(journal) = &mut self.journal {
            journal.hear(&event);
        }
        if let (Event::Scale(step), Some(background)) = (&event, &self.background) {
            background.scaled(step);
        }
        self.observer.session.reporter.event(Some(&self.label), event);
    }

    fn announce(&mut self, event: Event) {
        let seen = self.observer.pools.view(&self.id, |view| {
            let pace = Pace::starting_now(view);
            (pace, view.record.is_some_and(Record::goes_back))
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

    fn mirror_of(&self, kind: Kind) -> Rc<Mirror> {
        let Observer { pools, node_cluster, .. } = &**self.observer;
        if matches!(kind, Kind::Node | Kind::Pod) { &node_cluster.mirror } else { pools }.clone()
    }

    /// The pool can be stopped in good order without the Nodes' cluster, so trouble with that does not strand the run.
    fn go_blind_for(&self, error: ApiError) -> ApiResult<()> {
        if !error.may_pass() && !self.memory.is_stopping() {
            return Err(error);
        }
        self.observer.node_cluster.give_up(&error);
        Ok(())
    }

    async fn mark(&mut self, requests: &[Request]) -> ApiResult<()> {
        match marking::send(self.observer, &self.label, requests).await {
            None => self.writer.forget_failures(),
            Some(error) => {
                if let Err(error) = self.writer.sit_out(error).await {
                    self.writer.forget_failures();
                    return self.go_blind_for(error);
                }
            }
        }
        Ok(())
    }

    /// Returns whether every write landed.
    async fn write(&mut self, requests: &[Request]) -> ApiResult<bool> {
        let mirror = self.mirror_of(requests[0].kind);
        let landed = match self.writer.write(&mirror, requests).await {
            Err(error) if requests[0].kind == Kind::Node => {
                self.writer.forget_failures();
                return self.go_blind_for(error).map(|()| false);
            }
            other => other?,
        };
        if self.writer.failing_for() >= OUTAGE {
            self.memory.outage_ended();
        }
        Ok(landed)
    }

    /// Sleeps until there is a reason to plan again, and keeps the operator informed meanwhile.
    async fn wait(&mut self, until: Option<Time>, by_choice: Option<&str>) {
        self.writer.forget_failures();
        let session = &self.observer.session;
        session.reporter.waiting(by_choice);
        if Instant::now() >= self.heartbeat {
            self.heartbeat = Instant::now() + session.reporter.heartbeat();
            self.show_progress(by_choice);
        }
        // The extra millisecond makes up for the rounding of the two clocks.
        let due = until.map(|until| Instant::now() + until.since(session.control.now()) + Duration::from_millis(1));
        let (lease_state, signalled) = (self.lease_state.clone(), session.signals.first().is_some());
        let lease = async {
            match &lease_state {
                Some(lease_state) => lease_state.changed.notified().await,
                None => pending().await,
            }
        };
        let pods = async {
            match &mut self.pod_changes {
                Some(changes) => drop(changes.changed().await),
                None => pending().await,
            }
            if Instant::now() < self.rests_until {
                sleep_until(self.rests_until).await;
            }
        };
        let ended = tokio::select! {
            biased;
            ended = self.checks.ended() => Some(ended),
            _ = self.changes.changed() => None,
            () = lease => None,
            () = pods => None,
            _ = session.signals.wait(), if !signalled => None,
            () = sleep_until(due.map_or(self.heartbeat, |due| due.min(self.heartbeat))) => None,
        };
        if let Some((batch, Checked { result, output })) = ended {
            self.report(Event::Check { machines: batch.machines.clone(), passed: result.is_ok(), output });
            self.memory.check_ended(&batch, result);
        }
    }

    fn show_progress(&self, by_choice: Option<&str>) {
        let Some(mut progress) = self.observer.progress(&self.id, by_choice) else { return };
        if let Some(pace) = self.pace.as_ref().filter(|_| progress.trouble.is_none() && self.memory.is_rolling()) {
            progress.time_left = pace.time_left(&progress);
        }
        progress.is_standing_by = self.memory.course.is_standing_by;
        self.observer.session.reporter.progress(&self.label, progress);
    }
}
