//! An in-memory API server: versions, generations, finalizers, subresources, preconditions and a log to watch.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::{ApiError, ApiResult, Fault};
use crate::model::objects::Kind;
use crate::model::objects::meta::{count, items, text};
use crate::model::objects::template::hashed_name;
use crate::model::request::{Request, Verb};
use crate::model::values::Time;
use crate::sandbox::pods::fields::{is_finished, node_of};

/// A watch that falls further behind than this gets a 410, as from a real server.
const LOG_LENGTH: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// A real server lets Events expire. This one keeps so many of the newest, and no watch hears of the others going.
const EVENTS_KEPT: usize = 4096;

/// The most bytes that the keys and values of one object's annotations may have together.
const ANNOTATIONS_LIMIT: usize = 256 * 1024;

type Key = (Kind, String, String);

/// One change. Each takes the store's version up by one.
#[derive(Clone, Debug)]
pub struct Entry {
    pub kind: Kind,
    pub before: Option<Rc<Value>>,
    /// For a removal, the object's last state.
    pub after: Rc<Value>,
    pub removed: bool,
}

#[derive(Clone, Debug)]
pub struct Store {
    objects: BTreeMap<Key, Rc<Value>>,
    log: VecDeque<Entry>,
    /// The keys of the Events, oldest first.
    events: VecDeque<Key>,
    log_length: NonZeroUsize,
    version: u64,
}

fn key(kind: Kind, namespace: &str, name: &str) -> Key {
    (kind, if kind.is_namespaced() { namespace } else { "" }.to_owned(), name.to_owned())
}

fn conflict(message: &str) -> ApiError {
    ApiError::new(Fault::Conflict, message)
}

fn remove(object: &mut Value, field: &str) -> Value {
    object.as_object_mut().and_then(|fields| fields.remove(field)).unwrap_or_default()
}

/// Go leaves these out when they are empty, and the planner has to cope with that.
fn drop_empty(object: &mut Value) {
    for field in ["labels", "annotations", "finalizers", "ownerReferences", "deletionTimestamp"] {
        let value = &object["metadata"][field];
        if value.is_null() || *value == json!({}) || *value == json!([]) {
            remove(&mut object["metadata"], field);
        }
    }
}

fn check_annotations(kind: Kind, object: &Value) -> ApiResult<()> {
    let meta = &object["metadata"];
    let annotations = meta["annotations"].as_object().into_iter().flatten();
    let size: usize = annotations.map(|(key, value)| key.len() + text(value).len()).sum();
    if size <= ANNOTATIONS_LIMIT {
        return Ok(());
    }
    let (kind, name, field) = (kind.name(), &meta["name"], "metadata.annotations");
    let message =
        format!("{kind} {name} is invalid: {field}: Too long: may not be more than {ANNOTATIONS_LIMIT} bytes");
    Err(ApiError::from_status(422, &json!({"message": message, "details": {"causes": [{"field": field}]}})))
}

impl Default for Store {
    fn default() -> Self {
        Self::with_log_length(LOG_LENGTH)
    }
}

impl Store {
    /// An empty store that keeps this many of its latest changes for watches.
    pub fn with_log_length(log_length: NonZeroUsize) -> Self {
        Self { objects: BTreeMap::new(), log: VecDeque::new(), events: VecDeque::new(), log_length, version: 0 }
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// The objects of a kind. A change replaces an object, so whoever keeps one keeps it as it is now.
    pub fn shared(&self, kind: Kind) -> impl Iterator<Item = &Rc<Value>> {
        self.in_namespace(kind, "")
    }

    /// The same for one namespace, or for all if that is empty.
    pub fn in_namespace<'a>(&'a self, kind: Kind, namespace: &str) -> impl Iterator<Item = &'a Rc<Value>> + use<'a> {
        let first = key(kind, namespace, "");
        let from_first_on = self.objects.range(first.clone()..);
        from_first_on
            .take_while(move |(key, _)| key.0 == kind && (first.1.is_empty() || key.1 == first.1))
            .map(|(_, object)| object)
    }

    /// The change that followed this version, if one has.
    pub fn change_after(&self, version: u64) -> ApiResult<Option<&Entry>> {
        let behind = self.version.saturating_sub(version) as usize;
        let index = self.log.len().checked_sub(behind);
        index
            .map(|index| self.log.get(index))
            .ok_or_else(|| ApiError::new(Fault::Expired, "too old a resource version"))
    }

    /// Stores an object as it is, with its UID, age and status.
    pub fn load(&mut self, kind: Kind, mut object: Value, now: Time) {
        let meta = &mut object["metadata"];
        let defaults = [
            ("uid", json!(format!("uid-{}", self.version + 1))),
            ("generation", json!(1)),
            ("creationTimestamp", json!(now)),
        ];
        for (field, default) in defaults {
            if meta[field].is_null() || meta[field] == "" {
                meta[field] = default;
            }
        }
        let key = key(kind, text(&meta["namespace"]), text(&meta["name"]));
        object["apiVersion"] = json!(kind.api_version());
        object["kind"] = json!(kind.name());
        drop_empty(&mut object);
        self.commit(key, object, false);
    }

    fn commit(&mut self, key: Key, mut object: Value, removed: bool) -> Rc<Value> {
        self.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        let (kind, after) = (key.0, Rc::new(object));
        let before = if removed { self.objects.remove(&key) } else { self.objects.insert(key, after.clone()) };
        if self.log.len() == self.log_length.get() {
            self.log.pop_front();
        }
        self.log.push_back(Entry { kind, before, after: after.clone(), removed });
        after
    }

