//! One request about one object.

use std::fmt;

use serde_json::{Value, json};

use super::objects::kind::Kind;
use super::objects::meta::{Meta, text};

#[derive(Clone, Debug, PartialEq)]
pub enum Verb {
    Get,
    Create(Value),
    /// Asks whether another client could create this object. The server stores nothing.
    Probe(Value),
    MergePatch(Value),
    /// A JSON patch, whose `test` operations guard it.
    JsonPatch(Value),
    Delete(Value),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub subresource: Option<&'static str>,
    pub verb: Verb,
}

impl Request {
    pub fn new(kind: Kind, namespace: &str, name: &str, verb: Verb) -> Self {
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned(), subresource: None, verb }
    }

    pub fn get(kind: Kind, namespace: &str, name: &str) -> Self {
        Self::new(kind, namespace, name, Verb::Get)
    }

    pub fn create(kind: Kind, namespace: &str, mut body: Value) -> Self {
        body["apiVersion"] = json!(kind.api_version());
        body["kind"] = json!(kind.name());
        let name = text(&body["metadata"]["name"]).to_owned();
        Self::new(kind, namespace, &name, Verb::Create(body))
    }

    pub fn probe(kind: Kind, namespace: &str, body: Value) -> Self {
        match Self::create(kind, namespace, body) {
            Self { verb: Verb::Create(body), name, .. } => Self::new(kind, namespace, &name, Verb::Probe(body)),
            other => other,
        }
    }

    /// A merge patch that cannot land on another object of the same name.
    pub fn merge(kind: Kind, meta: &Meta, mut patch: Value) -> Self {
        patch["metadata"]["uid"] = json!(meta.uid);
        Self::new(kind, &meta.namespace, &meta.name, Verb::MergePatch(patch))
    }

    /// A merge patch that lands only if the object has not changed at all, as a patch that replaces a list must.
    pub fn merge_if_unchanged(kind: Kind, meta: &Meta, mut patch: Value) -> Self {
        patch["metadata"]["resourceVersion"] = json!(meta.version.to_string());
        Self::merge(kind, meta, patch)
    }

    /// Deletes the object only if it has not changed at all.
    pub fn delete(kind: Kind, meta: &Meta, propagation: &str) -> Self {
        let preconditions = json!({"uid": meta.uid, "resourceVersion": meta.version.to_string()});
        let options = json!({"preconditions": preconditions, "propagationPolicy": propagation});
        Self::new(kind, &meta.namespace, &meta.name, Verb::Delete(options))
    }

    pub fn to(self, subresource: &'static str) -> Self {
        Self { subresource: Some(subresource), ..self }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.verb {
            Verb::Get => "read",
            Verb::Create(_) => "create",
            Verb::Probe(_) => "try out the creation of",
            Verb::MergePatch(_) | Verb::JsonPatch(_) => "patch",
            Verb::Delete(_) => "delete",
        };
        let part = self.subresource.map(|part| format!("the {part} of ")).unwrap_or_default();
        f.write_str(format!("{verb} {part}{} {}", self.kind.name(), self.name).trim_end())
    }
}
