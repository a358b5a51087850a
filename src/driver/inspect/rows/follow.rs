//! The rows of `get --watch`: each pool's at first, and again whenever it has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::row::{Doubts, Query, Row, look_at};
use crate::cluster::namespaces::Namespaces;
use crate::cluster::{ApiError, Task};
use crate::driver::session::Session;
use crate::model::pool::{PoolId, State};
use crate::model::problem::Problem;
use crate::plan::diagnose::PATIENCE;

/// Changes are gathered for this long.
const ROUND: Duration = Duration::from_secs(1);
/// A Lease runs out and a wait grows too long with no event, so every pool is looked at again after this time. It
/// grows with the Leases that have to be read: to 55 s for 1,000.
const SHORTEST_REVIEW_PERIOD: Duration = Duration::from_secs(5);
const PERIOD_FOR_EACH_LEASE: Duration = Duration::from_millis(50);

pub struct Follower<'a> {
    session: &'a Session,
    query: &'a Query,
    /// The pools that the query names. One that is deleted may come back.
    named: Vec<PoolId>,
    namespaces: Rc<Namespaces>,
    watches: Task<ApiError>,
    doubts: Doubts,
    latest: BTreeMap<PoolId, Row>,
    reviewed: Instant,
}

impl<'a> Follower<'a> {
    /// Starts to watch, and returns the rows as they are now.
    pub async fn start(session: &'a Session, query: &'a Query) -> Result<(Self, Vec<Row>), Problem> {
        let namespaces = Rc::new(Namespaces::load(&session.control, &session.server, query.namespace(session)).await?);
        let named =
            if query.names.is_empty() { Vec::new() } else { query.choose(&namespaces.snapshot(&session.namespace))? };
        session.control.be_patient();
        let watched = namespaces.clone();
        let mut follower = Self {
            session,
            query,
            named,
            namespaces,
            watches: Task::spawn(async move { watched.follow().await }),
            doubts: Doubts::new(PATIENCE),
            latest: BTreeMap::new(),
            reviewed: Instant::now(),
        };
        let rows = follower.look(&follower.namespaces.take_changed()).await?;
        follower.latest.extend(rows.iter().map(|row| (row.summary.id.clone(), row.clone())));
        Ok((follower, rows))
    }

    /// Waits a moment, and returns the rows that have changed. A pool that needs nobody, and needed nobody in its row
    /// before, is left out under `problems_only`.
    pub async fn changes(&mut self) -> Result<Vec<Row>, Problem> {
        tokio::select! {
            error = self.watches.join() => return Err(error.into()),
            () = sleep(ROUND) => {}
        }
        let mut due = self.namespaces.take_changed();
        if self.reviewed.elapsed() >= self.review_period() {
            self.reviewed = Instant::now();
            due.extend(self.namespaces.names());
        }
        let (rows, problems_only) = (self.look(&due).await?, self.query.problems_only);
        let mut changes = self.take_deleted(&due, &rows);
        changes.retain(|row| row.health.problem || !problems_only);
        for mut row in rows {
            if !self.doubts.settle(&mut row) {
                continue;
            }
            let before = self.latest.insert(row.summary.id.clone(), row.clone());
            let is_wanted = !problems_only || before.iter().chain([&row]).any(|row| row.health.problem);
            if is_wanted && before.is_none_or(|before| differs(&before, &row)) {
                changes.push(row);
            }
        }
        Ok(changes)
    }

    fn review_period(&self) -> Duration {
        let summaries = self.latest.values().map(|row| &row.summary);
        let with_lease = summaries.filter(|pool| pool.state == State::Held || pool.guard.is_some()).count();
        SHORTEST_REVIEW_PERIOD + PERIOD_FOR_EACH_LEASE * with_lease as u32
    }

    async fn look(&self, namespaces: &BTreeSet<String>) -> Result<Vec<Row>, Problem> {
        let mut pools = Vec::new();
        for snapshot in namespaces.iter().map(|namespace| self.namespaces.snapshot(namespace)) {
            let ids = if self.named.is_empty() { self.query.choose(&snapshot)? } else { self.named.clone() };
            pools.extend(ids.into_iter().map(|id| (snapshot.clone(), id)));
        }
        Ok(look_at(self.session, pools.into_iter()).await)
    }

    /// The last rows of the pools that these namespaces no longer have, or whose labels no longer match.
    fn take_deleted(&mut self, namespaces: &BTreeSet<String>, rows: &[Row]) -> Vec<Row> {
        let present: BTreeSet<&PoolId> = rows.iter().map(|row| &row.summary.id).collect();
        let is_gone = |id: &PoolId, row: &mut Row| namespaces.contains(&row.summary.namespace) && !present.contains(id);
        let mut deleted = Vec::new();
        for (id, mut row) in self.latest.extract_if(.., is_gone) {
            self.doubts.forget(&id);
            row.deleted = true;
            deleted.push(row);
        }
        deleted
    }
}

/// The message and the times are left out, since they change while nothing happens.
fn differs(before: &Row, after: &Row) -> bool {
    let essence = |row: &Row| (row.health.reason, row.health.problem, row.unhealthy);
    before.summary != after.summary || essence(before) != essence(after)
}
