//! The Kubernetes side of the boundary. kube brings TLS and authentication; the requests are spelt out here.

pub mod client;
pub mod clock;
mod failure;
mod plugin;
mod transport;

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use http::Method;
use http_body_util::BodyExt;
use kube::client::Body;
use kube::core::params::{ListParams, WatchParams};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use self::failure::broken;
use self::transport::{Outgoing, Transport};
use super::boundary::{Change, Changes, Cluster, Page, Scope};
use super::error::{ApiError, ApiResult, Fault, unreadable};
use crate::model::objects::meta::{self, or_default};
use crate::model::objects::{Kind, Object};
use crate::model::request::{Request, Verb};
use crate::model::values::Time;

pub use self::transport::{Notice, Settings};

/// Small enough that a page of real Nodes stays at a few megabytes.
const PAGE_SIZE: u32 = 250;
/// The server ends each watch after this long, so one that lasts much longer has gone silent.
const WATCH_SECONDS: u32 = 20;
const WATCH_GRACE: Duration = Duration::from_secs(5);

pub struct Api(Rc<Transport>);

impl Api {
    pub fn new(settings: Settings) -> Self {
        Self(Rc::new(Transport::new(settings)))
    }

    async fn json(&self, outgoing: Outgoing) -> ApiResult<Value> {
        serde_json::from_slice(self.0.fetch(outgoing).await?.as_ref()).map_err(|error| not_json(&error))
    }
}

/// A body that was cut short may come whole next time; one that was never JSON will not.
fn not_json(error: &serde_json::Error) -> ApiError {
    let fault = if error.is_eof() { Fault::Unreachable } else { Fault::Rejected };
    ApiError::new(fault, format!("the answer is not a Kubernetes API's: {error}"))
}

fn list_request(scope: &Scope, after: Option<&str>) -> ApiResult<Outgoing> {
    let params = ListParams {
        label_selector: label_selector(scope),
        field_selector: scope.node.as_ref().map(|node| format!("spec.nodeName={node}")),
        limit: Some(PAGE_SIZE),
        continue_token: after.map(str::to_owned),
        ..ListParams::default()
    };
    outgoing(kube::core::Request::new(scope.kind.path(&scope.namespace)).list(&params))
}

fn watch_request(scope: &Scope, version: u64) -> ApiResult<Outgoing> {
    let params =
        WatchParams { label_selector: label_selector(scope), timeout: Some(WATCH_SECONDS), ..WatchParams::default() };
    outgoing(kube::core::Request::new(scope.kind.path(&scope.namespace)).watch(&params, &version.to_string()))
}

fn label_selector(scope: &Scope) -> Option<String> {
    (!scope.selector.is_empty()).then(|| scope.selector.to_string())
}

fn outgoing(built: Result<http::Request<Vec<u8>>, kube::core::request::Error>) -> ApiResult<Outgoing> {
    let request = built.map_err(|error| ApiError::new(Fault::Rejected, error.to_string()))?;
    Ok(Outgoing::get(request.uri().to_string()))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ListMeta {
    #[serde(rename = "resourceVersion", deserialize_with = "meta::version")]
    version: u64,
    #[serde(rename = "continue")]
    next: String,
}

#[derive(Deserialize)]
struct List<'a> {
    metadata: ListMeta,
    #[serde(borrow, default, deserialize_with = "or_default")]
    items: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    object: &'a RawValue,
}

fn decode(kind: Kind, json: &RawValue) -> ApiResult<Object> {
    Object::decode(kind, json).map_err(|error| unreadable(kind, &error))
}

fn change(kind: Kind, line: &[u8]) -> ApiResult<Change> {
    let event: WatchEvent = serde_json::from_slice(line).map_err(|error| not_json(&error))?;
    let plain = || serde_json::from_str::<Value>(event.object.get()).unwrap_or_default();
    match event.kind {
        "ADDED" | "MODIFIED" => decode(kind, event.object).map(Change::Updated),
        "DELETED" => decode(kind, event.object).map(Change::Deleted),
        "BOOKMARK" => Ok(Change::Bookmark(ListMeta::deserialize(&plain()["metadata"]).unwrap_or_default().version)),
        _ => {
            let status = plain();
            Err(ApiError::from_status(status["code"].as_u64().map_or(500, |code| code as u16), &status))
        }
    }
}

