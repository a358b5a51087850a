//! What a cluster can be asked, and what it answers with.

use async_trait::async_trait;
use futures::stream::LocalBoxStream;
use serde_json::Value;

use super::error::ApiResult;
use crate::model::objects::{Kind, Object};
use crate::model::request::Request;
use crate::model::values::{Selector, Time};

/// Each call is one attempt. Retrying is left to callers, who know what a write means.
#[async_trait(?Send)]
pub trait Cluster {
    /// The time by the cluster's clock. It goes back only if that has been set back.
    fn now(&self) -> Time;

    /// What messages call it.
    fn server(&self) -> &str {
        "the cluster"
    }

    async fn send(&self, request: &Request) -> ApiResult<Value>;

    /// One page of a consistent list.
    async fn list(&self, scope: &Scope, after: Option<&str>) -> ApiResult<Page>;

    /// The changes after `version`. The stream may end at any time.
    async fn watch(&self, scope: &Scope, version: u64) -> ApiResult<Changes>;

    /// A document that is not an object, such as `/version`.
    async fn document(&self, path: &str) -> ApiResult<Value>;
}

pub type Changes = LocalBoxStream<'static, ApiResult<Change>>;

/// The objects that a list or a watch covers. An empty namespace means all of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    pub kind: Kind,
    pub namespace: String,
    pub selector: Selector,
    /// Only the Pods of this Node.
    pub node: Option<String>,
}

impl Scope {
    pub fn all(kind: Kind, namespace: &str) -> Self {
        Self { kind, namespace: namespace.to_owned(), selector: Selector::default(), node: None }
    }

    pub fn pods_on(node: &str) -> Self {
        Self { node: Some(node.to_owned()), ..Self::all(Kind::Pod, "") }
    }

    pub fn matching(self, selector: Selector) -> Self {
        Self { selector, ..self }
    }
}

pub struct Page {
    pub objects: Vec<Object>,
    pub version: u64,
    pub next: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Change {
    Updated(Object),
    Deleted(Object),
    /// Nothing in the scope changed up to this version.
    Bookmark(u64),
}
