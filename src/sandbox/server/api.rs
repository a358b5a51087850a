//! The sandbox as a [`Cluster`]: requests, lists and watches on a store.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::eviction::evict;
use super::fence_policy;
use super::pages::OpenLists;
use super::store::{Entry, Store};
use crate::cluster::error::unreadable;
use crate::cluster::{ApiError, ApiResult, Change, Changes, Cluster, Fault, Page, Scope};
use crate::model::objects::meta::text;
use crate::model::objects::{Kind, Object};
use crate::model::request::{Request, Verb};
use crate::model::values::Time;

/// As many objects as mcmctl asks a real server for at a time.
const PAGE_SIZE: usize = 500;

type Listener = Box<dyn FnMut(&Entry)>;
type IdleWatches = BTreeMap<(Kind, String), Vec<oneshot::Sender<u64>>>;

/// A client of the simulated server. Its clones reach the same server.
#[derive(Clone)]
pub struct Sandbox {
    server: Rc<Server>,
    /// Whether its writes carry mcmctl's field manager.
    is_mcmctl: bool,
}

struct Server {
    store: RefCell<Store>,
    open_lists: RefCell<OpenLists>,
    /// The watches that have seen every change, by kind and namespace. Each is told the version of its next one.
    idle_watches: RefCell<IdleWatches>,
    listeners: RefCell<Vec<Listener>>,
    start: (Time, Instant),
    has_fence_policy: Cell<bool>,
}

impl Sandbox {
    pub fn new(store: Store, now: Time) -> Self {
        let (store, start) = (RefCell::new(store), (now, Instant::now()));
        let server = Rc::new(Server {
            store,
            open_lists: RefCell::default(),
            idle_watches: RefCell::default(),
            listeners: RefCell::default(),
            start,
            has_fence_policy: Cell::new(false),
        });
        Self { server, is_mcmctl: false }
    }

    /// The client for mcmctl's own requests. Any other stands for a controller or a person.
    pub fn for_mcmctl(&self) -> Self {
        Self { server: self.server.clone(), is_mcmctl: true }
    }

    pub fn install_fence_policy(&self) {
        self.server.has_fence_policy.set(true);
    }

    fn admit(&self, request: &Request, before: Option<&Value>, after: &Value) -> ApiResult<()> {
        // A probe has a field manager of its own.
        let is_exempt = self.is_mcmctl && !matches!(request.verb, Verb::Probe(_));
        let is_covered = self.server.has_fence_policy.get() && request.kind == Kind::Set;
        if is_covered && !is_exempt { fence_policy::admit(before, after) } else { Ok(()) }
    }

    /// Shows every change to `listener` as it is stored.
    pub fn observe(&self, listener: impl FnMut(&Entry) + 'static) {
        self.server.listeners.borrow_mut().push(Box::new(listener));
    }

