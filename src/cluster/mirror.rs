//! Keeps a snapshot current from lists, watches and the replies to writes. The pools of a run share one.

use std::cell::{Cell, Ref, RefCell};
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use serde_json::Value;
use tokio::sync::{mpsc, watch};

use super::boundary::{Change, Scope};
use super::connection::Connection;
use super::error::{ApiError, ApiResult, unreadable};
use super::horizon::{Horizon, Source};
use super::task::Task;
use super::watch::{News, keep_watching};
use crate::model::objects::{Kind, Meta, Object};
use crate::model::pool::{Place, PoolId, PoolKind, PoolView, Snapshot};
use crate::model::request::{Request, Verb};
use crate::model::values::{Selector, Time};

/// Departures are swept when there are this many, or twice as many as the last sweep left.
const LEAST_SWEEP: usize = 16;

pub struct Mirror {
    pub connection: Rc<Connection>,
    namespace: String,
    snapshot: RefCell<Snapshot>,
    horizon: Rc<Horizon>,
    sweep_at: Cell<usize>,
    /// What has been listed and is not watched yet, with where to watch from.
    loaded: RefCell<Vec<(Scope, Source)>>,
    /// By deployment name. Bare sets and Nodes come under `None`.
    listeners: RefCell<BTreeMap<Option<String>, watch::Sender<()>>>,
    tap: RefCell<Option<mpsc::UnboundedSender<Change>>>,
    /// The watches that are failing, or have ended for good.
    lapses: RefCell<BTreeMap<Kind, Lapse>>,
}

/// Why a kind is not being followed.
#[derive(Clone)]
pub enum Lapse {
    /// Its watch has been failing since this time, and is still being tried.
    Since(Time),
    ForGood(ApiError),
}

impl Mirror {
    /// A mirror in which no pool is looked up, such as that of the Nodes.
    pub fn new(connection: &Rc<Connection>, namespace: &str) -> Rc<Self> {
        Self::of_pools(connection, Place::new("", namespace))
    }

    pub fn of_pools(connection: &Rc<Connection>, place: Place) -> Rc<Self> {
        Rc::new(Self {
            connection: connection.clone(),
            namespace: place.namespace.to_string(),
            snapshot: RefCell::new(Snapshot::at(place)),
            horizon: Rc::default(),
            sweep_at: Cell::new(LEAST_SWEEP),
            loaded: RefCell::default(),
            listeners: RefCell::default(),
            tap: RefCell::default(),
            lapses: RefCell::default(),
        })
    }

