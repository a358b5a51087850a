//! What the tasks of a guard, one for each pool, share.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;

use super::pulse::Pulse;
use super::queue::Queue;
use super::vitals::Vitals;
use crate::driver::fleet::Results;
use crate::driver::locate;
use crate::driver::observer::Observer;
use crate::model::pool::{PoolId, PoolKind, Snapshot};
use crate::model::problem::{Exit, Problem};
use crate::model::values::{Selector, duration};
use crate::plan::goal::{Goal, Intent};

/// How often the guard looks through what it knows already, for new pools and for reasons to end.
pub const ROUND: Duration = Duration::from_secs(1);
pub const TRY_AGAIN_AFTER: Duration = Duration::from_secs(15);

/// Which pools are to be guarded.
pub enum Choice {
    Named(Vec<PoolId>),
    Matching(Selector),
}

/// What the command line asks for.
pub struct GuardSettings {
    pub listen: Option<SocketAddr>,
    pub goal: Goal,

    pub parallel: usize,
    pub dry_run: bool,
}

impl Choice {
    /// The deployments that are meant, as things stand. No controller begins a rollout on a bare set.
    pub fn among(&self, snapshot: &Snapshot) -> Vec<PoolId> {
        let mut pools = match self {
            Self::Named(pools) => pools.clone(),
            Self::Matching(selector) => locate::select(snapshot, selector),
        };
        // One that is being deleted has yet to be let go while it has a record.
        let is_alive = |name: &str| {
            snapshot.deployments.get(name).is_some_and(|live| live.meta.deleted.is_none() || live.record.is_some())
        };
        pools.retain(|id| id.kind == PoolKind::Deployment && is_alive(&id.name));
        pools
    }
}

pub struct GuardState<'a> {
    pub observer: &'a Rc<Observer>,
    pub settings: &'a GuardSettings,
    pub results: Results<'a>,
    pub queue: Queue,
    pub pulse: Pulse,
    pub vitals: &'a Vitals,
    pub pools: Choice,

    /// The pools that are to be guarded, as of the last round.
    pub wanted: RefCell<Vec<PoolId>>,
    /// Whether a rollout has come to its end under this guard.
    pub has_seen_an_update: Cell<bool>,
    /// The exit code, once the guard has a reason to end.
    ending: watch::Sender<Option<Exit>>,
}

impl<'a> GuardState<'a> {
    pub fn new(observer: &'a Rc<Observer>, settings: &'a GuardSettings, pools: Choice, vitals: &'a Vitals) -> Self {
        Self {
            observer,
            settings,
            results: Results::new(observer, false),
            queue: Queue::new(settings.parallel),
            pulse: Pulse::new(&observer.session),
            vitals,
            pools,

            wanted: RefCell::default(),
            has_seen_an_update: Cell::new(false),
            ending: watch::Sender::default(),
        }
    }

    pub fn is_once(&self) -> bool {
        matches!(self.settings.goal.intent, Intent::Guard { once: true })
    }

    pub fn wants(&self, id: &PoolId) -> bool {
        self.wanted.borrow().contains(id)
    }

    /// The goal of one run. A guard never takes a pool from a person, whatever its flags.
    pub fn goal(&self) -> Goal {
        let mut goal = self.settings.goal.clone();
        goal.run = self.observer.session.run_ids.issue();
        goal.user = Some(self.observer.session.user.name());
        goal.names_node_cluster = self.observer.session.targets.is_some();
        let has_fence_policy = self.observer.has_fence_policy();
        Goal { has_fence_policy, is_one_at_a_time: self.settings.parallel <= 1, take_over: false, ..goal }
    }

    /// Has the guard end. The rollouts that are under way go on first, and the first reason gives the exit code.
    pub fn end_with(&self, exit: Exit) {
        self.ending.send_modify(|ending| *ending = ending.or(Some(exit)));
    }

    pub fn ending(&self) -> Option<Exit> {
        self.ending.borrow().or_else(|| self.observer.session.signals.first().map(Exit::Signal))
    }

    pub fn leaves_its_marks(&self) -> bool {
        self.ending().is_some_and(|exit| self.settings.goal.intent.expects_next_guard(exit))
    }

    /// A lasting guard ends only for another that has taken its place. It names any other trouble, and then tries again.
    pub async fn sit_out(&self, pool: Option<&PoolId>, problem: Problem) -> Result<(), Problem> {
        if self.is_once() || problem.exit == Exit::Busy {
            return Err(problem);
        }
        self.observer.session.warn(pool, format!("trying again in {}: {problem}", duration::brief(TRY_AGAIN_AFTER)));
        self.unless_ending(sleep(TRY_AGAIN_AFTER)).await;
        Ok(())
    }

    /// Does the work, unless the guard has to end first.
    pub async fn unless_ending<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut ending = self.ending.subscribe();
        tokio::select! {
            biased;
            _ = ending.wait_for(Option::is_some) => None,
            _ = self.observer.session.signals.wait() => None,
            result = work => Some(result),
        }
    }
}
