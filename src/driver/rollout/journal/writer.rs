//! Follows a run, and writes its Events and its entry beside the loop.

use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep, sleep_until};

use super::entry::{self, Entry};
use super::milestones::{self, Gates, Milestone};
use super::run_list::RunList;
use crate::cluster::Task;
use crate::driver::observer::Observer;
use crate::driver::rollout::cluster_events;
use crate::driver::rollout::lease::LeaseState;
use crate::driver::user;
use crate::model::event::{Event, Outcome, Verdict};
use crate::model::pool::{PoolId, PoolView, State};
use crate::model::problem::Exit;
use crate::model::stored::record::Record;
use crate::plan::goal::{Goal, Intent};
use crate::plan::guard::work;
use crate::plan::run::Memory;

/// How long the end of a run waits for its entry and its Events, and how much longer if a signal comes meanwhile.
const LEISURE: Duration = Duration::from_secs(5);
const HURRY: Duration = Duration::from_millis(700);

pub struct Journal<'a> {
    observer: &'a Rc<Observer>,
    lease_state: Rc<LeaseState>,
    goal: &'a Goal,
    /// The pool as it was named, and where it is to be found now.
    label: PoolId,
    id: PoolId,
    controller_was_rolling: bool,
    /// `None` until the run has something to tell.
    entry: Option<Entry>,
    first_write: Option<Task>,
    gates: Gates,
    events: Vec<Task>,
}

impl<'a> Journal<'a> {
    /// `scale` is no run of a rollout, although it holds a stopped one for a moment.
    pub fn new(observer: &'a Rc<Observer>, lease_state: &Rc<LeaseState>, id: &PoolId, goal: &'a Goal) -> Option<Self> {
        (!matches!(goal.intent, Intent::Scale(_))).then(|| Self {
            observer,
            lease_state: lease_state.clone(),
            goal,
            label: id.clone(),
            id: id.clone(),
            controller_was_rolling: false,
            entry: None,
            first_write: None,
            gates: Gates::default(),
            events: Vec::new(),
        })
    }

    /// Looks at the pool after each plan.
    pub fn observe(&mut self, view: &PoolView, memory: &Memory) {
        let Some(record) = view.record.filter(|record| record.run == self.goal.run) else {
            if !memory.is_holding() {
                self.controller_was_rolling = view.state() == State::Released && view.is_mid_rollout();
            }
            return;
        };
        self.id = view.lasting_id();
        if self.entry.is_none() && !self.only_stands_by(view, record) {
            self.open(view, record);
        }
        // Another zone's approval comes while a guard's run is under way.
        if let Some(entry) = self.entry.as_mut().filter(|entry| entry.run.approval.is_none()) {
            entry.run.approval = entry::approval_used(self.goal, record);
        }
        for milestone in self.gates.observe(view, record, memory) {
            self.record(milestone);
        }
    }

    pub fn hear(&mut self, event: &Event) {
        let goes_back = || self.observer.pools.view(&self.id, |view| view.record.is_some_and(Record::goes_back));
        if let Event::Start { machine_set, .. } = event
            && goes_back() == Some(true)
        {
            let (observer, id, set) = (self.observer.clone(), self.id.clone(), machine_set.clone());
            self.events.push(Task::spawn(async move { cluster_events::rolled_back(&observer, &id, &set).await }));
        }
        if let Some(milestone) = self.gates.hear(event) {
            self.record(milestone);
        }
    }

    /// A guard keeps a failed pool, or puts a pause back, any number of times. That must not push the failure out of the list.
    fn only_stands_by(&self, view: &PoolView, record: &Record) -> bool {
        let is_stopped = record.has_stopped() || record.is_reopened();
        self.goal.intent.is_guard() && (is_stopped || work::why_stalled(view).is_some())
    }

