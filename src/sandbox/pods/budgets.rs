//! The controller that keeps the status of each PodDisruptionBudget.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::{Value, json};

use super::Kubernetes;
use super::agenda::Chore;
use super::fields::{is_healthy, key_of, selector_of, selects, workload_of};
use crate::cluster::Cluster;
use crate::model::objects::Kind;
use crate::model::objects::meta::{count, items, text};
use crate::model::pods::WorkloadId;
use crate::model::values::Selector;
use crate::sandbox::server::store::Entry;

/// The budgets, by `NAMESPACE/NAME`.
#[derive(Default)]
pub struct Coverage(BTreeMap<String, Covered>);

/// A budget, and a running count of its Pods.
struct Covered {
    budget: Rc<Value>,
    selector: Option<Selector>,
    healthy: i64,
    /// How many Pods of each workload it covers. Those with no controller are under `None`.
    pods: BTreeMap<Option<WorkloadId>, i64>,
}

impl Coverage {
    pub fn keys(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }
}

impl Covered {
    /// Counts a Pod in with 1, or out with -1. Returns whether the budget covers it.
    fn count(&mut self, pod: &Value, change: i64) -> bool {
        let is_covered = pod["metadata"]["namespace"] == self.budget["metadata"]["namespace"]
            && self.selector.as_ref().is_some_and(|selector| selects(selector, pod));
        if is_covered {
            self.healthy += change * i64::from(is_healthy(pod));
            *self.pods.entry(workload_of(pod).map(|workload| workload.id())).or_default() += change;
        }
        is_covered
    }
}

/// A number, or a percentage of `total` rounded up.
fn resolve(amount: &Value, total: u32) -> u32 {
    match text(amount).strip_suffix('%').and_then(|percent| percent.parse::<u32>().ok()) {
        Some(percent) => percent.saturating_mul(total).div_ceil(100),
        None => count(amount),
    }
}

impl Kubernetes {
    pub(super) fn budgets_see_pod(&mut self, entry: &Entry) {
        let prefix = format!("{}/", text(&entry.after["metadata"]["namespace"]));
        let from_namespace_on = self.coverage.0.range_mut(prefix.clone()..);
        let mut touched = Vec::new();
        for (key, covered) in from_namespace_on.take_while(|(key, _)| key.starts_with(&prefix)) {
            let was_covered = entry.before.as_deref().is_some_and(|before| covered.count(before, -1));
            let is_covered = !entry.removed && covered.count(&entry.after, 1);
            if was_covered || is_covered {
                touched.push(key.clone());
            }
        }
        touched.into_iter().for_each(|key| self.soon(Chore::UpdateBudget(key)));
    }

    pub(super) fn budgets_see_budget(&mut self, Entry { after: budget, removed, .. }: &Entry) {
        let (key, selector) = (key_of(budget), selector_of(budget));
        let known = self.coverage.0.remove(&key).filter(|known| known.selector == selector);
        if *removed {
            return;
        }
        let count_afresh = || {
            let mut covered = Covered { budget: budget.clone(), selector, healthy: 0, pods: BTreeMap::new() };
            for pod in self.census.pods.values() {
                covered.count(pod, 1);
            }
            covered
        };
        let covered = Covered { budget: budget.clone(), ..known.unwrap_or_else(count_afresh) };
        self.coverage.0.insert(key.clone(), covered);
        self.soon(Chore::UpdateBudget(key));
    }

    pub(super) fn update_budget(&self, key: &str) {
        let Some(Covered { budget, healthy, pods, .. }) = self.coverage.0.get(key) else { return };
        let (most_away, least_there) = (&budget["spec"]["maxUnavailable"], &budget["spec"]["minAvailable"]);
        // Only a plain `minAvailable` goes by the Pods that exist. The other forms go by their controllers' sizes.
        let expected = if least_there.is_number() {
            pods.values().sum::<i64>() as u32
        } else {
            let workloads =
                pods.iter().filter(|(_, pods)| **pods > 0).filter_map(|(id, _)| self.workloads.get(&(*id)?));
            workloads.map(|workload| workload.size).sum()
        };
        let desired = match most_away {
            Value::Null => resolve(least_there, expected),
            _ => expected.saturating_sub(resolve(most_away, expected)),
        };
        let allowed = if expected == 0 { 0 } else { (*healthy as u32).saturating_sub(desired) };

        let allows = if allowed > 0 { "True" } else { "False" };
        let is_unchanged = |known: &&Value| known["type"] == "DisruptionAllowed" && known["status"] == allows;
        let changed_now =
            || json!({"type": "DisruptionAllowed", "status": allows, "lastTransitionTime": self.sandbox.now()});
        let condition = items(&budget["status"]["conditions"]).iter().find(is_unchanged).cloned();
        let status = json!({
            "observedGeneration": budget["metadata"]["generation"], "expectedPods": expected,
            "desiredHealthy": desired, "currentHealthy": healthy, "disruptionsAllowed": allowed,
            "conditions": [condition.unwrap_or_else(changed_now)],
        });
        self.write_status(Kind::Budget, budget, status);
    }
}
