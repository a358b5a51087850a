//! What a guard tells of itself: whether it turns, what it can see, and how its pools stand.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::condition::PoolCondition;
use crate::driver::observer::Observer;
use crate::model::event::Verdict;
use crate::model::pool::PoolId;
use crate::model::pool::view::Counts;
use crate::model::values::Time;
use crate::plan::closure::Closure;
use crate::plan::guard::work;

/// The guard notes its vitals every second, so after this long something has hung.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

pub struct PoolVitals {
    pub condition: PoolCondition,
    pub since: Time,
    pub counts: Counts,
    pub window_opens: Option<Time>,
    /// How many runs have ended with each result.
    pub results: BTreeMap<String, u64>,
}

pub struct Vitals {
    pub pools: RefCell<BTreeMap<PoolId, PoolVitals>>,
    /// Since when the pools' cluster has been out of sight, and since when that of the Nodes.
    pub pools_unseen_since: Cell<Option<Instant>>,
    pub nodes_unseen_since: Cell<Option<Instant>>,
    pub has_fence_policy: Cell<bool>,
    /// `None` while the guard is starting, which may wait for a server for any length of time.
    last_round: Cell<Option<Instant>>,
}

impl Vitals {
    pub fn starting() -> Self {
        Self {
            pools: RefCell::default(),
            pools_unseen_since: Cell::new(Some(Instant::now())),
            nodes_unseen_since: Cell::new(None),
            has_fence_policy: Cell::new(false),
            last_round: Cell::new(None),
        }
    }

    pub fn is_healthy(&self) -> bool {
        self.last_round.get().is_none_or(|round| round.elapsed() < LONGEST_SILENCE)
    }

    pub fn is_ready(&self) -> bool {
        self.pools_unseen_since.get().or(self.nodes_unseen_since.get()).is_none()
    }

    pub fn count_result(&self, id: &PoolId, verdict: Verdict) {
        if let Some(pool) = self.pools.borrow_mut().get_mut(id) {
            *pool.results.entry(verdict.word()).or_default() += 1;
        }
    }

    pub fn note_round(&self, observer: &Observer, wanted: &[PoolId], drains: bool) {
        let (mut pools, now) = (self.pools.borrow_mut(), observer.session.control.now());
        pools.retain(|id, _| wanted.contains(id));
        let mut has_nodes = false;
        for id in wanted {
            observer.pools.view(id, |view| {
                has_nodes |= view.sets.iter().any(|set| set.healthy() > 0);
                let (condition, counts) = (PoolCondition::of(view, now), view.counts());
                // The record's time outlasts the guard, so that a restart does not put an alert off.
                let since = work::current_record(view).and_then(|record| record.stop.as_ref()?.at).unwrap_or(now);
                let pool = pools.entry(id.clone()).or_insert(PoolVitals {
                    condition,
                    since,
                    counts,
                    window_opens: None,
                    results: BTreeMap::new(),
                });
                if pool.condition != condition {
                    (pool.condition, pool.since) = (condition, now);
                }
                pool.counts = counts;
                pool.window_opens = Closure::as_noted(view, now)
                    .filter(|_| condition == PoolCondition::AwaitingWindow)
                    .and_then(|closure| closure.ends());
            });
        }
        // A hibernated shoot does not answer, and is not needed.
        let lacks_nodes = has_nodes
            && drains
            && observer.node_cluster.look(|nodes, pods| nodes.current().zip(pods.current()).is_none());
        let note = |since: &Cell<Option<Instant>>, is_unseen: bool| {
            since.update(|since| since.or(Some(Instant::now())).filter(|_| is_unseen))
        };
        note(&self.pools_unseen_since, !observer.pools.is_following_all());
        note(&self.nodes_unseen_since, lacks_nodes);
        self.has_fence_policy.set(observer.has_fence_policy());
        self.last_round.set(Some(Instant::now()));
    }
}
