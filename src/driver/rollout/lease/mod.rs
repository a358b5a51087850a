//! The Lease that keeps two runs, or two guards, off one pool.
//!
//! A guard may have many pools and little to do. So each pool's Lease only names the guard's *pulse*, one Lease that it
//! renews for them all.

mod holding;

pub use self::holding::{Lease, LeaseState};

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::cluster::{ApiError, ApiResult, Fault, Mirror};
use crate::driver::session::Session;
use crate::model::objects::meta::text;
use crate::model::objects::template::{hashed_name, stable_hash};
use crate::model::objects::{Kind, Meta, keys};
use crate::model::pool::{PoolId, PoolView};
use crate::model::problem::{Exit, Problem};
use crate::model::request::Request;
use crate::model::right::Right;
use crate::model::values::Time;
use crate::plan::advice;

/// A Lease that has not changed for this long is abandoned.
pub const DURATION: Duration = Duration::from_secs(10);
/// Two missed renewals. Enough to call a rollout abandoned, though not to take it over.
pub const OVERDUE: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(400);

/// Which Lease is meant.
#[derive(Clone)]
pub struct LeaseId {
    pool: PoolId,
    role: LeaseRole,
}

#[derive(Clone, PartialEq)]
enum LeaseRole {
    Drive,
    Guard,
    /// It has this name, and belongs to no one pool.
    Pulse(String),
}

impl LeaseId {
    /// The Lease of the run that holds the pool.
    pub fn to_drive(pool: &PoolId) -> Self {
        Self { pool: pool.clone(), role: LeaseRole::Drive }
    }

    /// The Lease that shows its guard to be alive. It leaves the pool free for others to drive.
    pub fn to_guard(pool: &PoolId) -> Self {
        Self { pool: pool.clone(), role: LeaseRole::Guard }
    }

    /// The pulse of this name, in the pool's namespace.
    pub fn of_pulse(pool: &PoolId, name: &str) -> Self {
        Self { pool: pool.clone(), role: LeaseRole::Pulse(name.to_owned()) }
    }

    fn name(&self) -> String {
        match &self.role {
            LeaseRole::Drive => name_for(self.pool.kind.short(), &self.pool),
            LeaseRole::Guard => name_for("guard", &self.pool),
            LeaseRole::Pulse(name) => name.clone(),
        }
    }

    fn read_request(&self) -> Request {
        Request::get(Kind::Lease, &self.pool.place.namespace, &self.name())
    }
}

/// The name of the Lease that has this role for the pool.
pub fn name_for(role: &str, pool: &PoolId) -> String {
    let name = format!("mcmctl-{role}-{}", pool.name);
    if name.len() > 253 { hashed_name(&name, stable_hash(&[&name])) } else { name }
}

/// A Lease as it was read.
#[derive(Clone, Debug)]
pub struct SeenLease {
    meta: Box<Meta>,
    pub holder: String,
    /// By the cluster's clock, which holders write it in.
    pub renewed: Time,
    /// The pulse that is renewed in its place, if it names one that exists.
    pulse: Option<Box<Meta>>,
}

impl SeenLease {
    pub fn of(lease: &Value) -> Self {
        Self {
            meta: Box::new(Meta::deserialize(&lease["metadata"]).unwrap_or_default()),
            holder: text(&lease["spec"]["holderIdentity"]).to_owned(),
            renewed: Time::parse(text(&lease["spec"]["renewTime"])).unwrap_or_default(),
            pulse: None,
        }
    }

    fn has_changed_since(&self, earlier: &Self) -> bool {
        let has_beaten = self
            .pulse
            .as_ref()
            .is_some_and(|pulse| earlier.pulse.as_ref().is_none_or(|before| before.version != pulse.version));
        has_beaten || self.meta.version != earlier.meta.version
    }

    /// Whether it has been renewed lately. That is enough to report on, though not to take it over.
    pub fn is_recent(&self, now: Time) -> bool {
        now.since(self.renewed) < OVERDUE
    }

