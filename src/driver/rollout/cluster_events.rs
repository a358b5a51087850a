//! Records Kubernetes Events, and words those that MCM would have recorded. Like any Event, one may be lost.

use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use crate::driver::observer::Observer;
use crate::driver::session::Session;
use crate::model::event::{Scaled, Verdict};
use crate::model::objects::{Kind, PoolObject};
use crate::model::pool::PoolId;
use crate::model::problem::Problem;
use crate::model::request::Request;
use crate::model::stored::history;
use crate::model::values::Time;
use crate::plan::admit::Admission;

const LIMIT: Duration = Duration::from_secs(5);

pub async fn scaled(observer: &Observer, id: &PoolId, Scaled { machine_set, from, to }: &Scaled) {
    let message = format!("Scaled {} machine set {machine_set} to {to}", if to > from { "up" } else { "down" });
    record(observer, id, "Normal", "ScalingMachineSet", &message).await;
}

pub async fn rolled_back(observer: &Observer, id: &PoolId, machine_set: &str) {
    let message = format!("Rolled back {} to the template of machine set {machine_set}", id.name);
    record(observer, id, "Normal", "DeploymentRollback", &message).await;
}

/// Tells of a rollback that will not happen, because its revision is unknown or changes nothing.
pub async fn not_rolled_back(
    observer: &Observer,
    id: &PoolId,
    number: Option<u64>,
    admission: &Result<Admission, Problem>,
) {
    let known = observer.pools.view(id, |view| view.revisions().ok()).flatten();
    let unknown =
        known.is_some_and(|known| number.map_or(known.len() < 2, |number| history::find(&known, number).is_err()));
    let (reason, message) = match admission {
        Err(problem) if unknown => ("DeploymentRollbackRevisionNotFound", &problem.message),
        Ok(Admission::Settled(outcome)) if outcome.verdict == Verdict::Unchanged => {
            ("DeploymentRollbackTemplateUnchanged", &outcome.message)
        }
        _ => return,
    };
    record(observer, id, "Warning", reason, message).await;
}

/// The object that an Event is about.
pub struct Subject<'a> {
    pub kind: Kind,
    /// Empty for a Node.
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
}

pub fn request(
    Subject { kind, namespace, name, uid }: &Subject,
    severity: &str,
    reason: &str,
    message: &str,
    now: Time,
) -> Request {
    let about = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "namespace": namespace, "name": name, "uid": uid});
    let event = json!({
        "metadata": {"generateName": format!("{name}-")},
        "involvedObject": about,
        "type": severity,
        "reason": reason,
        "message": message,
        "source": {"component": "mcmctl"},
        "count": 1,
        "firstTimestamp": now,
        "lastTimestamp": now,
    });
    Request::create(Kind::Event, if namespace.is_empty() { "default" } else { namespace }, event)
}

pub async fn record(observer: &Observer, id: &PoolId, severity: &str, reason: &str, message: &str) {
    let Session { control, namespace, .. } = &observer.session;
    let about = |PoolObject { kind, meta, .. }: &PoolObject| {
        request(
            &Subject { kind: *kind, namespace, name: &meta.name, uid: &meta.uid },
            severity,
            reason,
            message,
            control.now(),
        )
    };
    if let Some(request) = observer.pools.view(id, |view| about(view.head)) {
        timeout(LIMIT, control.cluster.send(&request)).await.ok();
    }
}
