//! What stands in the way of moving a Pod.

use std::fmt;

use crate::model::pods::index::Pods;
use crate::model::pods::pod::{Pod, Role};
use crate::model::problem::list_some;

/// In the order in which machines with such a Pod are drained, after those that have none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle<'a> {
    /// This budget allows no eviction until more of its Pods are ready.
    BudgetSpent(&'a str),
    AsksToStay,
    Job,
    /// This budget allows no eviction however ready its Pods are.
    BudgetForbids(&'a str),
    Unmanaged,
}

impl<'a> Obstacle<'a> {
    /// The gravest one, if there is any.
    pub fn of(pods: &'a Pods, pod: &'a Pod) -> Option<Self> {
        if pod.is_terminating() {
            return None;
        }
        let by_role = match pod.shape.role {
            Role::Unmanaged => Some(Self::Unmanaged),
            Role::Job => Some(Self::Job),
            _ => pod.shape.asks_to_stay.then_some(Self::AsksToStay),
        };
        let by_budget =
            pods.budgets_of(pod).filter(|budget| budget.holds_back(pod)).map(|budget| match budget.slack > 0 {
                true => Self::BudgetSpent(budget.name()),
                false => Self::BudgetForbids(budget.name()),
            });
        by_budget.chain(by_role).max()
    }

    /// Whether no wait will make it pass. Someone has to change the budget, or remove the Pod.
    pub fn is_lasting(&self) -> bool {
        matches!(self, Self::BudgetForbids(_) | Self::Unmanaged)
    }
}

impl fmt::Display for Obstacle<'_> {
    /// The words that come before the names of the Pods.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BudgetSpent(budget) => write!(f, "PodDisruptionBudget {budget} holds back"),
            Self::AsksToStay => f.write_str("safe-to-evict is \"false\" on"),
            Self::Job => f.write_str("a Job is running in"),
            Self::BudgetForbids(budget) => write!(f, "PodDisruptionBudget {budget} allows no eviction of"),
            Self::Unmanaged => f.write_str("no controller would replace"),
        }
    }
}

/// The gravest obstacle among these Pods, with the Pods that meet it, in words.
pub fn gravest<'a>(pods: &'a Pods, on_node: impl Iterator<Item = &'a Pod> + Clone) -> Option<(Obstacle<'a>, String)> {
    const NAMES_SHOWN: usize = 3;
    let obstacle = on_node.clone().filter_map(|pod| Obstacle::of(pods, pod)).max()?;
    let held = on_node.filter(|pod| Obstacle::of(pods, pod).as_ref() == Some(&obstacle));
    let words = format!("{obstacle} {}", list_some(held.map(Pod::name), NAMES_SHOWN));
    Some((obstacle, words))
}