    pub fn apply(&mut self, request: &Request, now: Time) -> ApiResult<Value> {
        self.apply_if_admitted(request, now, |_, _| Ok(()))
    }

    /// `admit` sees the object as it is, if it exists, and as it would be.
    pub fn apply_if_admitted(
        &mut self,
        request: &Request,
        now: Time,
        admit: impl Fn(Option<&Value>, &Value) -> ApiResult<()>,
    ) -> ApiResult<Value> {
        if let Verb::Create(body) = &request.verb {
            admit(None, body)?;
            return self.create(request, body.clone(), now);
        }
        let key = key(request.kind, &request.namespace, &request.name);
        let Some(before) = self.objects.get(&key).cloned() else {
            return Err(ApiError::new(
                Fault::NotFound,
                format!("{} {} not found", request.kind.plural(), request.name),
            ));
        };
        let mut after = Value::clone(&before);
        match &request.verb {
            Verb::Get | Verb::Create(_) | Verb::Probe(_) => return Ok(after),
            Verb::MergePatch(patch) => json_patch::merge(&mut after, patch),
            Verb::JsonPatch(patch) => {
                let operations = json_patch::Patch::deserialize(patch).map_err(|error| conflict(&error.to_string()))?;
                json_patch::patch(&mut after, &operations).map_err(|error| conflict(&error.to_string()))?;
            }
            Verb::Delete(options) => {
                if request.kind == Kind::Pod {
                    // A Pod's deletionTimestamp is the end of its grace period.
                    let grace = grace_period(&before, options);
                    after["metadata"]["deletionGracePeriodSeconds"] = json!(grace);
                    mark_deleted(&mut after, options, now + Duration::from_secs(grace));
                } else {
                    mark_deleted(&mut after, options, now);
                }
            }
        }
        if ["uid", "resourceVersion"].iter().any(|field| after["metadata"][field] != before["metadata"][field]) {
            return Err(conflict("the object has been modified"));
        }
        let mut after = within(request, &before, after);
        drop_empty(&mut after);
        if after == *before {
            return Ok(after);
        }
        check_annotations(request.kind, &after)?;
        admit(Some(&before), &after)?;
        let deleted = &after["metadata"]["deletionTimestamp"];
        let is_in_grace = request.kind == Kind::Pod && count(&after["metadata"]["deletionGracePeriodSeconds"]) > 0;
        let removed = !deleted.is_null() && !is_in_grace && items(&after["metadata"]["finalizers"]).is_empty();
        if after["spec"] != before["spec"] || *deleted != before["metadata"]["deletionTimestamp"] {
            after["metadata"]["generation"] = json!(before["metadata"]["generation"].as_u64().unwrap_or(0) + 1);
        }
        Ok(Value::clone(&self.commit(key, after, removed)))
    }

    fn create(&mut self, request: &Request, mut object: Value, now: Time) -> ApiResult<Value> {
        let meta = &mut object["metadata"];
        if request.name.is_empty() {
            // The multiplier is prime to the number of suffixes, so no two are alike.
            let suffix = (self.version * 5_800_079 % 27u64.pow(5)) as u32;
            meta["name"] = json!(hashed_name(text(&meta["generateName"]), suffix));
        }
        let key = key(request.kind, &request.namespace, text(&meta["name"]));
        if self.objects.contains_key(&key) {
            return Err(conflict(&format!("{} {} already exists", request.kind.plural(), key.2)));
        }
        meta["namespace"] = json!(key.1);
        if request.kind != Kind::Node {
            remove(&mut object, "status");
        }
        check_annotations(request.kind, &object)?;
        self.load(request.kind, object, now);
        let created = Value::clone(&self.objects[&key]);
        if request.kind == Kind::Event {
            self.events.push_back(key);
            if self.events.len() > EVENTS_KEPT
                && let Some(oldest) = self.events.pop_front()
            {
                self.objects.remove(&oldest);
            }
        }
        Ok(created)
    }
}

/// For how many seconds a deleted Pod may stay, unless its kubelet is done sooner.
fn grace_period(pod: &Value, options: &Value) -> u64 {
    const USUAL: u64 = 30;
    if node_of(pod).is_empty() || is_finished(pod) {
        return 0;
    }
    let asked_for = options["gracePeriodSeconds"].as_u64().or(pod["metadata"]["deletionGracePeriodSeconds"].as_u64());
    asked_for.or(pod["spec"]["terminationGracePeriodSeconds"].as_u64()).unwrap_or(USUAL)
}

/// Applies a delete's options. A precondition that fails then shows as a changed UID or version.
fn mark_deleted(object: &mut Value, options: &Value, now: Time) {
    let meta = &mut object["metadata"];
    if options["preconditions"].is_object() {
        json_patch::merge(meta, &options["preconditions"]);
    }
    if meta["deletionTimestamp"].is_null() {
        meta["deletionTimestamp"] = json!(now);
        // As in a cluster with no garbage collector, nothing here removes this finalizer.
        if options["propagationPolicy"] == "Orphan" {
            meta["finalizers"] = items(&meta["finalizers"]).iter().cloned().chain([json!("orphan")]).collect();
        }
    }
}

/// Keeps the part of a change that the request's subresource may make.
fn within(request: &Request, before: &Value, mut after: Value) -> Value {
    let (mut kept, status) = match request.subresource {
        Some("status") => (before.clone(), remove(&mut after, "status")),
        Some(_) => {
            let mut scaled = before.clone();
            scaled["spec"]["replicas"] = after["spec"]["replicas"].take();
            return scaled;
        }
        None => (after, before["status"].clone()),
    };
    remove(&mut kept, "status");
    if !status.is_null() {
        kept["status"] = status;
    }
    kept
}
