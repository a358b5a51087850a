//! A snapshot of each namespace's pools, kept current by one watch a kind. It is for commands that never write.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use futures::future::select_all;

use super::boundary::{Change, Scope};
use super::connection::Connection;
use super::error::{ApiError, ApiResult};
use super::watch::{News, keep_watching};
use crate::model::objects::{Kind, Object};
use crate::model::pool::{Place, Snapshot};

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
        let watches = self.listed.iter().map(|(scope, version)| Box::pin(self.watch(scope, *version)));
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

    async fn watch(&self, scope: &Scope, version: u64) -> ApiError {
        let hear = |news| match news {
            News::Changed(Change::Updated(object)) => self.update(scope.kind, object),
            News::Changed(Change::Deleted(object)) => {
                self.edit(&object.meta().namespace, |snapshot| snapshot.remove(scope.kind, object.meta()));
            }
            _ => {}
        };
        keep_watching(&self.connection, scope, version, async || self.list(scope).await, hear).await
    }
}
