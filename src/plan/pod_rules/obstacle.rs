//! What can stand in the way of moving a Pod, and what a drain does about it.

use std::fmt;

use crate::model::pods::{Pod, Pods, Replicas};
use crate::model::values::Time;

/// What an obstacle means for a drain. Machines are drained in this order, after those that have no obstacle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// The Pod is evicted when its budget allows.
    Paced,
    /// The Pod is evicted like any other.
    Reluctant,
    /// The Pod gets `--drain-timeout` to finish, and is then evicted.
    Finishing,
    /// The Pod has been told to go, and has not. The others leave.
    Stuck,
    /// The others leave, since an operator may be waiting for just that before it lets this Pod go.
    UpToItsOperator,
    /// The others stay until this Pod has gone. Its eviction is asked for, as that is how an operator hears of a drain.
    Protected,
    /// Nothing on the machine moves.
    Pinned,
}

/// The texts are `NAMESPACE/NAME`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle<'a> {
    /// This budget allows no eviction until more of its Pods are ready.
    BudgetSpent(&'a str),
    /// One that nothing treats apart from others of its effect, with the words that come before the Pods' names.
    Plain(Effect, &'static str),
    Task,
    Overstays,
    /// This budget allows no eviction however ready its Pods are.
    BudgetForbids {
        budget: &'a str,
        has_operator: bool,
    },
    TwoBudgets(&'a str, &'a str),
    NoController {
        has_operator: bool,
    },
    /// The data of this claim is on the Node.
    LocalData(&'a str),
}

impl<'a> Obstacle<'a> {
    pub fn effect(self) -> Effect {
        match self {
            Self::BudgetSpent(_) => Effect::Paced,
            Self::Plain(effect, _) => effect,
            Self::Task => Effect::Finishing,
            Self::Overstays => Effect::Stuck,
            Self::BudgetForbids { has_operator: true, .. } | Self::NoController { has_operator: true } => {
                Effect::UpToItsOperator
            }
            Self::BudgetForbids { .. } => Effect::Protected,
            Self::TwoBudgets(..) | Self::NoController { .. } | Self::LocalData(_) => Effect::Pinned,
        }
    }

    /// Whether no wait will make it pass. A person or an operator has to change something.
    pub fn is_lasting(self) -> bool {
        self.effect() >= Effect::UpToItsOperator
    }

    /// Whether an eviction would lose something, or could never be granted, so that none is asked for.
    pub fn rules_eviction_out(self) -> bool {
        matches!(self, Self::NoController { .. }) || self.effect() == Effect::Pinned
    }

    /// The budgets that would refuse the Pod's eviction for longer than another Pod takes to start.
    pub fn blocking_budgets(self, pods: &Pods, pod: &Pod, now: Time) -> Vec<&'a str> {
        let is_about_to_allow = |budget: &str| {
            let mut down = pod.replica_of().and_then(|id| pods.workload(id)).into_iter().flat_map(Replicas::starting);
            pods.budgets.get(budget).is_some_and(|budget| budget.is_about_to_allow(now)) && !down.any(Pod::has_faltered)
        };
        match self {
            Self::BudgetSpent(budget) if !is_about_to_allow(budget) => vec![budget],
            Self::BudgetForbids { budget, .. } => vec![budget],
            Self::TwoBudgets(one, another) => vec![one, another],
            _ => Vec::new(),
        }
    }
}

impl fmt::Display for Obstacle<'_> {
    /// The words that come before the names of the Pods.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BudgetSpent(budget) => write!(f, "PodDisruptionBudget {budget} holds back"),
            Self::Plain(_, words) => f.write_str(words),
            Self::Task => f.write_str("a Job is running in"),
            Self::Overstays => f.write_str("the grace period has run out for"),
            Self::BudgetForbids { budget, .. } => write!(f, "PodDisruptionBudget {budget} allows no eviction of"),
            Self::TwoBudgets(one, another) => {
                write!(f, "the PodDisruptionBudgets {one} and {another} overlap, which prevents the eviction of")
            }
            Self::NoController { .. } => f.write_str("no controller would replace"),
            Self::LocalData(claim) => write!(f, "the claim {claim} is on a volume of this Node, and has the data of"),
        }
    }
}