    /// The borrow must end before the next `await`.
    pub fn snapshot(&self) -> Ref<'_, Snapshot> {
        self.snapshot.borrow()
    }

    /// Reads the pool, if it exists.
    pub fn view<T>(&self, id: &PoolId, read: impl FnOnce(&PoolView) -> T) -> Option<T> {
        PoolView::of(&self.snapshot(), id).map(|view| read(&view))
    }

    /// Lists a kind for the first time.
    pub async fn load(&self, kind: Kind, selector: Selector) -> ApiResult<()> {
        let scope = Scope::all(kind, &self.namespace).matching(selector);
        let mut position = self.horizon.open_source(kind);
        position.move_to(self.relist(&scope).await?);
        self.loaded.borrow_mut().retain(|(earlier, _)| *earlier != scope);
        self.loaded.borrow_mut().push((scope, position));
        self.lapses.borrow_mut().remove(&kind);
        Ok(())
    }

    /// Whether every object of the kind has been listed, and is waiting to be watched.
    pub fn has_loaded_all(&self, kind: Kind) -> bool {
        self.loaded.borrow().iter().any(|(scope, _)| scope.kind == kind && scope.selector.is_empty())
    }

    /// Watches what has been loaded, for as long as the tasks are kept.
    pub fn follow(self: &Rc<Self>) -> Vec<Task> {
        let watch = |(scope, position): (Scope, Source)| {
            let mirror = self.clone();
            Task::spawn(async move {
                let error = mirror.watch(&scope, position).await;
                mirror.lapses.borrow_mut().insert(scope.kind, Lapse::ForGood(error));
                mirror.wake_all();
            })
        };
        self.loaded.take().into_iter().map(watch).collect()
    }

    /// Why a watch has ended for good, if one has.
    pub fn broken(&self) -> Option<ApiError> {
        self.lapses.borrow().values().find_map(|lapse| match lapse {
            Lapse::ForGood(error) => Some(error.clone()),
            Lapse::Since(_) => None,
        })
    }

    pub fn is_following_all(&self) -> bool {
        self.lapses.borrow().is_empty()
    }

    pub fn lapse(&self, kind: Kind) -> Option<Lapse> {
        self.lapses.borrow().get(&kind).cloned()
    }

    /// Fires when the pool may have changed. `None` stands for the Nodes.
    pub fn subscribe(&self, pool: Option<&PoolId>) -> watch::Receiver<()> {
        let key = pool.filter(|id| id.kind == PoolKind::Deployment).map(|id| id.name.clone());
        let mut listeners = self.listeners.borrow_mut();
        listeners.retain(|_, sender| !sender.is_closed());
        listeners.entry(key).or_default().subscribe()
    }

    /// Every change that is taken in from now on.
    pub fn tap(&self) -> mpsc::UnboundedReceiver<Change> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.tap.replace(Some(sender));
        receiver
    }

    /// Notes that the server refuses to change this Node's marks. Returns whether that is news.
    pub fn leave_unmarked(&self, node: &str) -> bool {
        self.snapshot.borrow_mut().unmarkable_nodes.insert(node.to_owned())
    }

    pub fn try_all_marks_again(&self) {
        self.snapshot.borrow_mut().unmarkable_nodes.clear();
    }

    /// Reads one pool afresh, whatever the watches say.
    pub async fn refresh(&self, id: &PoolId) -> ApiResult<()> {
        let selectors =
            self.view(id, |view| (view.deployment.map(|live| live.selector.clone()), view.machine_selector()));
        let (sets, machines) = selectors.unwrap_or_default();
        let scope = |kind, selector| Scope::all(kind, &self.namespace).matching(selector);
        if id.kind == PoolKind::Deployment {
            self.reread(Kind::Deployment, &id.name).await?;
        }
        // Sets first: a set that shows its spec as observed has had its Machines made before they are listed.
        self.relist(&scope(Kind::Set, sets.unwrap_or_default())).await?;
        // The selector does not find the sets that are put aside.
        let aside = self.view(id, |view| Vec::from_iter(view.sets_aside().map(|set| set.set.name().to_owned())));
        for name in aside.unwrap_or_default() {
            self.reread(Kind::Set, &name).await?;
        }
        self.relist(&scope(Kind::Machine, machines)).await.map(drop)
    }

    pub async fn relist(&self, scope: &Scope) -> ApiResult<u64> {
        self.relist_over(&self.connection, scope).await
    }

    /// The same over another connection to the same cluster, which may have less patience.
    pub async fn relist_over(&self, connection: &Connection, scope: &Scope) -> ApiResult<u64> {
        let mut source = self.horizon.open_source(scope.kind);
        let deleted_before = self.snapshot().departures.undated(scope.kind);
        let (mut named, asked) = (HashSet::new(), self.connection.now());
        let take = |first: bool, objects: Vec<Object>| {
            if first {
                named.clear();
            }
            for object in objects {
                let name = object.meta().name.clone();
                self.take(scope.kind, Change::Updated(object));
                self.confirm(scope.kind, &name, asked);
                named.insert(name);
            }
        };
        let version = connection.list_pages(scope, take).await?;
        if self.snapshot.borrow_mut().complete_list(scope.kind, &scope.selector, version, &named) {
            self.wake_all();
        }
        for uid in deleted_before {
            self.snapshot.borrow_mut().departures.note_deleted_by(scope.kind, &uid, version);
        }
        source.move_to(version);
        self.sweep_departures();
        Ok(version)
    }

    /// Reads the Pods of one Node afresh, whatever the watch says.
    pub async fn relist_pods_on(&self, node: &str) -> ApiResult<()> {
        let _in_flight = self.horizon.open_source(Kind::Pod);
        let listed = self.connection.list(&Scope::pods_on(node)).await?;
        let mut missing: HashSet<String> = self.snapshot().pods.on(node).map(|pod| pod.name().to_owned()).collect();
        for pod in listed {
            missing.remove(&pod.meta().name);
            self.take(Kind::Pod, Change::Updated(pod));
        }
        for name in missing {
            self.reread(Kind::Pod, &name).await?;
        }
        Ok(())
    }

    /// Reads one object afresh.
    pub async fn reread(&self, kind: Kind, name: &str) -> ApiResult<()> {
        let _in_flight = self.horizon.open_source(kind);
        let known = self.snapshot().meta(kind, name).map(|meta| meta.uid.clone());
        // Pods and budgets come from all namespaces, and have theirs in front of their name.
        let (namespace, plain_name) = name.split_once('/').unwrap_or((&self.namespace, name));
        let asked = self.connection.now();
        match self.connection.find(&Request::get(kind, namespace, plain_name)).await? {
            Some(value) => {
                self.take_reply(kind, &value)?;
                self.confirm(kind, name, asked);
            }
            None => {
                if let Some(uid) = known {
                    self.snapshot.borrow_mut().remove_for_good(kind, name, &uid);
                }
                self.wake_all();
            }
        }
        Ok(())
    }

    /// Sends a write once. When it returns `Ok`, the snapshot is no older than that write.
    pub async fn write(&self, request: &Request) -> ApiResult<()> {
        let _in_flight = self.horizon.open_source(request.kind);
        let reply = self.connection.cluster.send(request).await.map_err(|error| error.during(request))?;
        let is_object = reply["kind"] == request.kind.name() && !matches!(request.verb, Verb::Delete(_));
        // Removing the last finalizer deletes the object, and the reply does not say so.
        let may_be_gone = !reply["metadata"]["deletionTimestamp"].is_null() && request.kind == Kind::Set;
        if is_object && !may_be_gone {
            self.take_reply(request.kind, &reply)
        } else {
            self.reread(request.kind, &request.name).await
        }
    }

    /// Sends the write that the pool calls for, and reads it afresh after a failure, until it calls for none.
    pub async fn write_until_settled(&self, id: &PoolId, next: impl Fn(&PoolView) -> Option<Request>) -> ApiResult<()> {
        let mut backoff = self.connection.backoff();
        while let Some(request) = self.view(id, &next).flatten() {
            if let Err(error) = self.write(&request).await {
                backoff.after_write(error).await?;
                self.refresh(id).await?;
            }
        }
        Ok(())
    }

    /// An answer that shows no change is news of a Pod all the same: it has stayed as it was.
    fn confirm(&self, kind: Kind, name: &str, asked: Time) {
        if kind == Kind::Pod {
            self.snapshot.borrow_mut().pods.confirm(name, asked);
        }
    }

    fn take_reply(&self, kind: Kind, value: &Value) -> ApiResult<()> {
        let object = Object::decode(kind, value).map_err(|error| unreadable(kind, &error))?;
        self.take(kind, Change::Updated(object));
        Ok(())
    }

    fn take(&self, kind: Kind, change: Change) {
        let mut snapshot = self.snapshot.borrow_mut();
        let (Change::Updated(object) | Change::Deleted(object)) = &change else { return };
        let before = snapshot.meta(kind, &object.meta().name).map(|meta| deployment_of(&snapshot, kind, meta));
        if matches!(change, Change::Deleted(_)) {
            snapshot.remove(kind, object.meta());
        } else if !snapshot.update(kind, object.clone(), self.connection.now()) {
            return;
        }
        let after = deployment_of(&snapshot, kind, object.meta());
        // A deployment may adopt an ownerless set, so those concern every pool.
        let has_no_deployment = kind != Kind::Node && after.is_none();
        let has_changed_hands = before.is_some_and(|before| before != after);
        if has_no_deployment || has_changed_hands {
            self.wake_all();
        } else if let Some(listeners) = self.listeners.borrow().get(&after) {
            listeners.send_replace(());
        }
        if let Some(tap) = &*self.tap.borrow() {
            // The receiver may have been dropped.
            let _ = tap.send(change);
        }
    }

    /// Forgets the departures that nothing on its way can contradict.
    fn sweep_departures(&self) {
        let departures = &mut self.snapshot.borrow_mut().departures;
        if departures.count() >= self.sweep_at.get() {
            departures.forget_up_to(|kind| self.horizon.version(kind));
            self.sweep_at.set(LEAST_SWEEP.max(2 * departures.count()));
        }
    }

    fn wake_all(&self) {
        self.listeners.borrow().values().for_each(|listeners| listeners.send_replace(()));
    }

    async fn watch(&self, scope: &Scope, mut position: Source) -> ApiError {
        let (kind, version) = (scope.kind, position.version());
        let hear = |news| match news {
            News::Opened => {
                if self.lapses.borrow_mut().remove(&kind).is_some() {
                    self.wake_all();
                }
            }
            News::Changed(change) => {
                // With no selector to leave, the object has really been deleted.
                if let Change::Deleted(object) = &change
                    && scope.selector.is_empty()
                {
                    let Meta { uid, version, .. } = object.meta();
                    self.snapshot.borrow_mut().departures.note_deleted_by(kind, uid, *version);
                }
                self.take(kind, change);
            }
            News::Reached(version) => {
                position.move_to(version);
                self.sweep_departures();
            }
            News::Failed => {
                self.lapses.borrow_mut().entry(kind).or_insert(Lapse::Since(self.connection.now()));
            }
        };
        keep_watching(&self.connection, scope, version, async || self.relist(scope).await, hear).await
    }
}

/// The deployment that an object belongs to.
fn deployment_of(snapshot: &Snapshot, kind: Kind, meta: &Meta) -> Option<String> {
    let owner = match kind {
        Kind::Deployment => return Some(meta.name.clone()),
        Kind::Set => meta.controller(),
        Kind::Machine => snapshot.sets.get(&meta.controller()?.name)?.meta.controller(),
        _ => None,
    };
    owner.map(|owner| owner.name.clone())
}
