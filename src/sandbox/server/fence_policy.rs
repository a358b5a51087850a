//! The two rules of `docs/deploy/fence-policy.yaml`.

use serde_json::Value;

use crate::cluster::{ApiError, ApiResult, Fault};
use crate::model::objects::keys;
use crate::model::objects::meta::{count, text};

/// Judges a write to a MachineSet that is not mcmctl's. `before` is `None` for a creation.
pub fn admit(before: Option<&Value>, after: &Value) -> ApiResult<()> {
    let objection = match before {
        None if annotation(after, keys::GUARD).is_some() && after["metadata"]["ownerReferences"][0].is_object() => {
            "only mcmctl may create a set for a pool that it guards"
        }
        Some(before) if is_held(before) && replicas(before) != replicas(after) => {
            "only mcmctl may resize a set that it holds"
        }
        _ => return Ok(()),
    };
    let name = text(&after["metadata"]["name"]);
    Err(ApiError::new(Fault::Rejected, format!("MachineSet {name} is denied by mcmctl's fence policy: {objection}")))
}

fn annotation<'a>(set: &'a Value, key: &str) -> Option<&'a str> {
    set["metadata"]["annotations"][key].as_str()
}

fn is_held(set: &Value) -> bool {
    let mark = annotation(set, keys::HELD);
    mark.is_some() && mark == annotation(set, keys::FENCE)
}

fn replicas(set: &Value) -> u32 {
    count(&set["spec"]["replicas"])
}
