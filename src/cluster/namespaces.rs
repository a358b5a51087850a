//! A snapshot of each namespace's pools, kept current by one watch a kind. It is for commands that never write.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use futures::StreamExt;
use futures::future::select_all;
use tokio::time::Instant;

use super::boundary::{Change, Scope};
use super::connection::Connection;
use super::error::{ApiError, ApiResult, Fault};
use crate::model::objects::kind::Kind;
use crate::model::objects::object::Object;
use crate::model::pool::id::Place;
use crate::model::pool::snapshot::Snapshot;

pub struct Namespaces {
    connection: Rc<Connection>,
    server: String,
    /// A reader may keep a snapshot while the watches go on, as a change then goes to a copy.
    snapshots: RefCell<BTreeMap<String, Rc<Snapshot>>>,
    changed: RefCell<BTreeSet<String>>,
    /// What has been listed, and at which version.
    listed: Vec<(Scope, u64)>,
}

impl Namespaces {
    /// Lists one namespace, or all for the empty string.
    pub async fn load(connection: &Rc<Connection>, server: &str, namespace: &str) -> ApiResult<Self> {
        let mut all = Self {
            connection: connection.clone(),
            server: server.to_owned(),
            snapshots: RefCell::default(),
            changed: RefCell::default(),
            listed: Vec::new(),
        };
        for kind in [Kind::Deployment, Kind::Set, Kind::Machine] {
            let scope = Scope::all(kind, namespace);
            let version = all.list(&scope).await?;
            all.listed.push((scope, version));
        }
        Ok(all)
    }

    /// Watches until a watch has failed for good.
    pub async fn follow(&self) -> ApiError {
        let watches = self.listed.iter().map(|(scope, version)| Box::pin(self.keep_watching(scope, *version)));
        select_all(watches).await.0
    }

    pub fn names(&self) -> Vec<String> {
        self.snapshots.borrow().keys().cloned().collect()
    }

    /// The namespaces that have changed since this was last asked.
    pub fn take_changed(&self) -> BTreeSet<String> {
        self.changed.take()
    }

    pub fn snapshot(&self, namespace: &str) -> Rc<Snapshot> {
        let known = self.snapshots.borrow().get(namespace).cloned();
        known.unwrap_or_else(|| Rc::new(Snapshot::at(Place::new(&self.server, namespace))))
    }

    fn edit(&self, namespace: &str, change: impl FnOnce(&mut Snapshot)) {
        let mut shared = self.snapshot(namespace);
        let mut snapshots = self.snapshots.borrow_mut();
        snapshots.remove(namespace);
        let snapshot = Rc::make_mut(&mut shared);
        change(snapshot);
        // Each kind has one source, so nothing late can bring a deleted object back.
        snapshot.departures.forget_up_to(|_| u64::MAX);
        if !(snapshot.deployments.is_empty() && snapshot.sets.is_empty() && snapshot.machines.is_empty()) {
            snapshots.insert(namespace.to_owned(), shared);
        }
        self.changed.borrow_mut().insert(namespace.to_owned());
    }

    fn update(&self, kind: Kind, object: Object) {
        let namespace = object.meta().namespace.clone();
        self.edit(&namespace, |snapshot| {
            snapshot.update(kind, object, self.connection.now());
        });
    }

    async fn list(&self, scope: &Scope) -> ApiResult<u64> {
        let mut named: HashMap<String, HashSet<String>> = HashMap::new();
        let take = |is_first_page: bool, objects: Vec<Object>| {
            if is_first_page {
                named.clear();
            }
            for object in objects {
                named.entry(object.meta().namespace.clone()).or_default().insert(object.meta().name.clone());
                self.update(scope.kind, object);
            }
        };
        let version = self.connection.list_pages(scope, take).await?;
        for namespace in self.names() {
            let named = named.remove(&namespace).unwrap_or_default();
            self.edit(&namespace, |snapshot| {
                snapshot.complete_list(scope.kind, &scope.selector, version, &named);
            });
        }
        Ok(version)
    }

    async fn keep_watching(&self, scope: &Scope, mut version: u64) -> ApiError {
        let mut backoff = self.connection.backoff();
        loop {
            let (started, from) = (Instant::now(), version);
            let result = match self.watch_once(scope, &mut version).await {
                Err(error) if error.fault == Fault::Expired => self.list(scope).await.map(|listed| version = listed),
                other => other.map_err(|error| error.during(format_args!("watch {}", scope.kind.plural()))),
            };
            if let Err(error) = backoff.before_next_watch(result, started, version != from).await {
                return error;
            }
        }
    }

    async fn watch_once(&self, scope: &Scope, version: &mut u64) -> ApiResult<()> {
        let mut changes = self.connection.cluster.watch(scope, *version).await?;
        while let Some(change) = changes.next().await {
            let change = change?;
            *version = (*version).max(match &change {
                Change::Updated(object) | Change::Deleted(object) => object.meta().version,
                Change::Bookmark(bookmark) => *bookmark,
            });
            match change {
                Change::Updated(object) => self.update(scope.kind, object),
                Change::Deleted(object) => {
                    self.edit(&object.meta().namespace, |snapshot| snapshot.remove(scope.kind, object.meta()));
                }
                Change::Bookmark(_) => {}
            }
        }
        Ok(())
    }
}
