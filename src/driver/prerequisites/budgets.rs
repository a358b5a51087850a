//! Finds the PodDisruptionBudgets that would hold up a drain.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use crate::cluster::Scope;
use crate::cluster::connection::Connection;
use crate::cluster::error::ApiResult;
use crate::model::objects::kind::Kind;
use crate::model::objects::object::Object;
use crate::model::pods::budget::DisruptionBudget;
use crate::model::pods::pod::Pod;
use crate::plan::run::surroundings::{Budget, Budgets};

/// How long a budget may wait for a Pod to become ready before it is said to block.
const LONGEST_POD_START: Duration = Duration::from_secs(2 * 60);

pub async fn list(target: &Connection) -> ApiResult<Vec<Rc<DisruptionBudget>>> {
    let objects = target.list(&Scope::all(Kind::Budget, "")).await?;
    Ok(objects
        .into_iter()
        .filter_map(|object| if let Object::Budget(budget) = object { Some(budget) } else { None })
        .collect())
}

/// How many of the budget's Pods on each Node a drain would have to move, of those for which `counts` is true.
pub async fn pods_by_node(
    target: &Connection,
    budget: &DisruptionBudget,
    counts: impl Fn(&Pod) -> bool,
) -> ApiResult<HashMap<String, u32>> {
    let mut by_node = HashMap::new();
    let Some(selector) = budget.selector.clone() else { return Ok(by_node) };
    let count_page = |is_first: bool, objects: Vec<Object>| {
        if is_first {
            by_node.clear();
        }
        for object in &objects {
            if let Object::Pod(pod) = object
                && pod.has_to_move()
                && counts(pod)
            {
                *by_node.entry(pod.node.to_string()).or_default() += 1;
            }
        }
    };
    target.list_pages(&Scope::all(Kind::Pod, budget.namespace()).matching(selector), count_page).await?;
    Ok(by_node)
}

/// The budgets that allow no disruption. Only their Pods are listed.
pub async fn exhausted(target: &Connection) -> ApiResult<Budgets> {
    let mut by_node = Budgets::new();
    for budget in list(target).await?.iter().filter(|budget| budget.allowed == 0) {
        let has_just_run_out = budget.changed.is_some_and(|since| target.now().since(since) < LONGEST_POD_START);
        let is_about_to_allow = budget.slack > 0 && has_just_run_out;
        for node in pods_by_node(target, budget, |pod| budget.holds_back(pod)).await?.into_keys() {
            by_node
                .entry(node)
                .or_default()
                .push(Budget { name: budget.name().to_owned(), blocks: !is_about_to_allow });
        }
    }
    Ok(by_node)
}
