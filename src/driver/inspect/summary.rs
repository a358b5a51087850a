//! A pool in one row: its state, its counts and who drives it.

use serde::Serialize;

use crate::driver::rollout::lease::{self, LeaseId, SeenLease};
use crate::driver::session::Session;
use crate::model::pool::{Counts, PoolId, PoolView, State};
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
    /// Held, with no live run.
    pub abandoned: bool,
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
}

#[derive(Clone, PartialEq, Serialize)]
pub struct GuardSummary {
    /// Null if Leases cannot be read.
    pub alive: Option<bool>,
    pub holder: Option<String>,
}

impl Summary {
    pub fn has_dead_guard(&self) -> bool {
        self.guard.as_ref().is_some_and(|guard| guard.alive == Some(false))
    }

    /// Whether it has a Lease that could not be read, so that its run or its guard may be dead unnoticed.
    pub fn has_unread_lease(&self) -> bool {
        self.driver.is_none() && !self.abandoned || self.guard.as_ref().is_some_and(|guard| guard.alive.is_none())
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
    Summary {
        id: view.id.clone(),
        pool: view.id.to_string(),
        namespace: view.namespace().to_owned(),
        state,
        abandoned: driver.is_none() && leases.driver.is_ok(),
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
    }
}

pub async fn read_lease(session: &Session, wanted: Option<LeaseId>) -> LeaseReading {
    match wanted {
        Some(id) => lease::read(session, &id).await.map_err(drop),
        None => Ok(None),
    }
}