    pub fn busy(&self, LeaseId { pool, role }: &LeaseId) -> Problem {
        if *role != LeaseRole::Drive {
            let problem = Problem::new(format!("another mcmctl is guarding {pool}: {}", self.holder));
            return problem.exit(Exit::Busy).hint("stop that guard first");
        }
        Problem::new(format!("another mcmctl is driving {pool}: {}", self.holder))
            .exit(Exit::Busy)
            .hint(format!("to follow it: `mcmctl status {pool} --watch`; to stop it: `mcmctl pause {pool}`"))
    }
}

/// Whether a run that is alive has the Lease.
pub enum Standing {
    Vacant(Vacancy),
    Live(SeenLease),
}

/// A Lease that has been found free to take. There is no other way to take one.
pub struct Vacancy {
    id: LeaseId,
    /// What a dead run has left, or the Lease of a run that is to be taken over.
    pub left: Option<SeenLease>,
    takes_over: bool,
}

pub async fn read(session: &Session, id: &LeaseId) -> ApiResult<Option<SeenLease>> {
    let Some(mut seen) = read_alone(session, id).await? else { return Ok(None) };
    if let Some(name) = seen.meta.annotation(keys::PULSE)
        && let Some(pulse) = read_alone(session, &LeaseId::of_pulse(&id.pool, name)).await?
    {
        (seen.renewed, seen.pulse) = (seen.renewed.max(pulse.renewed), Some(pulse.meta));
    }
    Ok(Some(seen))
}

async fn read_alone(session: &Session, id: &LeaseId) -> ApiResult<Option<SeenLease>> {
    Ok(session.control.find(&id.read_request()).await?.as_ref().map(SeenLease::of))
}

/// What ends a wait for a pool that is held with no live run.
pub fn abandoned(pools: &Mirror, id: &PoolId, message: String) -> Problem {
    let go_on = |view: &PoolView| format!("to go on: {}", advice::how_to_go_on(view, false, pools.connection.now()));
    let hints = pools.view(id, go_on).into_iter().chain([format!("to stop it: `mcmctl pause {id}`")]).collect();
    Problem { exit: Exit::Overruled, message, hints }
}

/// Names the RBAC rule if that is what is missing.
pub(super) fn explain(session: &Session, error: ApiError) -> Problem {
    match error.fault {
        Fault::Forbidden => Problem::new(error.message).hint(Right::LEASES.rule(&session.namespace)),
        _ => error.into(),
    }
}

/// Watches the Lease until it is renewed, or has stood still for `patience`. No two clocks are compared.
pub async fn judge(session: &Session, id: &LeaseId, patience: Duration) -> Result<Standing, Problem> {
    let read = async || read(session, id).await.map_err(|error| explain(session, error));
    let vacant = |left| Ok(Standing::Vacant(Vacancy { left, ..Vacancy::unseen(id) }));
    let Some(first) = read().await? else { return vacant(None) };
    let since = Instant::now();
    loop {
        sleep(LOOK_EVERY).await;
        let asked = Instant::now();
        match read().await? {
            Some(seen) if seen.has_changed_since(&first) => return Ok(Standing::Live(seen)),
            Some(_) if asked < since + patience => {}
            left => return vacant(left),
        }
    }
}

/// Refuses a Lease whose holder is alive, unless it is to be taken over.
pub async fn vacancy(session: &Session, id: &LeaseId, takes_over: bool) -> Result<Vacancy, Problem> {
    if takes_over {
        let left = read(session, id).await.map_err(|error| explain(session, error))?;
        return Ok(Vacancy { id: id.clone(), left, takes_over });
    }
    match judge(session, id, DURATION).await? {
        Standing::Vacant(vacancy) => Ok(vacancy),
        Standing::Live(seen) => Err(seen.busy(id)),
    }
}
