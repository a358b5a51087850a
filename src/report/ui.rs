//! Sends each event to the sinks.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::heartbeat::Heartbeat;
use super::output::console::Console;
use super::sinks;
use super::sinks::sink::{About, Mode, Sink};
use crate::driver::reporter::{Progress, Reporter};
use crate::model::event::{Event, Finding, Outcome, Report};
use crate::model::pool::PoolId;
use crate::model::problem::Problem;
use crate::model::values::Time;

pub struct Ui {
    pub console: Console,
    mode: Mode,
    is_simulated: bool,
    sinks: Vec<Box<dyn Sink>>,
    has_several_pools: Cell<bool>,
    /// When the window opens that was last waited for.
    last_opening: Cell<Option<Time>>,
    clock: RefCell<Box<dyn Fn() -> Time>>,
    /// For each pool that has no result yet.
    heartbeats: RefCell<BTreeMap<PoolId, Heartbeat>>,
}

impl Ui {
    pub fn new(console: Console, mode: Mode, is_simulated: bool) -> Self {
        let clock: RefCell<Box<dyn Fn() -> Time>> = RefCell::new(Box::new(|| SystemTime::now().into()));
        let (has_several_pools, last_opening, heartbeats) = Default::default();
        Self { console, mode, is_simulated, sinks: sinks::all(), has_several_pools, last_opening, clock, heartbeats }
    }

    /// Events carry the cluster's time.
    pub fn set_clock(&self, clock: impl Fn() -> Time + 'static) {
        self.console.set_time(clock());
        *self.clock.borrow_mut() = Box::new(clock);
    }

    pub fn last_opening(&self) -> Option<Time> {
        self.last_opening.get()
    }

    pub fn has_bars(&self) -> bool {
        self.about().has_bars()
    }

    /// With several pools, each gets one bar, and its preview gets a heading.
    pub fn expect_pools(&self, count: usize) {
        self.has_several_pools.set(count > 1);
    }

    /// Reports an error that ended the command before any pool had a result. `label` is the pool as it was typed.
    pub fn fail(&self, label: Option<&str>, problem: Problem) {
        let report = Report::new(Outcome::not_begun(problem), None, None);
        self.send(&Event::Result(Box::new(report)), &About { label, ..self.about() });
    }

    fn about(&self) -> About<'_> {
        let (Self { mode, is_simulated, .. }, time) = (self, self.clock.borrow()());
        self.console.set_time(time);
        let (console, has_several_pools) = (&self.console, self.has_several_pools.get());
        About {
            pool: None,
            label: None,
            namespace: None,
            time,
            mode: *mode,
            is_simulated: *is_simulated,
            has_several_pools,
            console,
        }
    }

    /// If the run is about several namespaces, `tell` gets this one, and its suggestions name it too.
    fn within(&self, namespace: &str, tell: impl FnOnce(About)) {
        match self.console.spans_namespaces() {
            true => self.console.in_namespace(namespace, || tell(About { namespace: Some(namespace), ..self.about() })),
            false => tell(self.about()),
        }
    }

    fn send(&self, event: &Event, about: &About) {
        self.sinks.iter().for_each(|sink| sink.hear(event, about));
    }
}

impl Reporter for Ui {
    fn event(&self, pool: Option<&PoolId>, event: Event) {
        if let Event::Window { opens_at: Some(opens), .. } = event {
            self.last_opening.set(Some(opens));
        }
        let Some(id) = pool else { return self.send(&event, &self.about()) };
        self.within(&id.place.namespace, |about| {
            self.send(&event, &About { pool, label: Some(&id.to_string()), ..about });
            let mut heartbeats = self.heartbeats.borrow_mut();
            match event {
                Event::Result(_) => drop(heartbeats.remove(id)),
                _ => heartbeats.entry(id.clone()).or_insert(Heartbeat::starting_at(about.time)).last_line = about.time,
            }
        });
    }

    fn namespace_event(&self, namespace: &str, event: Event) {
        self.within(namespace, |about| self.send(&event, &about));
    }

    fn findings(&self, found: Vec<(PoolId, Finding)>, pool_count: usize) {
        let Some((first, _)) = found.first() else { return };
        self.within(&first.place.namespace, |about| {
            self.sinks.iter().for_each(|sink| sink.hear_findings(&found, pool_count, &about));
        });
    }

    fn progress(&self, pool: &PoolId, progress: Progress) {
        let about = self.about();
        self.sinks.iter().for_each(|sink| sink.hear_progress(pool, &progress, &about));
        let mut heartbeats = self.heartbeats.borrow_mut();
        let heartbeat = heartbeats.entry(pool.clone()).or_insert(Heartbeat::starting_at(about.time));
        let due = heartbeat.event_for(progress, about.has_bars(), about.time);
        drop(heartbeats);
        due.into_iter().for_each(|event| self.event(Some(pool), event));
    }

    fn ask_for_node_cluster(&self) {
        self.console.ask_for_node_cluster();
    }

    fn heartbeat(&self) -> Duration {
        if !self.is_simulated && self.has_bars() { Duration::from_millis(100) } else { Duration::from_secs(2) }
    }
}
