//! The writes that go on beside the loop: Node marks, Events and status. They are coalesced, and never delay a step.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::cluster_events;
use super::lease::LeaseState;
use super::node_writer::{NodeWriter, Pass};
use crate::cluster::Task;
use crate::driver::observer::Observer;
use crate::model::event::{Event, Scaled};
use crate::model::pool::PoolId;
use crate::plan::status::{self, Stage};
use crate::plan::step::Closing;

/// The longest pause between two tries of marks that keep failing.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Any Node's change wakes the writers of all pools, so each waits this much longer for every other pool in progress.
const NODE_DELAY: Duration = Duration::from_millis(50);
const EVENT_PERIOD: Duration = Duration::from_secs(5);
/// How long a stop waits for the writer, twice over; it has 5 s in all.
const HURRY: Duration = Duration::from_millis(700);
/// How long the end of a rollout tries to write the last status and Events.
const LEISURE: Duration = Duration::from_secs(5);

pub struct BackgroundWriter {
    shared: Rc<Shared>,
    work: Option<Task>,
}

struct Shared {
    observer: Rc<Observer>,
    lease_state: Rc<LeaseState>,
    label: PoolId,
    id: RefCell<PoolId>,
    stage: Cell<Stage>,
    scaled: RefCell<Vec<Scaled>>,
    stop: watch::Sender<bool>,
    nodes: Rc<NodeWriter>,
}

impl BackgroundWriter {
    pub fn new(observer: &Rc<Observer>, lease_state: &Rc<LeaseState>, nodes: &Rc<NodeWriter>, id: &PoolId) -> Self {
        observer.pools_in_progress.update(|count| count + 1);
        let shared = Shared {
            observer: observer.clone(),
            lease_state: lease_state.clone(),
            label: id.clone(),
            id: RefCell::new(id.clone()),
            stage: Cell::new(Stage::Rolling),
            scaled: RefCell::default(),
            stop: watch::Sender::default(),
            nodes: nodes.clone(),
        };
        Self { shared: Rc::new(shared), work: None }
    }

    pub fn follow(&self, id: &PoolId) {
        self.shared.id.replace(id.clone());
    }

    pub fn hear(&mut self, event: &Event) {
        match event {
            Event::Start { created, .. } => self.start(*created),
            Event::Scale(step) => self.scaled(step),
            _ => {}
        }
    }

    fn start(&mut self, created: bool) {
        self.shared.stage.set(Stage::Started { created });
        if self.work.is_none() {
            self.shared.stop.send_replace(false);
            let shared = self.shared.clone();
            self.work = Some(Task::spawn(async move {
                tokio::join!(shared.keep_marks(), shared.keep_status());
            }));
        }
    }

    /// Notes a step for the next Event. Steps of one set in one direction share an Event.
    fn scaled(&self, step: &Scaled) {
        let mut pending = self.shared.scaled.borrow_mut();
        let same_way = |earlier: &&mut Scaled| {
            earlier.machine_set == step.machine_set && (earlier.to > earlier.from) == (step.to > step.from)
        };
        match pending.iter_mut().rev().find(same_way) {
            Some(earlier) => earlier.to = step.to,
            None => pending.push(step.clone()),
        }
    }

    /// Ends the writing with a last status. The marks come off unless the pool is only being paused.
    pub async fn close(&mut self, closing: Closing) {
        let shared = &self.shared;
        let pausing = matches!(closing, Closing::Paused | Closing::Failed);
        let limit = if pausing { HURRY } else { LEISURE };
        shared.stop.send_replace(true);
        if let Some(mut work) = self.work.take()
            && timeout(limit, work.join()).await.is_err()
        {
            shared.nodes.doubt.set(true);
        }
        if !pausing {
            shared.nodes.unmark(&shared.id()).await;
        }
        shared.stage.set(Stage::Closing(closing));
        timeout(limit, async { tokio::join!(shared.write_status(), shared.write_events()) }).await.ok();
    }

