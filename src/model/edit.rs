//! Turns a change to a deployment or a set into a guarded patch that names only the changed fields.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use super::objects::keys;
use super::objects::meta::{items, set_entry, text};
use super::objects::pool_object::PoolObject;
use super::request::{Request, Verb};

pub struct Edit<'a> {
    before: &'a PoolObject,
    /// Most edits that a plan tries change nothing, and those copy nothing.
    after: Cow<'a, Value>,
}

impl<'a> Edit<'a> {
    pub fn new(before: &'a PoolObject) -> Self {
        Self { before, after: Cow::Borrowed(&before.json) }
    }

    pub fn annotate(self, key: &str, value: Option<&str>) -> Self {
        self.entry("annotations", key, value)
    }

    pub fn label(self, key: &str, value: Option<&str>) -> Self {
        self.entry("labels", key, value)
    }

    fn entry(mut self, map: &str, key: &str, value: Option<&str>) -> Self {
        if self.after["metadata"][map][key].as_str() != value {
            set_entry(self.after.to_mut(), map, key, value);
        }
        self
    }

    /// Sets a field of `metadata`; null removes it.
    pub fn metadata(self, field: &str, value: impl Serialize) -> Self {
        self.set("metadata", field, json!(value))
    }

    /// Sets a field of `spec`; null removes it.
    pub fn spec(self, field: &str, value: impl Serialize) -> Self {
        self.set("spec", field, json!(value))
    }

    /// Applies a JSON merge patch, unless it is null.
    pub fn merge(mut self, patch: &Value) -> Self {
        if !patch.is_null() {
            json_patch::merge(self.after.to_mut(), patch);
        }
        self
    }

    fn set(mut self, part: &str, field: &str, value: Value) -> Self {
        if !value.is_null() {
            self.after.to_mut()[part][field] = value;
        } else if let Some(fields) = self.after.to_mut().get_mut(part).and_then(Value::as_object_mut) {
            fields.remove(field);
        }
        self
    }

    /// The patch, or `None` if nothing changed.
    ///
    /// It lands only on the spec that it was planned from (the UID and the generation), and only while the record
    /// and the fence are as they were, so a run that was taken over cannot write. Status updates do not disturb it.
    pub fn request(self) -> Option<Request> {
        let PoolObject { meta, kind, json: before, .. } = self.before;
        let Cow::Owned(after) = &self.after else { return None };
        let changes = json!(json_patch::diff(before, after));
        let changes = items(&changes);
        if changes.is_empty() {
            return None;
        }
        let test =
            |path: &str, value: Value| json!({"op": "test", "path": format!("/metadata/{path}"), "value": value});
        let mut patch = vec![test("uid", json!(meta.uid)), test("generation", json!(meta.generation))];
        for key in [keys::RECORD, keys::FENCE] {
            let path = format!("annotations/{}", key.replace('/', "~1"));
            patch.extend(meta.annotation(key).map(|value| test(&path, json!(value))));
        }
        // The generation does not cover metadata. One map entry is safe to write; a list or a whole map is not.
        let overwrites = |change: &Value| {
            let path = text(&change["path"]).strip_prefix("/metadata/");
            path.is_some_and(|path| !path.starts_with("annotations/") && !path.starts_with("labels/"))
        };
        if changes.iter().any(overwrites) {
            patch.push(test("resourceVersion", json!(meta.version.to_string())));
        }
        patch.extend_from_slice(changes);
        Some(Request::new(*kind, &meta.namespace, &meta.name, Verb::JsonPatch(patch.into())))
    }
}