    pub fn store(&self) -> Ref<'_, Store> {
        self.server.store.borrow()
    }

    fn next_change(&self, scope: &Scope) -> oneshot::Receiver<u64> {
        let (sender, receiver) = oneshot::channel();
        let namespace = if scope.kind.is_namespaced() { scope.namespace.clone() } else { String::new() };
        self.server.idle_watches.borrow_mut().entry((scope.kind, namespace)).or_default().push(sender);
        receiver
    }

    pub fn apply(&self, request: &Request) -> ApiResult<Value> {
        let mut store = self.server.store.borrow_mut();
        let before = store.version();
        let reply = match &request.verb {
            Verb::Create(body) if request.subresource == Some("eviction") => {
                evict(&mut store, request, &body["deleteOptions"], self.now())
            }
            Verb::Probe(body) => self.admit(request, None, body).map(|()| body.clone()),
            _ => store.apply_if_admitted(request, self.now(), |before, after| self.admit(request, before, after)),
        };
        // An eviction changes a budget and a Pod.
        for version in before..store.version() {
            let Ok(Some(entry)) = store.change_after(version) else { continue };
            self.server.listeners.borrow_mut().iter_mut().for_each(|listener| listener(entry));
            for namespace in [text(&entry.after["metadata"]["namespace"]), ""] {
                let idle = self.server.idle_watches.borrow_mut().remove(&(entry.kind, namespace.to_owned()));
                // A watch may have been dropped.
                idle.into_iter().flatten().for_each(|watch| _ = watch.send(version));
            }
        }
        reply
    }

    /// Up to `limit` objects: the first of a new list, or those that follow the continue token `after`.
    pub fn list_page(&self, scope: &Scope, after: Option<&str>, limit: usize) -> ApiResult<Page> {
        let mut open_lists = self.server.open_lists.borrow_mut();
        let page = match after {
            Some(token) => open_lists.next_page(token, limit)?,
            None => {
                let store = self.store();
                let covered = store.in_namespace(scope.kind, &scope.namespace).filter(|object| covers(scope, object));
                open_lists.first_page(covered.cloned().collect(), store.version(), limit)
            }
        };
        let objects = page.objects.iter().map(|object| decode(scope.kind, object)).collect::<ApiResult<_>>()?;
        Ok(Page { objects, version: page.version, next: page.next })
    }
}

fn decode(kind: Kind, value: &Value) -> ApiResult<Object> {
    Object::decode(kind, value).map_err(|error| unreadable(kind, &error))
}

fn covers(scope: &Scope, object: &Value) -> bool {
    let meta = &object["metadata"];
    let anywhere = scope.namespace.is_empty() || !scope.kind.is_namespaced();
    (anywhere || meta["namespace"] == *scope.namespace)
        && scope.node.as_ref().is_none_or(|node| object["spec"]["nodeName"] == *node)
        && scope.selector.matches_with(|key| meta["labels"][key].as_str())
}

/// What a watch of the scope reports of a change. An object that leaves the selector counts as deleted.
fn change_in(scope: &Scope, entry: &Entry) -> Option<ApiResult<Change>> {
    if entry.kind != scope.kind {
        None
    } else if covers(scope, &entry.after) && !entry.removed {
        Some(decode(scope.kind, &entry.after).map(Change::Updated))
    } else {
        let was_covered = entry.before.as_ref().is_some_and(|before| covers(scope, before));
        was_covered.then(|| decode(scope.kind, &entry.after).map(Change::Deleted))
    }
}

#[async_trait(?Send)]
impl Cluster for Sandbox {
    fn now(&self) -> Time {
        self.server.start.0 + self.server.start.1.elapsed()
    }

    async fn send(&self, request: &Request) -> ApiResult<Value> {
        // Lets the watches keep up with a long run of writes.
        tokio::task::consume_budget().await;
        match request.kind {
            Kind::AccessReview => Ok(json!({"status": {"allowed": true}})),
            Kind::UserReview => Ok(json!({"status": {"userInfo": {"username": "sandbox-user"}}})),
            _ => self.apply(request),
        }
    }

    async fn list(&self, scope: &Scope, after: Option<&str>) -> ApiResult<Page> {
        self.list_page(scope, after, PAGE_SIZE)
    }

    async fn watch(&self, scope: &Scope, version: u64) -> ApiResult<Changes> {
        let state = (self.clone(), scope.clone(), version);
        let changes = stream::try_unfold(state, |(sandbox, scope, mut version)| async move {
            loop {
                let next = sandbox.store().change_after(version)?.map(|entry| change_in(&scope, entry));
                match next {
                    Some(Some(change)) => return Ok(Some((change?, (sandbox, scope, version + 1)))),
                    Some(None) => version += 1,
                    None => version = sandbox.next_change(&scope).await.unwrap_or(version),
                }
            }
        });
        Ok(changes.boxed_local())
    }

    async fn document(&self, path: &str) -> ApiResult<Value> {
        Err(ApiError::new(Fault::NotFound, format!("the sandbox does not serve {path}")))
    }
}
