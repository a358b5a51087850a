//! Reads the stored JSON of Pods and Nodes as Kubernetes does.

use serde::Deserialize;
use serde_json::Value;

use crate::model::objects::meta::{items, text};
use crate::model::objects::{Kind, Meta};
use crate::model::pods::WorkloadName;
use crate::model::request::{Request, Verb};
use crate::model::values::Selector;

/// `NAMESPACE/NAME`.
pub fn key_of(object: &Value) -> String {
    format!("{}/{}", text(&object["metadata"]["namespace"]), name_of(object))
}

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn request(kind: Kind, key: &str, verb: Verb) -> Request {
    let (namespace, name) = key.split_once('/').unwrap_or(("", key));
    Request::new(kind, namespace, name, verb)
}

/// Empty until the Pod is scheduled.
pub fn node_of(pod: &Value) -> &str {
    text(&pod["spec"]["nodeName"])
}

pub fn workload_of(pod: &Value) -> Option<WorkloadName> {
    WorkloadName::of(&Meta::deserialize(&pod["metadata"]).ok()?)
}

pub fn is_pending(pod: &Value) -> bool {
    matches!(text(&pod["status"]["phase"]), "" | "Pending")
}

pub fn is_finished(pod: &Value) -> bool {
    matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
}

pub fn is_terminating(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

/// Whether the Pod counts towards its workload's size.
pub fn is_active(pod: &Value) -> bool {
    !is_finished(pod) && !is_terminating(pod)
}

/// The status of a Pod's or a Node's condition, or an empty string if it has none of that type.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a str {
    let mut conditions = items(&object["status"]["conditions"]).iter();
    conditions.find(|condition| condition["type"] == kind).map_or("", |condition| text(&condition["status"]))
}

/// Whether a budget counts the Pod as healthy.
pub fn is_healthy(pod: &Value) -> bool {
    is_active(pod) && condition(pod, "Ready") == "True"
}

/// A Node that was written down without conditions is taken to be ready.
pub fn is_node_ready(node: &Value) -> bool {
    matches!(condition(node, "Ready"), "True" | "")
}

/// A budget without a selector covers no Pod.
pub fn selector_of(budget: &Value) -> Option<Selector> {
    Some(&budget["spec"]["selector"]).filter(|selector| !selector.is_null()).map(Selector::from_value)
}

pub fn selects(selector: &Selector, pod: &Value) -> bool {
    selector.matches_with(|key| pod["metadata"]["labels"][key].as_str())
}

/// A quantity such as `500m` or `2Gi`, in thousandths.
pub fn thousandths(quantity: &Value) -> Option<u64> {
    let Some(written) = quantity.as_str() else { return quantity.as_f64().map(|number| (number * 1e3) as u64) };
    let number = written.trim_end_matches(char::is_alphabetic);
    let suffix = &written[number.len()..];
    let power_in = |suffixes: [&str; 5]| suffixes.iter().position(|known| *known == suffix).map(|at| at as i32 + 1);
    let factor = match suffix {
        "m" => 1e-3,
        "" => 1.0,
        _ if suffix.ends_with('i') => 1024_f64.powi(power_in(["Ki", "Mi", "Gi", "Ti", "Pi"])?),
        _ => 1000_f64.powi(power_in(["k", "M", "G", "T", "P"])?),
    };
    Some((number.parse::<f64>().ok()? * factor * 1e3).round() as u64)
}
