//! The loop for one pool: plan, act, and plan again when a watch or a timer fires.

use std::rc::Rc;
use std::time::Duration;

use futures::future::pending;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use super::background::BackgroundWriter;
use super::checks::Checks;
use super::decision_log::DecisionLog;
use super::evictions;
use super::journal::Journal;
use super::lease::LeaseState;
use super::node_writer::NodeWriter;
use super::pace::Pace;
use super::recovery_watch::RecoveryWatch;
use super::shoot_events::ShootEvents;
use super::writer::Writer;
use crate::cluster::{ApiError, ApiResult};
use crate::driver::check::Checked;
use crate::driver::notices::Notice;
use crate::driver::observer::Observer;
use crate::driver::permits::PermitWatch;
use crate::model::event::{Event, Outcome, Verdict};
use crate::model::objects::Kind;
use crate::model::pool::{PoolId, PoolView, State};
use crate::model::problem::{Exit, Problem};
use crate::model::request::Request;
use crate::model::stored::record::{Permits, Record};
use crate::plan::goal::Goal;
use crate::plan::run::Memory;
use crate::plan::step::{Action, Wait};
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
    /// A dry run has none of these four.
    lease_state: Option<Rc<LeaseState>>,
    background: Option<BackgroundWriter>,
    journal: Option<Journal<'a>>,
    shoot_events: Option<ShootEvents>,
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
    nodes: Rc<NodeWriter>,
    /// How many lapses of the Lease have been dealt with.
    lapses: u32,
    /// A request was abandoned in flight, so the pool has to be read again.
    in_doubt: bool,

    heartbeat: Instant,
    pace: Option<Pace>,
    /// The record as this run last saw it, if it sends notices. The end of a rollout removes it from the pool.
    own_record: Option<Record>,
    take_turn: Option<TakeTurn<'a>>,
    permits: PermitWatch,
}

impl<'a> Runner<'a> {
    pub fn new(observer: &'a Rc<Observer>, id: &PoolId, goal: &'a Goal, lease_state: Option<Rc<LeaseState>>) -> Self {
        let nodes = NodeWriter::new(observer, id);
        Self {
            observer,
            goal,
            checks: Checks::new(&observer.session, goal),
            background: lease_state.as_ref().map(|state| BackgroundWriter::new(observer, state, &nodes, id)),
            nodes,
            journal: lease_state.as_ref().and_then(|state| Journal::new(observer, state, id, goal)),
            shoot_events: lease_state.as_ref().map(|_| ShootEvents::new(observer)),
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

            heartbeat: Instant::now(),
            pace: None,
            own_record: None,
            take_turn: None,
            permits: PermitWatch::fixed(Permits::default()),
        }
    }

    pub fn heeding(self, permits: PermitWatch) -> Self {
        Self { permits, ..self }
    }

    pub fn taking_turns(self, take_turn: TakeTurn<'a>) -> Self {
        Self { take_turn: Some(take_turn), ..self }
    }

