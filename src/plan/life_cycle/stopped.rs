//! What an operator has to know about a paused rollout: what the controller will do to it, and what it has done.

use crate::model::objects::Machine;
use crate::model::pool::{PoolView, SetView, State};
use crate::model::problem::machines;
use crate::model::stored::record::{CordonsLeft, Record};
use crate::model::values::Time;
use crate::plan::advice;
use crate::plan::run::reversal::is_gardeners_update;

pub const PODS_MAY_BE_OUT: &str = "Pods may be outside their ReplicaSets";

pub fn notes(view: &PoolView) -> Vec<String> {
    [effect_on_shoot(view), about_growth(view), about_detached_machines(view), about_sets_aside(view)].concat()
}

/// Tells of the cordons that a stop could not lift, and of the Pods that it could not put back.
pub fn about_leftovers(view: &PoolView) -> Option<String> {
    let record = view.record.filter(|record| record.has_stopped() || record.is_reopened())?;
    let cordons = match view.withdrawn().count() {
        _ if record.cordons_left() != Some(CordonsLeft::OutOfReach) => None,
        0 => None,
        1 => Some("1 Node is still cordoned".to_owned()),
        count => Some(format!("{count} Nodes are still cordoned")),
    };
    let pods = record.pods_out.then(|| PODS_MAY_BE_OUT.to_owned());
    cordons.into_iter().chain(pods).reduce(|cordons, pods| format!("{cordons}, and {pods}"))
}

pub fn how_to_tidy_up(view: &PoolView) -> String {
    let what = if view.record.is_some_and(|record| record.pods_out) {
        "put that back"
    } else {
        "lift the cordons that are left"
    };
    format!("to {what}, with access to the Nodes' cluster: `mcmctl pause {} --stale`", view.id)
}

fn about_detached_machines(view: &PoolView) -> Vec<String> {
    let detached = view.detached().filter(|_| view.split.is_some() && is_stopped(view));
    let note = |(_, machine): (_, &Machine)| {
        format!("{} is outside its set, so it stays even if the pool is hibernated or scaled to 0", machine.name())
    };
    detached.map(note).take(3).collect()
}

fn about_sets_aside(view: &PoolView) -> Vec<String> {
    let note = |set: SetView| {
        format!(
            "{} is put aside with {}, which the pool keeps on top of its replicas",
            set.set.name(),
            machines(set.set.replicas as usize)
        )
    };
    view.sets_aside().map(note).collect()
}

/// Gardener waits in vain for a pool that has stopped.
pub fn effect_on_shoot(view: &PoolView) -> Vec<String> {
    if !view.is_gardeners() || !(view.state() == State::Paused || is_stopped(view)) {
        return Vec::new();
    }
    let mut effects = vec!["the Shoot's reconcile will fail until the pool is released".to_owned()];
    if view.state() == State::Paused && view.is_mid_rollout() && view.split.is_none() {
        effects.push(
            "up to Gardener v1.137 a reconcile lifts the pause, unless the fence policy and --park=held keep the pool"
                .to_owned(),
        );
    }
    effects
}

/// How to return to the old machines, unless the rollout is doing that.
pub fn way_back(view: &PoolView) -> Option<String> {
    let id = view.id;
    let abort = format!("`mcmctl rolling-update {id} --rollback`");
    match view.record.filter(|_| !view.is_overtaken()) {
        Some(record) if record.is_abort() => None,
        Some(record) if is_gardeners_update(view, record) => {
            let has_new_machines = view.target.is_some_and(|target| target.set.replicas > 0);
            let until_then = if has_new_machines {
                format!("; until then, {abort} rebuilds the old machines")
            } else {
                String::new()
            };
            Some(format!("to go back: revert the Shoot, and then run `mcmctl release {id}`{until_then}"))
        }
        _ => Some(format!("to go back: {abort}")),
    }
}

/// What a rollout has shown says nothing of a template that has come since.
pub fn about_new_template(view: &PoolView) -> Option<String> {
    let record = view.record.filter(|_| view.is_overtaken() && view.state() != State::Released)?;
    Some(format!(
        "its template has changed since the rollout to {} began; class {} has passed no gate, and they begin again",
        record.describe_target(),
        view.template().class()
    ))
}

pub fn about_unjudged_class(record: &Record) -> String {
    format!("this is no verdict on {}, which stays unjudged", record.describe_target())
}

/// What there is to say of a pool that a guard keeps holding after a failure.
pub fn while_guard_stands_by(view: &PoolView, now: Time) -> Vec<String> {
    let resume = advice::how_to_go_on(view, true, now);
    if view.record.is_some_and(|record| record.hindrance().is_some()) {
        return vec![
            "the guard keeps holding the pool, and tries again after 10 minutes, once no old machine is blocked"
                .to_owned(),
            format!("to try again now: {resume}"),
        ];
    }
    let way_out = match view.is_gardeners() {
        // A Kubernetes upgrade or a rotation of credentials cannot be reverted.
        true => {
            "revert or mend the Shoot; its reconcile fails until then, and after 12 hours needs gardener.cloud/operation=retry"
        }
        false => "give the deployment another template, or its old one",
    };
    vec![
        "the guard keeps holding the pool, and follows its replicas on the old class".to_owned(),
        format!("to end that: {way_out}"),
        format!("to try the update again: {resume}"),
    ]
}

fn about_growth(view: &PoolView) -> Vec<String> {
    let is_paused_deployment = view.deployment.is_some() && view.state() == State::Paused;
    let Some(record) = view.record.filter(|record| is_paused_deployment && !record.is_abort()) else {
        return Vec::new();
    };
    if !record.replaces_machines() || !record.target.template.same_machines(view.template()) {
        return Vec::new();
    }
    let (id, source, target) = (view.id, record.source.template.class(), record.describe_target());
    if view.is_parked_on_source() {
        return vec![format!("the pool has its old template back for now, and grows on class {source}")];
    }
    if !record.stopped_short_of_proof() {
        return vec![format!("the paused pool grows on {target}, which has passed")];
    }

    let mut notes = Vec::new();
    let replicas = view.target.map_or(0, |target| target.set.replicas);
    if let Some(before) = record.stop.as_ref().and_then(|stop| stop.paused_with).filter(|before| replicas > *before) {
        let now = machines(replicas as usize);
        notes.push(format!("the paused controller has grown the target from {before} to {now}, with no gate"));
    }
    let prevent = format!("to prevent that: `mcmctl pause {id} --park=held`");
    notes.push(match replicas {
        0 => format!("if the paused pool is scaled to 0 and up again, it wakes on {target}; {prevent}"),
        _ if view.sets_in_use() > 1 => format!(
            "if the paused pool grows, it gets machines of {target} with no gate; `mcmctl pause {id}` prevents that"
        ),
        _ => format!("the paused pool has only machines of {target}, and grows on that"),
    });
    notes
}

/// Whether a rollout is unfinished and has been stopped, so that a new size is for `scale` itself to carry out.
pub fn is_stopped(view: &PoolView) -> bool {
    match view.state() {
        State::Released => false,
        State::Paused => {
            view.is_mid_rollout()
                || view.record.is_some_and(|record| record.target.template.same_machines(view.template()))
        }
        State::Held => view.record.is_some_and(|record| record.has_stopped() || record.is_reopened()),
    }
}
