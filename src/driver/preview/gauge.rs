//! Keeps a preview's figures, from the simulated server's own changes and from what the simulated run reports.

use std::cell::RefCell;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

use crate::driver::reporter::{Progress, Reporter};
use crate::model::event::{DrainStage, Event, Preview, PreviewStep};
use crate::model::objects::{Kind, Machine};
use crate::model::pool::{Counts, PoolId};
use crate::model::values::Time;
use crate::sandbox::server::store::Entry;

const FIRST_SHOWN: usize = 10;
/// Nobody sees a simulated run's progress, and working it out walks the whole pool.
const HEARTBEAT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

#[derive(Default)]
pub struct Gauge(RefCell<Readings>);

#[derive(Default)]
pub struct Readings {
    pub preview: Preview,
    /// The machines that were deleted, in order.
    pub removed: Vec<String>,
    /// For how long at least one machine was on its way out.
    pub time_draining: Duration,
    /// For how long no machine could be changed, and how often that ended after the rollout had begun.
    pub time_closed: Duration,
    pub reopenings: u32,
    /// When it could first go on again, if it ever had to wait.
    pub first_opening: Option<Time>,
    has_started: bool,
    closed_since: Option<Instant>,
    existing: u32,
    healthy: u32,
    draining: u32,
    last_change: Option<Instant>,
    /// What the run is waiting for by choice, and since when.
    open_wait: Option<(String, Instant)>,
}

impl Gauge {
    pub fn start_from(&self, counts: Counts) {
        self.0.replace(Readings {
            preview: Preview::at_rest(counts),
            existing: counts.total(),
            healthy: counts.available,
            draining: counts.draining,
            last_change: Some(Instant::now()),
            ..Readings::default()
        });
    }

    pub fn observe(&self, entry: &Entry) {
        if entry.kind != Kind::Machine {
            return;
        }
        let decode = |json: &Value| Machine::deserialize(json).ok();
        if let Some(after) = decode(&entry.after) {
            let before = entry.before.as_deref().and_then(decode);
            self.0.borrow_mut().machine_changed(before.as_ref(), &after, entry.removed);
        }
    }

    pub fn is_closed(&self) -> bool {
        self.0.borrow().closed_since.is_some()
    }

    pub fn steps_taken(&self) -> usize {
        self.0.borrow().preview.timeline.len()
    }

    pub fn finish(&self) -> Readings {
        let mut readings = self.0.take();
        readings.close_wait();
        readings.preview.machines_to_replace = readings.removed.len();
        readings.preview.first_to_go = readings.removed.iter().take(FIRST_SHOWN).cloned().collect();
        readings
    }
}

impl Readings {
    fn machine_changed(&mut self, before: Option<&Machine>, after: &Machine, is_gone: bool) {
        let last_change = self.last_change.replace(Instant::now());
        if let Some(last_change) = last_change.filter(|_| self.draining > 0) {
            self.time_draining += last_change.elapsed();
        }
        let recount = |count: u32, counts: fn(&Machine) -> bool| {
            let (counted_before, counts_now) = (before.is_some_and(counts), !is_gone && counts(after));
            (count + u32::from(counts_now)).saturating_sub(u32::from(counted_before))
        };
        self.existing = recount(self.existing, |_| true);
        self.healthy = recount(self.healthy, |machine| machine.is_healthy() && machine.withdrawal.is_none());
        self.draining = recount(self.draining, Machine::is_leaving);
        self.preview.peak_machines = self.preview.peak_machines.max(self.existing);
        self.preview.min_available = self.preview.min_available.min(self.healthy);
        if after.meta.deleted.is_some() && before.is_some_and(|before| before.meta.deleted.is_none()) {
            self.removed.push(after.name().to_owned());
        }
    }

    fn add_step(&mut self, step: PreviewStep) {
        self.close_wait();
        self.preview.timeline.push(step);
    }

    fn close_wait(&mut self) {
        let Some((message, since)) = self.open_wait.take() else { return };
        let seconds = since.elapsed().as_secs_f64().round() as u64;
        if seconds > 0 {
            self.preview.timeline.push(PreviewStep::Wait { message, seconds });
        }
    }
}

impl Reporter for Gauge {
    fn event(&self, _: Option<&PoolId>, event: Event) {
        let mut readings = self.0.borrow_mut();
        match event {
            Event::Scale(step) => {
                readings.preview.steps.push(step.clone());
                readings.add_step(PreviewStep::Scale(step));
            }
            Event::Start { .. } => readings.has_started = true,
            Event::Window { open: false, opens_at, .. } => {
                readings.closed_since.get_or_insert_with(Instant::now);
                readings.first_opening = readings.first_opening.or(opens_at);
            }
            Event::Window { open: true, .. } => {
                let closed_for = readings.closed_since.take().map(|since| since.elapsed());
                readings.time_closed += closed_for.unwrap_or_default();
                readings.reopenings += u32::from(readings.has_started);
            }
            Event::Step { message } => readings.add_step(PreviewStep::Step { message }),
            // Which Pod moves when is the simulation's guess, and would drown the steps.
            Event::Drain { stage: DrainStage::Evicted, .. } => {}
            Event::Drain { message, .. } => readings.add_step(PreviewStep::Step { message }),
            _ => {}
        }
    }

    fn waiting(&self, reason: Option<&str>) {
        let mut readings = self.0.borrow_mut();
        if readings.open_wait.as_ref().map(|(open, _)| open.as_str()) != reason {
            readings.close_wait();
            readings.open_wait = reason.map(|reason| (reason.to_owned(), Instant::now()));
        }
    }

    fn progress(&self, _: &PoolId, _: Progress) {}

    fn heartbeat(&self) -> Duration {
        HEARTBEAT
    }
}