    /// The same as [`Self::run`], with a watch on the workloads beside it if the record says `--no-drain`.
    pub async fn run_and_watch_recovery(self, record: Option<&Record>) -> (Outcome, PoolId) {
        let (observer, first_id) = (self.observer, self.id.clone());
        let watch = record.and_then(|record| RecoveryWatch::start(observer, &first_id, record));
        let (mut outcome, final_id) = self.run().await;
        if let Some(watch) = watch {
            outcome.hints.extend(watch.finish(&final_id).await);
        }
        observer.forget(&first_id);
        observer.forget(&final_id);
        (outcome, final_id)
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
        let now = self.observer.session.control.now();
        self.notify(
            self.own_record
                .as_ref()
                .and_then(|record| Notice::of_end(&self.label, record, &outcome, &self.memory, now)),
        );
        if outcome.verdict == Verdict::Paused && outcome.exit == Exit::Overruled {
            self.observer.session.notices.forget(&self.label);
        }
        if let Some(journal) = self.journal.take() {
            journal.close(&outcome, must_end_by).await;
        }

        if let Some(shoot_events) = self.shoot_events.take() {
            shoot_events.finish().await;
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
                self.wait(&Wait::open_ended("the Lease could not be renewed; nothing is written until it has been"))
                    .await;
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
        self.memory.permits = self.permits.latest();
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
            let own_record = view.and_then(|view| view.record).filter(|record| record.run == self.goal.run);
            self.permits.is_wanted.set(own_record.is_none_or(|record| record.stop.is_none() && !record.is_abort()));
            let is_another = |record: &&Record| {
                self.own_record
                    .as_ref()
                    .is_none_or(|known| known.purpose != record.purpose || known.stop != record.stop)
            };
            if let Some(record) =
                own_record.filter(|_| self.goal.notify.is_some() && self.lease_state.is_some()).filter(is_another)
            {
                self.own_record = Some(record.clone());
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
            Next::Wait(wait) => self.wait(&wait).await,
            Next::End(outcome) => return Ok(Some(outcome)),
        }
        Ok(None)
    }

    async fn perform(&mut self, action: Action) -> ApiResult<()> {
        self.shoot_events.iter_mut().for_each(|events| events.expect(&action));
        let nodes = &self.observer.node_cluster.mirror;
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
                // If a signal cuts this short, the stop that follows evicts nothing and counts no Pod.
                match evictions::evict(nodes, &evictions, &mut self.memory).await {
                    Ok(events) => events.into_iter().for_each(|event| self.report(event)),
                    Err(error) => self.go_blind_for(error)?,
                }
            }
            Action::PatchPods(patches) => match evictions::patch(nodes, &patches, &mut self.memory).await {
                Ok(events) => events.into_iter().for_each(|event| self.report(event)),
                Err(error) => self.go_blind_for(error)?,
            },
            Action::ReadWorkloads(requests) => {
                for (workload, reading) in evictions::read_controllers(&nodes.connection, &requests).await {
                    self.memory.course.drains.workload_was_read(workload, reading, self.observer.session.control.now());
                }
            }
            Action::Look(look) => match evictions::look(nodes, &look).await {
                Ok(()) => self.memory.course.drains.look_ended(look, self.observer.session.control.now()),
                Err(error) => self.go_blind_for(error)?,
            },
            Action::Mark(requests) => self.mark(&requests).await?,
            Action::Report(event) => {
                if matches!(event, Event::Window { .. }) {
                    self.notify_of_window();
                }
                self.report(event)
            }
            Action::List => self.refresh().await?,
            Action::Check(batch) => self.checks.start(&self.label, batch, &mut self.memory),
            Action::Announce(event) => {
                let now = self.observer.session.control.now();
                let own_record = self.own_record.as_ref().filter(|_| self.memory.closure.is_none());
                self.notify(own_record.and_then(|record| Notice::of_start(&self.label, record, now)));
                self.pace = self.observer.pools.view(&self.id, Pace::starting_now);
                self.report(event);
            }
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

    /// Sends the event to the sinks in the clusters, and to those of the report layer.
    fn report(&mut self, event: Event) {
        self.journal.iter_mut().for_each(|journal| journal.hear(&event));
        self.background.iter_mut().for_each(|background| background.hear(&event));
        self.shoot_events.iter_mut().for_each(|events| events.hear(&self.id, &event));
        self.observer.session.reporter.event(Some(&self.label), event);
    }

    /// A rollout that has yet to announce its start does that when its turn comes.
    fn notify_of_window(&self) {
        let (Some(record), now) = (&self.own_record, self.observer.session.control.now()) else { return };
        self.notify(match &self.memory.closure {
            Some(closure) => Notice::of_closure(&self.label, record, closure, now),
            None => Notice::of_start(&self.label, record, now).filter(|_| self.memory.is_rolling()),
        });
    }

    fn notify(&self, notice: Option<Notice>) {
        let session = &self.observer.session;
        notice.into_iter().for_each(|notice| session.notify(self.goal, &self.label, notice));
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

    /// The pool can be stopped in good order without the Nodes' cluster, so trouble with that does not strand the run.
    fn go_blind_for(&mut self, error: ApiError) -> ApiResult<()> {
        self.writer.forget_failures();
        if !error.may_pass() && !self.memory.is_stopping() {
            return Err(error);
        }
        self.observer.node_cluster.give_up(&error);
        Ok(())
    }

    async fn mark(&mut self, requests: &[Request]) -> ApiResult<()> {
        // A run that may not patch Nodes goes on without their marks.
        if !self.observer.marks_nodes.get() {
            for request in requests {
                self.observer.node_cluster.mirror.leave_unmarked(&request.name);
            }
            return Ok(());
        }
        if let Some(error) = self.nodes.send_marks(requests, || true).await {
            return self.writer.sit_out(error).await.or_else(|error| self.go_blind_for(error));
        }
        self.writer.forget_failures();
        Ok(())
    }

    /// Returns whether every write landed.
    async fn write(&mut self, requests: &[Request]) -> ApiResult<bool> {
        let landed = match requests[0].kind {
            Kind::Node => {
                let written = self.nodes.write_cordons(&mut self.writer, requests).await;
                self.shoot_events.iter_mut().for_each(|events| events.note_cordons(&self.id, requests));
                written.or_else(|error| self.go_blind_for(error).map(|()| false))?
            }
            _ => self.writer.write(&self.observer.pools, requests).await?,
        };
        if self.writer.failing_for() >= OUTAGE {
            self.memory.outage_ended();
        }
        Ok(landed)
    }

    /// Sleeps until there is a reason to plan again, and keeps the operator informed meanwhile.
    async fn wait(&mut self, wait: &Wait) {
        self.writer.forget_failures();
        let session = &self.observer.session;
        session.reporter.waiting(wait.is_by_choice.then_some(&wait.because));
        if Instant::now() >= self.heartbeat {
            self.heartbeat = Instant::now() + session.reporter.heartbeat();
            self.show_progress(wait);
        }
        // The extra millisecond makes up for the rounding of the two clocks.
        let due =
            wait.until.map(|until| Instant::now() + until.since(session.control.now()) + Duration::from_millis(1));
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
        // A simulation would spend most of its time on the heartbeats between two windows.
        let skips_ahead = session.simulated && self.memory.closure.is_some();
        let next_look = due.map_or(self.heartbeat, |due| if skips_ahead { due } else { due.min(self.heartbeat) });
        let ended = tokio::select! {
            biased;
            ended = self.checks.ended() => Some(ended),
            _ = self.changes.changed() => None,
            () = lease => None,
            () = pods => None, () = self.permits.changed() => None,
            _ = session.signals.wait(), if !signalled => None,
            () = sleep_until(next_look) => None,
        };
        if let Some((batch, Checked { result, output })) = ended {
            let (command, stage, machines) = (batch.flag, batch.stage, batch.machines.clone());
            self.report(Event::Check { command, stage, machines, passed: result.is_ok(), output });
            self.memory.check_ended(&batch, result);
        }
    }

    fn show_progress(&self, wait: &Wait) {
        let Some(mut progress) = self.observer.progress(&self.id, Some(wait)) else { return };
        if let Some(pace) = self
            .pace
            .as_ref()
            .filter(|_| !progress.is_trouble && self.memory.is_rolling() && self.memory.closure.is_none())
        {
            progress.time_left = pace.time_left(&progress);
        }
        progress.is_standing_by =
            self.memory.course.is_standing_by || self.observer.session.simulated && self.memory.closure.is_some();
        self.observer.session.reporter.progress(&self.label, progress);
    }
}
