//! The Eviction API: it deletes a Pod only if the Pod's budget can spare it.

use std::rc::Rc;

use serde_json::{Value, json};

use super::store::Store;
use crate::cluster::{ApiError, ApiResult};
use crate::model::objects::Kind;
use crate::model::objects::meta::count;
use crate::model::request::{Request, Verb};
use crate::model::values::Time;
use crate::sandbox::pods::fields::{is_active, is_healthy, is_pending, key_of, request, selector_of, selects};

fn refusal(code: u16, message: &str) -> ApiError {
    ApiError::from_status(code, &json!({"message": message}))
}

pub fn evict(store: &mut Store, eviction: &Request, options: &Value, now: Time) -> ApiResult<Value> {
    let pod = store.apply(&Request::get(Kind::Pod, &eviction.namespace, &eviction.name), now)?;
    let wanted_uid = &options["preconditions"]["uid"];
    if !wanted_uid.is_null() && *wanted_uid != pod["metadata"]["uid"] {
        return Err(refusal(409, "the Pod has another UID than the precondition"));
    }
    // A Pod that serves nobody yet, or no longer, is no concern of any budget.
    if is_active(&pod) && !is_pending(&pod) {
        let covers_pod = |budget: &&Rc<Value>| {
            budget["metadata"]["namespace"] == pod["metadata"]["namespace"]
                && selector_of(budget).is_some_and(|selector| selects(&selector, &pod))
        };
        let budgets: Vec<Rc<Value>> = store.shared(Kind::Budget).filter(covers_pod).cloned().collect();
        match budgets.as_slice() {
            [] => {}
            [budget] => spend(store, budget, &pod, now)?,
            _ => return Err(refusal(500, "a Pod that has more than one PodDisruptionBudget cannot be evicted")),
        }
    }
    store.apply(&request(Kind::Pod, &key_of(&pod), Verb::Delete(options.clone())), now)?;
    Ok(json!({"apiVersion": "v1", "kind": "Status", "status": "Success", "code": 201}))
}

fn spend(store: &mut Store, budget: &Value, pod: &Value, now: Time) -> ApiResult<()> {
    let status = &budget["status"];
    let desired = count(&status["desiredHealthy"]);
    let is_met = desired > 0 && count(&status["currentHealthy"]) >= desired;
    if !is_healthy(pod) && (is_met || budget["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow") {
        return Ok(());
    }
    let is_up_to_date = count(&status["observedGeneration"]) >= count(&budget["metadata"]["generation"]);
    let allowed = count(&status["disruptionsAllowed"]);
    if allowed == 0 || !is_up_to_date {
        return Err(refusal(429, "the Pod's disruption budget allows no eviction now"));
    }
    let patch = Verb::MergePatch(json!({"status": {"disruptionsAllowed": allowed - 1}}));
    store.apply(&request(Kind::Budget, &key_of(budget), patch).to("status"), now).map(drop)
}
