//! A pool in one row: its state, its counts and who drives it.

use serde::Serialize;

use super::runs::{RunSummary, runs_of_all};
use super::windows::WindowSummary;
use crate::driver::rollout::journal::run_list::RunList;
use crate::driver::rollout::lease::{self, LeaseId, SeenLease};
use crate::driver::session::Session;
use crate::model::pool::{Counts, PoolId, PoolView, State};
use crate::model::stored::lock::Lock;
use crate::model::values::Time;
use crate::plan::run::Rules;

/// One row of `get`, and the head of `status`.
#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    #[serde(skip)]
    pub id: PoolId,
    pub pool: String,
    pub namespace: String,
    pub state: State,
    /// `controller`, a Lease's holder, or null.
    pub driver: Option<String>,
    /// Held by a run that has died, or that could not tidy up.
    pub abandoned: bool,
    /// Held by a stop that meant to leave it so.
    pub held_on_purpose: bool,
    /// Either of the two.
    #[serde(skip)]
    pub has_no_run: bool,
    /// Someone has cleared `spec.paused` of a `replace` that has stopped.
    #[serde(skip)]
    pub is_unpaused: bool,
    pub rolling: bool,
    pub class: String,
    pub revision: u64,
    #[serde(flatten)]
    pub counts: Counts,
    pub floor: Option<u32>,
    pub ceiling: Option<u32>,
    pub managed_by: Option<&'static str>,
    pub created: Time,
    /// Null unless the pool has the mark of a guard.
    pub guard: Option<GuardSummary>,
    pub lock: Option<Lock>,
    pub window: Option<WindowSummary>,
    /// Null if none is recorded, or the list cannot be read.
    pub last_run: Option<RunSummary>,
    #[serde(skip)]
    run_list: RunList,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct GuardSummary {
    /// Null if Leases cannot be read.
    pub alive: Option<bool>,
    pub holder: Option<String>,
}

impl Summary {
    /// Whether a window, `--while` or a lock keeps its rollout from taking a step.
    pub fn is_closed(&self) -> bool {
        self.lock.is_some() || self.window.as_ref().is_some_and(|window| !window.open)
    }

    pub fn has_live_guard(&self) -> bool {
        self.guard.is_some() && !self.has_dead_guard()
    }

    pub fn has_dead_guard(&self) -> bool {
        self.guard.as_ref().is_some_and(|guard| guard.alive == Some(false))
    }

    /// Whether it has a Lease that could not be read, so that its run or its guard may be dead unnoticed.
    pub fn has_unread_lease(&self) -> bool {
        self.driver.is_none() && !self.has_no_run || self.guard.as_ref().is_some_and(|guard| guard.alive.is_none())
    }
}

/// The Leases that say who is at work on a pool.
pub struct Leases {
    driver: LeaseReading,
    guard: LeaseReading,
}

impl Leases {
    /// Which of them are worth reading.
    pub fn wanted(view: &PoolView) -> [Option<LeaseId>; 2] {
        [view.held_as().as_ref().map(LeaseId::to_drive), view.is_guarded().then(|| LeaseId::to_guard(view.id))]
    }

    pub async fn read(session: &Session, [driver, guard]: [Option<LeaseId>; 2]) -> Self {
        Self { driver: read_lease(session, driver).await, guard: read_lease(session, guard).await }
    }

    pub fn driver_renewed(&self) -> Option<Time> {
        Some(self.driver.as_ref().ok()?.as_ref()?.renewed)
    }

    pub fn guard_renewed(&self) -> Option<Time> {
        Some(self.guard.as_ref().ok()?.as_ref()?.renewed)
    }
}

/// A pool's Lease as far as it is known: `Err` if Leases cannot be read.
pub type LeaseReading = Result<Option<SeenLease>, ()>;

pub fn summarise(view: &PoolView, leases: &Leases, now: Time) -> Summary {
    let state = view.state();
    let live_holder = |lease: &LeaseReading| {
        let seen = lease.as_ref().ok()?.as_ref()?;
        seen.is_recent(now).then(|| seen.holder.clone())
    };
    let guard = view.is_guarded().then(|| {
        let holder = live_holder(&leases.guard);
        GuardSummary { alive: leases.guard.is_ok().then_some(holder.is_some()), holder }
    });
    let bounds = Rules::new(view, view.record.filter(|_| state != State::Released)).ok().map(|rules| rules.bounds);
    let driver = match state {
        State::Held => live_holder(&leases.driver),
        _ => Some("controller".to_owned()),
    };
    let has_no_run = driver.is_none() && leases.driver.is_ok();
    let held_on_purpose =
        driver.is_none() && view.record.is_some_and(|record| record.has_stopped() && !record.is_untidy());
    let is_unpaused = state == State::Paused && view.deployment.is_some_and(|deployment| !deployment.is_paused());
    Summary {
        id: view.id.clone(),
        pool: view.id.to_string(),
        namespace: view.namespace().to_owned(),
        state: if is_unpaused { State::Released } else { state },
        abandoned: has_no_run && !held_on_purpose,
        held_on_purpose,
        has_no_run,
        is_unpaused,
        driver,
        rolling: view.is_mid_rollout() || state == State::Held,
        class: view.template().class().to_owned(),
        revision: view.revision(),
        counts: view.counts(),
        floor: bounds.map(|bounds| bounds.floor),
        ceiling: bounds.map(|bounds| bounds.ceiling),
        managed_by: view.manager().map(|(manager, _)| manager),
        created: view.head.meta.created,
        guard,
        lock: view.lock(now),
        window: WindowSummary::of(view, now),
        last_run: None,
        run_list: RunList::of(view),
    }
}

pub async fn read_lease(session: &Session, wanted: Option<LeaseId>) -> LeaseReading {
    match wanted {
        Some(id) => lease::read(session, &id).await.map_err(drop),
        None => Ok(None),
    }
}

/// A list that cannot be read leaves its pool without a last run.
pub async fn add_last_runs(session: &Session, summaries: impl Iterator<Item = &mut Summary>) {
    let summaries = Vec::from_iter(summaries);
    let run_lists = Vec::from_iter(summaries.iter().map(|summary| summary.run_list.clone()));
    for (summary, runs) in summaries.into_iter().zip(runs_of_all(session, &run_lists).await) {
        summary.last_run = runs.ok().and_then(|mut runs| runs.pop());
    }
}
