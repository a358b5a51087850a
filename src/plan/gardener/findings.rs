//! What preflight says of a Gardener pool: what a reconcile could do to it, and what would prevent that.

use super::surge::{own_bounds, with_loan};
use crate::model::event::Finding;
use crate::model::pool::PoolView;
use crate::model::problem::machines;
use crate::model::stored::record::Record;
use crate::model::values::Bounds;
use crate::plan::goal::Goal;
use crate::plan::run::Rules;

const APPLY_THE_POLICY: &str = "the fence policy prevents that: `mcmctl manifest fence-policy | kubectl apply -f -`";

/// Whether a reconcile could take the rollout past a gate or a closed window. A `replace` shows the controller nothing to roll, and a guard
/// asks for the policy whatever its pools are.
pub fn needs_fence_policy(goal: &Goal, view: &PoolView, record: &Record) -> bool {
    let stops_for_windows = record.options.can_be_closed() && record.options.stops_when_closed();
    let has_gate_ahead = record.at_canary() || record.options.check || stops_for_windows;
    let is_exempt = record.options.allow_unfenced || goal.intent.is_guard() || !record.replaces_machines();
    goal.intent.rolls() && view.is_gardeners() && has_gate_ahead && !is_exempt
}

pub fn of(goal: &Goal, view: &PoolView, record: &Record) -> Vec<Finding> {
    let (Some(own), Ok(rules)) = (own_bounds(view), Rules::new(view, Some(record))) else { return Vec::new() };
    let is_exposed = record.replacing.is_none() && !goal.has_fence_policy;
    let mut findings = Vec::from_iter(is_exposed.then(|| about_reconciles(goal, record, &rules, own)));
    if rules.bounds.surge() == 0 && rules.bounds.desired > 0 {
        let hint = match with_loan(goal, view) {
            Some(surge) => format!("to use the worker pool's surge, pass --max-surge={surge} --max-unavailable=0"),
            None => "raise maxSurge in the Shoot".to_owned(),
        };
        let message = "the zone has no surge, so it deletes each machine before it builds the replacement";
        findings.push(Finding::warning("deletes-first", message.to_owned(), hint));
    }
    findings
}

fn about_reconciles(goal: &Goal, record: &Record, rules: &Rules, own: Bounds) -> Finding {
    if !record.holds_paused {
        let message = "Gardener manages the pool; after a reconcile MCM rolls on within the zone's own bounds, until \
            mcmctl has taken hold again";
        return Finding::warning("managed", message.to_owned(), APPLY_THE_POLICY);
    }

    let mut harms = Vec::new();
    if goal.intent.is_guard() && own.floor < own.desired {
        let lost = machines((own.desired - own.floor) as usize);
        harms.push(format!("delete {lost} as an update arrives"));
    }
    if let on_loan @ 1.. = rules.bounds.ceiling.saturating_sub(own.ceiling) {
        harms.push(format!("delete {} before the replacement is ready", machines(on_loan as usize)));
    }
    if own.desired > 0 && own.surge() >= own.desired {
        harms.push("delete every old machine once the new ones are Running, before any gate".to_owned());
    } else if rules.canary.is_some_and(|canary| canary < own.surge()) {
        harms.push(format!("grow the canary to {}", machines(own.surge() as usize)));
    } else if own.surge() > 0 {
        harms.push("delete the last old machines once the last new ones are Running, before their gates".to_owned());
    }
    let message = format!(
        "Gardener manages the pool; at a reconcile MCM could {}; up to Gardener v1.137 it also rolls on with no gate",
        if harms.is_empty() { "resize its sets".to_owned() } else { harms.join(", or ") }
    );
    Finding::warning("managed", message, APPLY_THE_POLICY)
}
