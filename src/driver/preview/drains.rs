//! How much longer disruption budgets make a rollout's drains.
//!
//! MCM evicts all of a Node's Pods at once, and tries again every 20 s for those that a budget refused. So under a
//! budget that allows one disruption, a Node with six of its Pods takes five retries, or 100 s.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use crate::model::pods::Pods;

const EVICTION_RETRY: Duration = Duration::from_secs(20);
/// How long Kubernetes gives a Pod to stop, unless the Pod says otherwise.
const GRACE_PERIOD: Duration = Duration::from_secs(30);

/// One PodDisruptionBudget, and where the Pods are that a drain would have to evict past it.
pub struct BudgetLoad {
    /// How many of its Pods may be away at once.
    pub allowed: u32,
    pub pods_by_node: HashMap<String, u32>,
}

/// A machine that the rollout removes.
#[derive(Clone)]
pub struct Drain {
    pub node: String,
    /// After this long MCM stops asking the budgets.
    pub limit: Duration,
}

/// The time that a rollout takes beyond one whose Pods leave at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delay {
    pub likely: Duration,
    pub slow: Duration,
}

pub fn budget_loads(pods: &Pods) -> Vec<BudgetLoad> {
    let mut loads: BTreeMap<&str, BudgetLoad> = BTreeMap::new();
    for pod in pods.all().filter(|pod| pod.has_to_move()) {
        for budget in pods.budgets_of(pod) {
            // What it allows now would be too low while a Pod happens to be starting.
            let empty = || BudgetLoad { allowed: budget.slack.max(budget.allowed), pods_by_node: HashMap::new() };
            *loads.entry(budget.name()).or_insert_with(empty).pods_by_node.entry(pod.node.to_string()).or_default() +=
                1;
        }
    }
    loads.into_values().collect()
}

impl BudgetLoad {
    fn pods_on(&self, drain: &Drain) -> u32 {
        self.pods_by_node.get(&drain.node).copied().unwrap_or(0)
    }

    /// How long the budget holds up one drain that has it to itself.
    fn wait_alone(&self, drain: &Drain) -> Duration {
        match (self.pods_on(drain), self.allowed) {
            (0, _) => Duration::ZERO,
            (_, 0) => drain.limit,
            (pods, allowed) => (EVICTION_RETRY * (pods.div_ceil(allowed) - 1)).min(drain.limit),
        }
    }

    /// How long it holds up all the drains, if it lets through no more Pods for several at once than for one.
    fn wait_shared(&self, drains: &[Drain]) -> Duration {
        let pods: u32 = drains.iter().map(|drain| self.pods_on(drain)).sum();
        // What a budget that allows nothing costs is in `wait_alone`.
        (EVICTION_RETRY * pods).checked_div(self.allowed).unwrap_or_default()
    }
}

/// `rounds` is how many drains the rollout waits for one after another: 5 for ten machines that go two at a time.
pub fn delay(budgets: &[BudgetLoad], drains: &[Drain], rounds: f64) -> Delay {
    let wait_of = |drain| budgets.iter().map(|budget| budget.wait_alone(drain)).max().unwrap_or_default();
    let waits: Vec<Duration> = drains.iter().map(wait_of).collect();
    let longest_wait = waits.iter().max().copied().unwrap_or_default();
    let mean_wait = waits.iter().sum::<Duration>().checked_div(waits.len() as u32).unwrap_or_default();
    let likely = mean_wait.mul_f64(rounds).max(longest_wait);

    let all_limits = drains.iter().fold(Duration::ZERO, |sum, drain| sum.saturating_add(drain.limit));
    let shared = budgets.iter().map(|budget| budget.wait_shared(drains)).max().unwrap_or_default();
    Delay { likely, slow: likely.max(shared.min(all_limits)) + GRACE_PERIOD.mul_f64(rounds) }
}