    fn open(&mut self, view: &PoolView, record: &Record) {
        let (session, now) = (self.observer.session.clone(), self.observer.session.control.now());
        let mut entry = Entry::new(self.goal, record, self.lease_state.holder.clone(), RunList::of(view), now);
        (entry.has_lease, entry.replaced) = (true, self.lease_state.replaced.take());
        match &entry.replaced {
            Some(lease) => self.record(milestones::taken_from_run(lease, now)),
            None if self.controller_was_rolling => self.record(milestones::taken_from_controller()),
            None => {}
        }
        if self.goal.intent.rolls() {
            self.record(milestones::started(&entry.run.command, &entry.run.change));
        }
        self.entry = Some(entry.clone());
        // If this fails, the write at the end makes up for it or gives the warning.
        self.first_write = Some(Task::spawn(async move { drop(entry.store(&session).await) }));
    }

    fn record(&mut self, milestone: Milestone) {
        let (observer, id) = (self.observer.clone(), self.id.clone());
        self.events.push(Task::spawn(async move { record(&observer, &id, milestone).await }));
    }

    /// Writes how the run has ended. After a signal, `must_end_by` is all the time that is left.
    pub async fn close(mut self, outcome: &Outcome, must_end_by: Option<Instant>) {
        let Some(mut entry) = self.entry.take() else { return };
        let (observer, session) = (self.observer, &self.observer.session);
        let mut outcome = outcome.clone();
        observer.pools.view(&self.id, |view| {
            entry.run_list = RunList::of(view).after(&entry.run_list);
            let was_paused_by_another = (outcome.verdict, outcome.exit) == (Verdict::Paused, Exit::Overruled);
            if let Some(who) =
                view.record.and_then(|record| record.stop.as_ref()?.by.as_ref()).filter(|_| was_paused_by_another)
            {
                outcome.message = format!("{who} has paused {}", view.id);
            }
        });
        entry.run.end(&outcome, session.control.now());
        entry.has_lease = self.lease_state.is_valid();
        self.first_write = None;
        self.record(milestones::ended(&outcome));
        let events = async {
            join_all(self.events.iter_mut().map(Task::join)).await;
        };
        store(observer, &self.label, &entry, events, must_end_by).await;
    }
}

/// Notes a `resume` that leaves the rollout to its guard. It holds nothing, but it is how a person approves a canary.
pub async fn note_hand_back(observer: &Observer, id: &PoolId, goal: &Goal) {
    let now = observer.session.control.now();
    let new_entry =
        |view: &PoolView| Some(Entry::new(goal, view.record?, user::holder(&goal.run), RunList::of(view), now));
    let Some(mut entry) = observer.pools.view(id, new_entry).flatten() else { return };
    entry.is_hand_back = true;
    entry.run.end(&Outcome::ok(Verdict::Succeeded, "its guard goes on with the rollout"), now);
    store(observer, id, &entry, record(observer, id, milestones::handed_back(&entry.run.command)), None).await;
}

async fn record(observer: &Observer, id: &PoolId, Milestone { is_warning, reason, message }: Milestone) {
    let session = &observer.session;
    session.user.ask(&session.control).await;
    let message = format!("{message} (run by {})", session.user.name());
    cluster_events::record(observer, id, if is_warning { "Warning" } else { "Normal" }, reason, &message).await;
}

/// Writes the finished entry and the Events within the time that there is, and warns if the entry is lost.
async fn store(
    observer: &Observer,
    id: &PoolId,
    entry: &Entry,
    events: impl Future<Output = ()>,
    must_end_by: Option<Instant>,
) {
    let session = &observer.session;
    let mut stored = Err("the server did not take it in time".to_owned());
    let store_entry = async { stored = entry.store(session).await.map_err(|error| error.message) };
    let signalled = async {
        session.signals.wait().await;
        sleep(HURRY).await;
    };
    tokio::select! {
        biased;
        _ = async { tokio::join!(store_entry, events) } => {}
        () = sleep_until(must_end_by.unwrap_or_else(|| Instant::now() + LEISURE)) => {}
        () = signalled, if must_end_by.is_none() => {}
    }
    if let Err(cause) = stored {
        session.warn(Some(id), format!("cannot note how this run ended among the pool's runs: {cause}"));
    }
}