/// The lines of a watch's body.
struct Lines {
    transport: Rc<Transport>,
    body: Body,
    buffer: Vec<u8>,
    consumed: usize,
    silent_at: Instant,
}

impl Lines {
    async fn next(&mut self) -> ApiResult<Option<&[u8]>> {
        loop {
            if let Some(length) = self.buffer[self.consumed..].iter().position(|byte| *byte == b'\n') {
                let start = self.consumed;
                self.consumed += length + 1;
                return Ok(Some(&self.buffer[start..start + length]));
            }
            self.buffer.drain(..std::mem::take(&mut self.consumed));
            let Ok(frame) = timeout_at(self.silent_at, self.body.frame()).await else {
                return Err(self.transport.gone_silent("the watch has gone silent"));
            };
            let Some(frame) = frame else { return Ok(None) };
            if let Some(data) = frame.map_err(|error| broken(&error))?.data_ref() {
                self.buffer.extend_from_slice(data);
            }
        }
    }
}

#[async_trait(?Send)]
impl Cluster for Api {
    fn now(&self) -> Time {
        self.0.now()
    }

    fn server(&self) -> &str {
        self.0.server()
    }

    async fn send(&self, request: &Request) -> ApiResult<Value> {
        let mut path = request.kind.path(&request.namespace);
        if !matches!(request.verb, Verb::Create(_) | Verb::Probe(_)) || request.subresource.is_some() {
            path = [&path, &request.name]
                .into_iter()
                .map(String::as_str)
                .chain(request.subresource)
                .collect::<Vec<_>>()
                .join("/");
        }
        let (method, content_type, body) = match &request.verb {
            Verb::Get => return self.json(Outgoing::get(path)).await,
            Verb::Create(body) | Verb::Probe(body) => (Method::POST, "application/json", body),
            Verb::MergePatch(body) => (Method::PATCH, "application/merge-patch+json", body),
            Verb::JsonPatch(body) => (Method::PATCH, "application/json-patch+json", body),
            Verb::Delete(body) => (Method::DELETE, "application/json", body),
        };
        // The fence policy tells mcmctl's writes from those of others by their field manager.
        let manager = self.0.field_manager();
        path.push_str(&match request.verb {
            Verb::Delete(_) => String::new(),
            Verb::Probe(_) => format!("?dryRun=All&fieldManager={manager}-probe"),
            _ => format!("?fieldManager={manager}"),
        });
        self.json(Outgoing { method, path, content: Some((content_type, body.to_string())) }).await
    }

    async fn list(&self, scope: &Scope, after: Option<&str>) -> ApiResult<Page> {
        let body = self.0.fetch(list_request(scope, after)?).await?;
        let list: List = serde_json::from_slice(body.as_ref()).map_err(|error| not_json(&error))?;
        let objects = list.items.into_iter().map(|item| decode(scope.kind, item)).collect::<ApiResult<_>>()?;
        Ok(Page {
            objects,
            version: list.metadata.version,
            next: Some(list.metadata.next).filter(|next| !next.is_empty()),
        })
    }

    async fn watch(&self, scope: &Scope, version: u64) -> ApiResult<Changes> {
        let request = watch_request(scope, version)?;
        self.0.log_in().await?;
        let silent_at = Instant::now() + Duration::from_secs(WATCH_SECONDS.into()) + WATCH_GRACE;
        let opened = timeout_at(silent_at, self.0.open(request)).await;
        let body = opened.map_err(|_| self.0.gone_silent("the watch got no answer"))??;
        let lines = Lines { transport: self.0.clone(), body, buffer: Vec::new(), consumed: 0, silent_at };
        let kind = scope.kind;
        let changes = stream::try_unfold(lines, move |mut lines| async move {
            let change = lines.next().await?.map(|line| change(kind, line)).transpose()?;
            Ok(change.map(|change| (change, lines)))
        });
        Ok(changes.boxed_local())
    }

    async fn document(&self, path: &str) -> ApiResult<Value> {
        self.json(Outgoing::get(path.to_owned())).await
    }
}
