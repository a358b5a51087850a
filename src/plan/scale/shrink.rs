//! Which machines a `scale` that shrinks gives up, and whether MCM could drain them without force.

use super::is_resized_by_scale;
use crate::model::forecast::Forecast;
use crate::model::objects::Machine;
use crate::model::pool::{PoolView, SetView, State};
use crate::model::problem::{Problem, list_some};
use crate::model::request::Request;
use crate::plan::capacity::priority::requests_to_go_before;
use crate::plan::forecast::{self, Question};
use crate::plan::run::sight::WITHOUT_DRAINS;

pub use crate::plan::capacity::size::NEW_ORDER_WAIT;

const NAMES_SHOWN: usize = 3;

pub struct Shrink {
    /// The patches that have MCM take the chosen machines.
    pub steering: Vec<Request>,
    pub forecast: Forecast,
    pub refusal: Option<Problem>,
}

/// The question's record is not looked at. With several sets in use, each is judged as if it had to bear the whole cut.
pub fn assess(question: &Question, replicas: u32) -> Shrink {
    let view = question.view;
    // In a rollout that is moving, its own driver orders the machines. If that is one of ours, it drains the old ones.
    let may_steer = view.state() != State::Held && view.sets_in_use() <= 1 || is_resized_by_scale(view);
    let drains_old_sets = !may_steer && view.record.is_some_and(|record| record.options.drains());
    let excess = view.replicas().max(view.desired()).saturating_sub(replicas);

    let (mut may_go, mut steering) = (Vec::new(), Vec::new());
    for set in view.sets.iter().filter(|set| !drains_old_sets || view.is_target(**set)) {
        let mut machines: Vec<&Machine> = set.survivors().collect();
        if may_steer {
            machines.sort_by_cached_key(|machine| difficulty(question, machine));
        }
        let cut = if drains_old_sets { set.set.replicas.saturating_sub(replicas) } else { excess };
        let without_machine = set.set.replicas.saturating_sub(set.living());
        let (going, staying) = machines.split_at((cut.saturating_sub(without_machine) as usize).min(machines.len()));
        steering.extend(steer(*set, going, staying));
        may_go.extend_from_slice(going);
    }

    let surely_going = &may_go[..may_go.len().min(view.desired().saturating_sub(replicas) as usize)];
    let (forecast, budgets_without_room) =
        forecast::of_shrink(question, if replicas == 0 { &may_go } else { surely_going });
    let mut reasons: Vec<String> = may_go.iter().filter_map(|machine| why_undrainable(question, machine)).collect();
    reasons.extend(
        budgets_without_room
            .iter()
            .map(|budget| format!("PodDisruptionBudget {budget} needs Pods that would find no Node")),
    );
    Shrink { steering, forecast, refusal: refusal(view, replicas, &reasons) }
}

/// Whoever has given a machine a priority is heeded, unless that machine could not be drained.
fn difficulty(question: &Question, machine: &Machine) -> impl Ord + use<> {
    let occupants = question.occupants(machine);
    let (is_blocked, effect, pods) = (occupants.is_undrainable(), occupants.effect(), occupants.to_move().count());
    (machine.preserved_until, is_blocked, machine.priority(), machine.is_healthy(), effect, pods)
}

fn steer(set: SetView, going: &[&Machine], staying: &[&Machine]) -> Vec<Request> {
    let is_going = |machine: &Machine| going.iter().any(|other| std::ptr::eq(*other, machine));
    let are_first_anyway =
        set.survivors().zip(going).all(|(next, chosen)| std::ptr::eq(next, *chosen) || is_going(next));
    let Some(lowest_kept) = staying.iter().map(|machine| machine.priority()).min().filter(|_| !are_first_anyway) else {
        return Vec::new();
    };
    requests_to_go_before(lowest_kept, going.iter().copied().filter(|machine| machine.priority() >= lowest_kept))
}

fn why_undrainable(question: &Question, machine: &Machine) -> Option<String> {
    let occupants = Some(question.occupants(machine)).filter(|occupants| occupants.is_undrainable())?;
    Some(format!("on {}, {}", machine.name(), occupants.obstacle_in_words()?))
}

fn refusal(view: &PoolView, replicas: u32, reasons: &[String]) -> Option<Problem> {
    reasons.first()?;
    let reasons = list_some(reasons.iter(), NAMES_SHOWN);
    let problem = Problem::new(format!("{} cannot shrink to {replicas} without a forced drain: {reasons}", view.id));
    Some(problem.hint("move those Pods, make room for them, or relax their budget").hint(WITHOUT_DRAINS))
}