    /// Takes the marks off at a stop, which after a signal has only a moment for it.
    pub async fn unmark_briefly(&self) {
        let is_signalled = self.shared.observer.session.signals.first().is_some();
        timeout(if is_signalled { HURRY } else { LEISURE }, self.shared.nodes.unmark(&self.shared.id())).await.ok();
    }
}

impl Drop for BackgroundWriter {
    fn drop(&mut self) {
        self.shared.observer.pools_in_progress.update(|count| count - 1);
    }
}

impl Shared {
    fn id(&self) -> PoolId {
        self.id.borrow().clone()
    }

    /// A pause that grows with the pool and with the number of pools, so that the writers' share of the work does not.
    fn pause(&self, least: Duration, per_machine: Duration) -> Duration {
        let size = self.observer.pools.view(&self.id(), |view| view.desired()).unwrap_or(0);
        (per_machine * size * self.observer.pools_in_progress.get()).clamp(least, Duration::from_secs(10))
    }

    /// Returns false if the writer was stopped first.
    async fn unless_stopped(&self, work: impl Future) -> bool {
        let mut stop = self.stop.subscribe();
        tokio::select! {
            biased;
            _ = stop.wait_for(|stop| *stop) => false,
            _ = work => true,
        }
    }

    async fn keep_marks(&self) {
        let cluster = &self.observer.node_cluster;
        let (mut pool_changes, mut node_changes) =
            (self.observer.pools.subscribe(Some(&self.label)), cluster.mirror.subscribe(None));
        let mut pause_after_failure = Duration::ZERO;
        let has_nodes = cluster.has_seen_nodes();
        while has_nodes && self.observer.marks_nodes.get() {
            let pass = match self.lease_state.is_valid() {
                true => self.nodes.mark(&self.id(), || !*self.stop.borrow()).await,
                false => Pass::Failed,
            };
            pause_after_failure = match pass != Pass::Failed {
                true => Duration::ZERO,
                false => (2 * pause_after_failure).clamp(Duration::from_secs(1), LONGEST_PAUSE),
            };
            let rest = async {
                if pass != Pass::MoreToDo {
                    sleep(self.pause(Duration::from_millis(100), Duration::from_micros(500))).await;
                }
                if pass == Pass::Failed {
                    sleep(pause_after_failure).await;
                } else if pass == Pass::NothingToDo {
                    let any_node = async {
                        sleep(NODE_DELAY * self.observer.pools_in_progress.get().saturating_sub(1)).await;
                        node_changes.changed().await
                    };
                    tokio::select! { biased; _ = pool_changes.changed() => {}, _ = any_node => {} }
                }
            };
            if !self.unless_stopped(rest).await {
                return;
            }
        }
    }

    async fn keep_status(&self) {
        let mut changes = self.observer.pools.subscribe(Some(&self.label));
        let mut events_due = Instant::now();
        loop {
            changes.mark_unchanged();
            let mut settled = self.lease_state.is_valid() && self.write_status().await;
            if settled {
                self.stage.set(Stage::Rolling);
            }
            if self.lease_state.is_valid() && Instant::now() >= events_due && !self.scaled.borrow().is_empty() {
                events_due = Instant::now() + EVENT_PERIOD;
                self.write_events().await;
            }
            settled &= self.scaled.borrow().is_empty();
            let rest = async {
                sleep(self.pause(Duration::from_millis(500), Duration::from_millis(30))).await;
                self.observer.look_into_delays(&self.id()).await;
                if settled {
                    timeout(Duration::from_secs(15), changes.changed()).await.ok();
                }
            };
            if !self.unless_stopped(rest).await {
                return;
            }
        }
    }

    /// Returns whether the status is true now.
    async fn write_status(&self) -> bool {
        let pools = &self.observer.pools;
        match pools.view(&self.id(), |view| status::patch(view, self.stage.get(), pools.connection.now())).flatten() {
            Some(request) => pools.write(&request).await.is_ok(),
            None => true,
        }
    }

    async fn write_events(&self) {
        for step in self.scaled.take() {
            cluster_events::scaled(&self.observer, &self.id(), &step).await;
        }
    }
}
