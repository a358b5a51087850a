//! The cluster that has the Nodes and the Pods. All that a command sees of it comes from here.
//!
//! A run that drains watches the Pods. Any other lists them now and then, which needs no further right.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Mutex;

use crate::cluster::{ApiError, Connection, Fault, Lapse, Mirror, Scope, Task};
use crate::model::objects::Kind;
use crate::model::objects::meta::text;
use crate::model::pods::Pods;
use crate::model::pool::{PoolId, Snapshot};
use crate::model::values::{Selector, Time};
use crate::plan::run::{BlindCause, Blindness, Sight};

/// The first release of Kubernetes 1 that has evictions in `policy/v1`.
const OLDEST_MINOR_VERSION: u32 = 22;
/// The time between two lists grows with the Pods: 10 s for a few, and about 5 minutes for 30,000.
const SHORTEST_PERIOD: Duration = Duration::from_secs(10);
const PERIOD_FOR_EACH_POD: Duration = Duration::from_millis(10);
/// The period for a cluster that has no Pods, or does not let them be listed.
const IDLE_PERIOD: Duration = Duration::from_secs(3600);

/// What a drain goes by, besides the Nodes.
const ABOUT_PODS: [Kind; 4] = [Kind::Budget, Kind::Claim, Kind::Volume, Kind::Pod];

pub struct NodeCluster {
    pub mirror: Rc<Mirror>,
    /// For the lists of Pods that no decision waits for. Their failures are not reported, and count as no outage.
    quiet: Rc<Connection>,
    was_named: bool,
    /// Whether a Node of it has been seen to belong to one of the command's Machines.
    is_confirmed: Cell<bool>,
    nodes: RefCell<Reading>,
    pods: RefCell<Reading>,
    /// Whether the Pods were asked for in order to be watched.
    wants_to_watch_pods: Cell<bool>,
    /// When the Pods were last listed without a watch. The lock lets the pools of a command share each list.
    last_list: Mutex<Option<Time>>,
    watches: RefCell<Vec<Task>>,
}

#[derive(Clone, Default)]
enum Reading {
    #[default]
    NotAskedFor,
    /// They are being watched, or have just been listed.
    Current,
    LeftBehindAt(Time),
    Blind(Blindness),
}

impl Reading {
    fn sight<T>(&self, seen: T) -> Sight<'_, T> {
        match self {
            Self::NotAskedFor => Sight::NotAskedFor,
            Self::Current => Sight::Current(seen),
            Self::LeftBehindAt(since) => Sight::Stale { last: seen, since: *since },
            Self::Blind(blindness) => Sight::Blind(blindness),
        }
    }

    fn result(&self) -> Result<(), Blindness> {
        match self {
            Self::Blind(blindness) => Err(blindness.clone()),
            _ => Ok(()),
        }
    }
}

impl NodeCluster {
    pub fn new(connection: &Rc<Connection>, was_named: bool) -> Self {
        Self {
            mirror: Mirror::new(connection, ""),
            quiet: Connection::new(connection.cluster.clone(), 0, drop),
            was_named,
            is_confirmed: Cell::new(false),
            nodes: RefCell::default(),
            pods: RefCell::default(),
            wants_to_watch_pods: Cell::new(false),
            last_list: Mutex::default(),
            watches: RefCell::default(),
        }
    }

    /// Reads the Nodes and the Pods as far as they can be seen.
    pub fn look<T>(&self, read: impl FnOnce(Sight<&Snapshot>, Sight<&Pods>) -> T) -> T {
        let snapshot = self.mirror.snapshot();
        let nodes = self.after_lapses(&self.nodes, &[Kind::Node]);
        let pods = match &nodes {
            Reading::Blind(_) => nodes.clone(),
            _ => self.after_lapses(&self.pods, &ABOUT_PODS),
        };
        read(nodes.sight(&*snapshot), pods.sight(&snapshot.pods))
    }

    fn after_lapses(&self, reading: &RefCell<Reading>, kinds: &[Kind]) -> Reading {
        let lapses = kinds.iter().filter_map(|kind| self.mirror.lapse(*kind));
        lapses.fold(reading.borrow().clone(), |so_far, lapse| match (so_far, lapse) {
            (Reading::Current, Lapse::Since(since)) => Reading::LeftBehindAt(since),
            (Reading::Current | Reading::LeftBehindAt(_), Lapse::ForGood(error)) => {
                Reading::Blind(self.explain(&error))
            }
            (other, _) => other,
        })
    }

    pub fn has_seen_nodes(&self) -> bool {
        self.look(|nodes, _| nodes.last_seen().is_some())
    }

    /// Why the Nodes or the Pods cannot be seen, if they have been asked for.
    pub fn blindness(&self) -> Option<Blindness> {
        self.look(|_, pods| pods.blindness().cloned())
    }

    /// Lists the Nodes unless that has been tried, and makes sure that they are these pools'.
    pub async fn load_nodes(&self, pools: &Mirror, ids: &[PoolId]) -> Result<(), Blindness> {
        if matches!(*self.nodes.borrow(), Reading::NotAskedFor) {
            let listed = self.mirror.load(Kind::Node, Selector::default()).await;
            self.nodes.replace(listed.map_or_else(|error| Reading::Blind(self.explain(&error)), |()| Reading::Current));
        }
        if self.has_seen_nodes() && self.is_another_cluster(pools, ids) {
            let server = self.server();
            let message = match self.was_named {
                true => format!("the pool's Nodes cannot be found: {server} is not the cluster that has them"),
                false => format!("the pool's Nodes are not in {server}, and no other cluster was named"),
            };
            self.nodes.replace(Reading::Blind(self.blind(BlindCause::WrongCluster, message)));
        }
        self.nodes.borrow().result()
    }

