//! Finds the PodDisruptionBudgets that would block a drain.

use crate::cluster::Scope;
use crate::cluster::error::ApiResult;
use crate::cluster::link::Link;
use crate::model::kind::Kind;
use crate::model::meta::text;
use crate::model::object::Object;
use crate::model::selector::Selector;
use crate::plan::diagnose::Budgets;

/// Only the Pods of a budget that allows no disruption are listed.
pub async fn blocking(target: &Link) -> ApiResult<Budgets> {
    let mut blocked = Budgets::new();
    for budget in target.list(&Scope::all(Kind::Budget, "")).await? {
        let (meta, json) = (budget.meta(), budget.json());
        let selector = &json["spec"]["selector"];
        if json["status"]["disruptionsAllowed"].as_u64().unwrap_or(0) > 0 || selector.is_null() {
            continue;
        }
        let pods = Scope::all(Kind::Pod, &meta.namespace).matching(Selector::from_value(selector));
        let name = format!("{}/{}", meta.namespace, meta.name);
        let note = |_, pods: Vec<Object>| {
            for pod in pods.iter().filter(|pod| !has_ended(pod)) {
                let names = blocked.entry(text(&pod.json()["spec"]["nodeName"]).to_owned()).or_default();
                if !names.contains(&name) {
                    names.push(name.clone());
                }
            }
        };
        target.list_pages(&pods, note).await?;
    }
    Ok(blocked)
}

fn has_ended(pod: &Object) -> bool {
    matches!(text(&pod.json()["status"]["phase"]), "Succeeded" | "Failed")
}
