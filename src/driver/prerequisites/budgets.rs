//! Finds the PodDisruptionBudgets that would hold up a drain.

use std::time::Duration;

use serde_json::Value;

use crate::cluster::Scope;
use crate::cluster::connection::Connection;
use crate::cluster::error::ApiResult;
use crate::model::objects::kind::Kind;
use crate::model::objects::meta::{count, items, text};
use crate::model::objects::object::Object;
use crate::model::values::selector::Selector;
use crate::model::values::time::Time;
use crate::plan::run::surroundings::{Budget, Budgets};

/// How long a budget may wait for a Pod to become ready before it is said to block.
const LONGEST_POD_START: Duration = Duration::from_secs(2 * 60);
const MIRROR_POD: &str = "kubernetes.io/config.mirror";

/// The budgets that allow no disruption. Only their Pods are listed.
pub async fn exhausted(target: &Connection) -> ApiResult<Budgets> {
    let mut by_node = Budgets::new();
    for object in target.list(&Scope::all(Kind::Budget, "")).await? {
        let (meta, json) = (object.meta(), object.json());
        let selector = &json["spec"]["selector"];
        if count(&json["status"]["disruptionsAllowed"]) > 0 || selector.is_null() {
            continue;
        }
        let name = format!("{}/{}", meta.namespace, meta.name);
        let budget = Budget { name, blocks: !is_about_to_allow(&json["status"], target.now()) };
        let note = |_, pods: Vec<Object>| {
            for pod in pods.iter().filter(|pod| holds_back(json, pod)) {
                let budgets = by_node.entry(text(&pod.json()["spec"]["nodeName"]).to_owned()).or_default();
                if !budgets.contains(&budget) {
                    budgets.push(budget.clone());
                }
            }
        };
        let pods = Scope::all(Kind::Pod, &meta.namespace).matching(Selector::from_value(selector));
        target.list_pages(&pods, note).await?;
    }
    Ok(by_node)
}

fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    items(&status["conditions"]).iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

/// Whether the budget allows a disruption once its Pods are ready, and has not been waiting long for that.
fn is_about_to_allow(status: &Value, now: Time) -> bool {
    let has_slack = count(&status["expectedPods"]) > count(&status["desiredHealthy"]);
    let exhausted_at = Time::parse(text(&condition(status, "DisruptionAllowed")["lastTransitionTime"]));
    has_slack && exhausted_at.is_some_and(|since| now.since(since) < LONGEST_POD_START)
}

/// Whether a drain would evict the Pod, and the API server would refuse that for the budget's sake.
fn holds_back(budget: &Value, pod: &Object) -> bool {
    let (meta, status) = (pod.meta(), &pod.json()["status"]);
    let is_daemon = meta.controller().is_some_and(|owner| owner.kind == "DaemonSet");
    let stays_on_node = is_daemon || meta.annotation(MIRROR_POD).is_some();
    let is_idle = meta.deleted.is_some() || matches!(text(&status["phase"]), "Pending" | "Succeeded" | "Failed");

    let (healthy, desired) = (count(&budget["status"]["currentHealthy"]), count(&budget["status"]["desiredHealthy"]));
    let unready_may_go =
        budget["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow" || (1..=healthy).contains(&desired);
    let is_unready = condition(status, "Ready")["status"] == "False";
    !(stays_on_node || is_idle || is_unready && unready_may_go)
}