    /// With no healthy machine there is nothing to tell by.
    fn is_another_cluster(&self, pools: &Mirror, ids: &[PoolId]) -> bool {
        let (nodes, mut any_is_healthy) = (self.mirror.snapshot(), false);
        for id in ids {
            pools.view(id, |view| {
                any_is_healthy |= view.sets.iter().any(|set| set.healthy() > 0);
                self.is_confirmed
                    .update(|before| before || view.machines().any(|machine| nodes.node_of(machine).is_some()));
            });
        }
        any_is_healthy && !self.is_confirmed.get()
    }

    /// Lists the Pods and the budgets, to be watched with the Nodes, unless that has been tried.
    pub async fn load_pods(&self) -> Result<(), Blindness> {
        if self.has_seen_nodes() && !self.wants_to_watch_pods.replace(true) {
            let loaded = self.check_version_and_load_pods().await;
            self.pods.replace(loaded.map_or_else(Reading::Blind, |()| Reading::Current));
        }
        self.blindness().map_or(Ok(()), Err)
    }

    async fn check_version_and_load_pods(&self) -> Result<(), Blindness> {
        // A server that does not tell its version is taken to be new enough.
        let version = self.mirror.connection.cluster.document("/version").await.unwrap_or_default();
        let minor = text(&version["minor"]).trim_end_matches('+').parse::<u32>().ok();
        if let Some(minor) = minor.filter(|minor| version["major"] == "1" && *minor < OLDEST_MINOR_VERSION) {
            let message =
                format!("{} runs Kubernetes 1.{minor}, and a drain needs 1.{OLDEST_MINOR_VERSION}", self.server());
            return Err(self.blind(BlindCause::TooOld, message));
        }

        for kind in ABOUT_PODS {
            self.mirror.load(kind, Selector::default()).await.map_err(|error| self.explain(&error))?;
        }
        Ok(())
    }

    /// How long one list of the Pods stands for the cluster.
    pub fn period(&self) -> Duration {
        match self.pods.borrow().result() {
            Err(blindness) if blindness.cause == BlindCause::NoAnswer => SHORTEST_PERIOD,
            Err(_) => IDLE_PERIOD,
            Ok(()) => match self.mirror.snapshot().pods.count() as u32 {
                0 => IDLE_PERIOD,
                count => SHORTEST_PERIOD + PERIOD_FOR_EACH_POD * count,
            },
        }
    }

    /// Lists the Pods unless they are watched, or the last list is recent.
    pub async fn list_pods(&self) {
        self.list_pods_unless_younger_than(self.period()).await;
    }

    pub async fn list_pods_unless_younger_than(&self, age: Duration) {
        let asked = self.quiet.now();
        let mut last_list = self.last_list.lock().await;

        if self.wants_to_watch_pods.get()
            || !self.has_seen_nodes()
            || last_list.is_some_and(|listed| listed + age > asked)
        {
            return;
        }

        let listed_at = self.quiet.now();
        let list = async |kind| self.mirror.relist_over(&self.quiet, &Scope::all(kind, "")).await;
        let reading = match list(Kind::Pod).await {
            Ok(_) => {
                // The Pods are worth having without their budgets and volumes, and note that those are missing.
                list(Kind::Budget).await.ok();
                if list(Kind::Volume).await.is_ok() && self.mirror.snapshot().pods.storage.has_local_volumes() {
                    list(Kind::Claim).await.ok();
                }
                Reading::LeftBehindAt(listed_at)
            }
            Err(error) => Reading::Blind(self.explain(&error)),
        };
        self.pods.replace(reading);
        *last_list = Some(listed_at);
    }

    /// Starts watching what has been loaded.
    pub fn follow(&self) {
        self.watches.borrow_mut().extend(self.mirror.follow());
    }

    /// Notes that the command goes on without watching. A watch that has begun goes on.
    pub fn leave_behind(&self) {
        for reading in [&self.nodes, &self.pods] {
            if self.watches.borrow().is_empty() && matches!(*reading.borrow(), Reading::Current) {
                reading.replace(Reading::LeftBehindAt(self.quiet.now()));
            }
        }
    }

    /// Gives the cluster up after a write has met this error.
    pub fn give_up(&self, error: &ApiError) {
        self.nodes.replace(Reading::Blind(self.explain(error)));
    }

    /// Has everything that was tried in vain be tried again.
    pub fn start_over(&self) {
        self.watches.take();
        self.nodes.take();
        self.pods.take();
        self.wants_to_watch_pods.set(false);
    }

    fn server(&self) -> &str {
        self.mirror.connection.cluster.server()
    }

    fn explain(&self, error: &ApiError) -> Blindness {
        let cause = match error.fault {
            Fault::Unauthorized => BlindCause::Unauthorized,
            Fault::Forbidden => BlindCause::Forbidden,
            _ if error.may_pass() => BlindCause::NoAnswer,
            _ => BlindCause::Other,
        };
        self.blind(cause, format!("the Nodes and Pods of {} are out of reach: {error}", self.server()))
    }

    fn blind(&self, cause: BlindCause, message: String) -> Blindness {
        Blindness { cause, message, was_named: self.was_named }
    }
}
