//! The list of rules. Each looks at one Pod, and names what stands in its way.

use super::obstacle::{Effect, Obstacle};
use crate::model::pods::{Pod, PodPhase, Pods, Role};
use crate::model::values::Time;

type Rule = for<'a> fn(&'a Pods, &'a Pod, Time) -> Option<Obstacle<'a>>;

/// The rules for a Pod that has to leave its Node, and has not been told to yet.
const RULES: &[Rule] = &[local_data, no_controller, budgets, task, asks_to_stay];

pub fn obstacles<'a>(pods: &'a Pods, pod: &'a Pod, now: Time) -> impl Iterator<Item = Obstacle<'a>> {
    let rules: &[Rule] = if pod.is_terminating() { &[overstays] } else { RULES };
    rules.iter().filter_map(move |rule| rule(pods, pod, now))
}

pub fn gravest_obstacle<'a>(pods: &'a Pods, pod: &'a Pod, now: Time) -> Option<Obstacle<'a>> {
    obstacles(pods, pod, now).max_by_key(|obstacle| obstacle.effect())
}

fn local_data<'a>(pods: &'a Pods, pod: &'a Pod, _: Time) -> Option<Obstacle<'a>> {
    let (namespace, _) = pod.namespace_and_name();
    pod.shape.claims.iter().find_map(|claim| pods.storage.local_claim(namespace, claim)).map(Obstacle::LocalData)
}

/// A storage driver makes such Pods for the others on their Node, and ends them when those have left.
fn no_controller<'a>(_: &'a Pods, pod: &'a Pod, _: Time) -> Option<Obstacle<'a>> {
    (pod.shape.role == Role::Unmanaged).then_some(Obstacle::NoController { has_operator: pod.shape.has_owner })
}

fn budgets<'a>(pods: &'a Pods, pod: &'a Pod, _: Time) -> Option<Obstacle<'a>> {
    let mut budgets = pods.budgets_of(pod);
    let budget = budgets.next()?;
    // The API server refuses to evict a running Pod that has two budgets, whatever they allow.
    if let Some(another) = budgets.next().filter(|_| pod.phase == PodPhase::Running) {
        return Some(Obstacle::TwoBudgets(budget.name(), another.name()));
    }
    let has_known_controller = pod.shape.workload.as_ref().is_some_and(|workload| workload.is_built_in);
    let has_operator = pod.shape.has_owner && !has_known_controller;
    budget.holds_back(pod).then(|| match budget.slack {
        0 => Obstacle::BudgetForbids { budget: budget.name(), has_operator },
        _ => Obstacle::BudgetSpent(budget.name()),
    })
}

fn task<'a>(_: &'a Pods, pod: &'a Pod, _: Time) -> Option<Obstacle<'a>> {
    (pod.shape.role == Role::Job && pod.phase == PodPhase::Running).then_some(Obstacle::Task)
}

fn asks_to_stay<'a>(_: &'a Pods, pod: &'a Pod, _: Time) -> Option<Obstacle<'a>> {
    pod.shape.asks_to_stay.then_some(Obstacle::Plain(Effect::Reluctant, "safe-to-evict is \"false\" on"))
}

fn overstays<'a>(_: &'a Pods, pod: &'a Pod, now: Time) -> Option<Obstacle<'a>> {
    pod.overstays(now).then_some(Obstacle::Overstays)
}
