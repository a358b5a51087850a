//! One look at a pool, and what it takes a second look to tell.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures::{StreamExt, stream};
use serde::Serialize;
use tokio::time::Instant;

use super::health::{self, Health};
use crate::driver::inspect::summary::{Leases, Summary, summarise};
use crate::driver::locate;
use crate::driver::session::Session;
use crate::model::objects::meta::count;
use crate::model::pool::{PoolId, PoolName, PoolView, Snapshot, State};
use crate::model::problem::Problem;
use crate::model::stored::record::Record;
use crate::model::values::namespaces::NamespaceChoice;
use crate::model::values::{Selector, Time};

/// The reader's role may get a Lease but not list them, so the Leases of this many pools are read side by side.
const POOLS_AT_ONCE: usize = 16;

/// Which pools are wanted.
#[derive(Default)]
pub struct Query {
    pub everywhere: bool,
    pub namespaces: NamespaceChoice,
    pub selector: Selector,
    pub names: Vec<PoolName>,
    pub problems_only: bool,
}

impl Query {
    /// The namespace to list, or the empty string for all.
    pub(super) fn namespace<'a>(&self, session: &'a Session) -> &'a str {
        if self.everywhere { "" } else { &session.namespace }
    }

    pub(super) fn choose(&self, snapshot: &Snapshot) -> Result<Vec<PoolId>, Problem> {
        if self.namespaces.stage_of(&snapshot.place.namespace).is_none() {
            return Ok(Vec::new());
        }
        if self.names.is_empty() {
            return Ok(locate::select(snapshot, &self.selector));
        }
        self.names.iter().map(|name| locate::resolve(snapshot, &snapshot.place.namespace, name)).collect()
    }
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(flatten)]
    pub health: Health,
    /// The machines that have failed or are ill, and are not being deleted yet.
    pub unhealthy: usize,
    /// Null if every machine is on its way out, or there is none.
    pub oldest_machine: Option<OldestMachine>,
    /// Set in the last row of a pool that went away while it was watched.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deleted: bool,
    /// Its rollout has moved Pods, and no run is looking after them.
    #[serde(skip)]
    pub has_unwatched_pods: bool,
    #[serde(skip)]
    doubt: Option<Doubt>,
}

#[derive(Clone, Serialize)]
pub struct OldestMachine {
    pub name: String,
    pub created: Time,
}

#[derive(Clone)]
enum Doubt {
    /// The pool is held or guarded and has no Lease, but its run may have ended in good order since the list.
    MissingLease,
    /// The pool waits for the controller, and has this health if that lasts and nothing stirs.
    IdleController { signs_of_life: u64, health: Health },
}

/// The rows of these pools, in their order. A snapshot is asked for only when its pool's turn has come.
pub(super) async fn look_at(session: &Session, pools: impl Iterator<Item = (Rc<Snapshot>, PoolId)>) -> Vec<Row> {
    let look = async |(snapshot, id): (Rc<Snapshot>, PoolId)| {
        let view = PoolView::of(&snapshot, &id)?;
        let leases = Leases::read(session, Leases::wanted(&view)).await;
        Some(row(&view, &leases, session.control.now()))
    };
    stream::iter(pools).map(look).buffered(POOLS_AT_ONCE).filter_map(std::future::ready).collect().await
}

fn row(view: &PoolView, leases: &Leases, now: Time) -> Row {
    let summary = summarise(view, leases, now);
    let [health, if_it_lasts] = [false, true].map(|has_lasted| health::assess(view, &summary, leases, has_lasted, now));
    let was_left_held = view.record.is_some_and(Record::has_stopped);
    let lacks_lease = summary.has_no_run && !was_left_held && leases.driver_renewed().is_none()
        || summary.has_dead_guard() && leases.guard_renewed().is_none();
    let doubt = if lacks_lease {
        Some(Doubt::MissingLease)
    } else if if_it_lasts.problem && !health.problem && if_it_lasts.blames_controller() {
        Some(Doubt::IdleController { signs_of_life: signs_of_life(view), health: if_it_lasts })
    } else {
        None
    };
    let has_unwatched_pods = (view.state() == State::Paused || summary.has_no_run)
        && view.record.is_some_and(|record| !record.displaced.is_empty());
    let oldest = view.sets.iter().flat_map(|set| set.members.living()).min_by_key(|machine| machine.meta.created);
    Row {
        summary,
        health,
        unhealthy: view.machines().filter(|machine| machine.is_failing() && machine.meta.deleted.is_none()).count(),
        oldest_machine: oldest
            .map(|oldest| OldestMachine { name: oldest.name().to_owned(), created: oldest.meta.created }),
        deleted: false,
        has_unwatched_pods,
        doubt,
    }
}

/// A number that changes whenever the controller does something for the pool.
fn signs_of_life(view: &PoolView) -> u64 {
    let statuses = view.sets.iter().map(|set| set.set.status()).chain([view.head.status()]);
    let observed: u64 = statuses.map(|status| u64::from(count(&status["observedGeneration"]))).sum();
    let counts = view.counts();
    observed + u64::from(counts.total()) + u64::from(counts.draining)
}

/// The doubts that earlier looks have left.
pub(super) struct Doubts {
    /// How long the controller may show no sign of life.
    patience: Duration,
    /// Each pool's signs of life, and when they were first seen.
    earlier: BTreeMap<PoolId, (u64, Instant)>,
}

impl Doubts {
    pub fn new(patience: Duration) -> Self {
        Self { patience, earlier: BTreeMap::new() }
    }

    /// Completes the row with what the earlier looks show. Returns false if it takes another look.
    pub fn settle(&mut self, row: &mut Row) -> bool {
        let earlier = self.earlier.remove(&row.summary.id);
        let signs = match &row.doubt {
            None => return true,
            Some(Doubt::MissingLease) => 0,
            Some(Doubt::IdleController { signs_of_life, .. }) => *signs_of_life,
        };
        let unchanged_since = earlier.filter(|(before, _)| *before == signs).map(|(_, since)| since);
        self.earlier.insert(row.summary.id.clone(), (signs, unchanged_since.unwrap_or_else(Instant::now)));
        match (&row.doubt, unchanged_since) {
            (Some(Doubt::IdleController { health, .. }), Some(since)) => {
                let has_lasted = since.elapsed() >= self.patience;
                if has_lasted {
                    row.health = health.clone();
                }
                has_lasted
            }
            _ => earlier.is_some(),
        }
    }

    pub fn forget(&mut self, id: &PoolId) {
        self.earlier.remove(id);
    }
}
