//! Says what a pool is waiting for. The live line, `status` and the final error all use this.

mod cause;
mod drains;
mod examine;
mod silence;
mod symptom;

use std::collections::BTreeMap;

use self::examine::Examiner;
use self::symptom::Symptom;
use super::gates::node_template;
use super::guard::work;
use super::run::rules::Rules;
use super::run::surroundings::Surroundings;
use crate::model::objects::Machine;
use crate::model::pool::{PoolView, SetView, State};
use crate::model::values::Time;

pub use self::cause::{Cause, Reason};
pub use self::silence::{LONGEST_SILENCE, PATIENCE, excused_until};

/// The causes, the gravest first. `overdue` says that the controller has had time to act.
pub fn diagnose(view: &PoolView, rules: &Rules, around: Surroundings, overdue: bool, now: Time) -> Vec<Cause> {
    let examiner = Examiner::new(view, around, overdue, now);
    let mut groups: BTreeMap<Symptom, Vec<&Machine>> = BTreeMap::new();
    for machine in view.sets.iter().flat_map(|set| set.members.unhealthy().chain(set.members.leaving())) {
        groups.entry(examiner.symptom(machine)).or_default().push(machine);
    }
    for (machine, lag) in node_template::lagging(view, around, now) {
        groups.entry(Symptom::NodeTemplate(lag)).or_default().push(machine);
    }
    let mut causes: Vec<Cause> = groups.iter().map(|(symptom, group)| symptom.cause(group, now)).collect();
    causes.extend(view.sets.iter().filter_map(|set| about_set(view, *set, overdue)));
    causes.extend(drains::causes(view, around, overdue, now));
    if is_deployment_neglected(view)
        && causes.iter().all(|cause| !matches!(cause.reason, Reason::ControllerDown | Reason::Controller))
    {
        causes.push(controller(view.head.name(), overdue));
    }
    let counts = view.counts();
    let moving = counts.booting + counts.draining + counts.evicting + counts.kept > 0
        || causes.iter().any(|cause| cause.machines.is_empty());
    if counts.old > 0 && counts.available <= rules.bounds.floor && (!moving || overdue && counts.booting > 0) {
        let message = format!(
            "the floor allows no step: {} available, and at least {} must be",
            counts.available, rules.bounds.floor
        );
        causes.push(Cause { reason: Reason::Floor, machines: Vec::new(), message });
    }
    causes.sort_by_key(|cause| cause.reason);
    causes
}

fn about_set(view: &PoolView, set: SetView, overdue: bool) -> Option<Cause> {
    let name = set.set.name();
    let lacking = set.living() < set.set.replicas;
    if set.set.is_frozen() && (lacking || view.is_target(set) && set.living() < view.desired()) {
        let message = format!("the set {name} is frozen (label freeze=True), so MCM creates no machine for it");
        return Some(Cause { reason: Reason::Frozen, machines: Vec::new(), message });
    }
    let pending = !set.set.is_observed() || lacking || set.doomed() > 0 || set.set.meta.deleted.is_some();
    // A set that the controller has seen and could not fill is no sign that it is down.
    let silent = is_neglected(set);
    (pending && !set.set.is_inert()).then(|| controller(name, overdue && silent))
}

/// Whether the set waits for something that a running controller does at once.
pub fn is_neglected(SetView { set, members }: SetView) -> bool {
    !set.is_inert() && (!set.is_observed() || set.meta.deleted.is_some() && members.is_empty())
}

/// The same for the deployment. A controller that the fence policy denies a write gives up before it writes the status.
pub fn is_deployment_neglected(view: &PoolView) -> bool {
    let may_be_denied = view.state() == State::Held || work::awaits_guard(view);
    view.deployment.is_some_and(|live| !live.is_observed()) && !may_be_denied
}

fn controller(name: &str, overdue: bool) -> Cause {
    let (reason, message) = match overdue {
        true => (
            Reason::ControllerDown,
            format!("the controller has not acted on {name}: machine-controller-manager seems not to be running"),
        ),
        false => (Reason::Controller, format!("the controller has yet to bring {name} to its size")),
    };
    Cause { reason, machines: Vec::new(), message }
}
