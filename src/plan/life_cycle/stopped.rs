//! What an operator has to know about a paused rollout: what the controller will do to it, and what it has done.

use crate::model::pool::view::{PoolView, State};
use crate::model::problem::machines;

pub fn notes(view: &PoolView) -> Vec<String> {
    let is_paused_deployment = view.deployment.is_some() && view.state() == State::Paused;
    let Some(record) = view.record.filter(|record| is_paused_deployment && !record.is_abort()) else {
        return Vec::new();
    };
    if !record.replaces_machines() || !record.target.template.same_machines(view.template()) {
        return Vec::new();
    }
    let (id, source, target) = (view.id, record.source.template.class(), record.target.template.class());
    if view.is_parked_on_source() {
        return vec![format!("the pool has its old template back for now, and grows on class {source}")];
    }
    let mut notes = Vec::new();
    let replicas = view.target.map_or(0, |target| target.set.replicas);
    if let Some(before) = record.paused_with.filter(|before| replicas > *before) {
        let now = machines(replicas as usize);
        notes.push(format!("the paused controller has grown the target from {before} to {now}, with no gate"));
    }
    let prevent = format!("to prevent that: `mcmctl pause {id} --park=held`");
    notes.push(match replicas {
        0 => format!("if the paused pool is scaled to 0 and up again, it wakes on class {target}; {prevent}"),
        _ => format!(
            "if the autoscaler grows the paused pool, it gets machines of class {target} with no gate; {prevent}"
        ),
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
        State::Held => view.record.is_some_and(|record| record.stop.is_some() || record.resizing.is_some()),
    }
}
