//! A pool in one row: its state, its counts and who drives it.

use serde::Serialize;

use crate::driver::rollout::lease::{self, SeenLease};
use crate::driver::session::Session;
use crate::model::pool::id::PoolId;
use crate::model::pool::view::{Counts, PoolView, State};
use crate::model::values::time::Time;
use crate::plan::run::rules::Rules;

/// One row of `get`, and the head of `status`.
#[derive(Serialize)]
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
}

/// A pool's Lease as far as it is known: `Err` if Leases cannot be read.
pub type LeaseReading = Result<Option<SeenLease>, ()>;

pub fn summarise(view: &PoolView, lease: &LeaseReading, now: Time) -> Summary {
    let state = view.state();
    let live = lease.as_ref().ok().and_then(Option::as_ref).filter(|seen| now.since(seen.renewed) < lease::OVERDUE);
    let bounds = Rules::new(view, view.record.filter(|_| state != State::Released)).ok().map(|rules| rules.bounds);
    let driver = match state {
        State::Held => live.map(|seen| seen.holder.clone()),
        _ => Some("controller".to_owned()),
    };
    Summary {
        id: view.id.clone(),
        pool: view.id.to_string(),
        namespace: view.namespace().to_owned(),
        state,
        abandoned: driver.is_none() && lease.is_ok(),
        driver,
        rolling: view.is_mid_rollout() || state == State::Held,
        class: view.template().class().to_owned(),
        revision: view.revision(),
        counts: view.counts(),
        floor: bounds.map(|bounds| bounds.floor),
        ceiling: bounds.map(|bounds| bounds.ceiling),
        managed_by: view.manager().map(|(manager, _)| manager),
        created: view.head.meta.created,
    }
}

pub async fn read_lease(session: &Session, held: Option<PoolId>) -> LeaseReading {
    match held {
        Some(identity) => lease::read(session, &identity).await.map_err(drop),
        None => Ok(None),
    }
}
