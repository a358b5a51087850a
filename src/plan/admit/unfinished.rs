//! Reads an unfinished rollout off a pool, whether a record or only the controller's sets show it.

use serde_json::{Value, json};

use crate::model::objects::keys;
use crate::model::objects::workload::StrategySpec;
use crate::model::pool::view::{PoolView, SetView, State};
use crate::model::problem::Problem;
use crate::model::stored::record::{Cleanup, Purpose, Record, Side};

pub struct Unfinished {
    pub record: Record,
    /// The controller began it, or someone has given it to the controller.
    pub by_controller: bool,
}

impl Unfinished {
    pub fn of(view: &PoolView) -> Option<Self> {
        let Some(deployment) = view.deployment else {
            return view.record.map(|record| Self { record: record.clone(), by_controller: false });
        };
        let ours = view.record.filter(|record| record.target.template.same_machines(view.template()));
        if let Some(record) = ours.filter(|_| view.state() != State::Released) {
            let mut record = record.clone();
            // Someone may have edited the settings that replace no machine.
            let live_side = if view.is_parked_on_source() { &mut record.source } else { &mut record.target };
            live_side.template = deployment.template.clone();
            return Some(Self { record, by_controller: false });
        }
        if !view.is_mid_rollout() {
            return None;
        }
        let target = Side::new(deployment.template.clone(), deployment.change_cause());
        let record = match (ours, view.record) {
            (Some(ours), _) => Record::new(ours.purpose, ours.source.clone(), target),
            (None, Some(left)) if was_reverted(view, left) => Record::new(Purpose::Abort, left.target.clone(), target),
            (None, _) => Record::new(Purpose::Update, source_of_controllers_rollout(view)?, target),
        };
        Some(Self { record, by_controller: true })
    }
}

/// Whether someone has put the source's template back by hand, while the rollout that left this record was unfinished.
fn was_reverted(view: &PoolView, left: &Record) -> bool {
    !left.is_abort() && left.source.template.same_machines(view.template())
}

/// The controller keeps no note of where it came from. That is the proven side of a rollout of ours which it has
/// overtaken, as long as that has machines, or else the old set that the most healthy machines are in.
fn source_of_controllers_rollout(view: &PoolView) -> Option<Side> {
    let proven = view.record.map(|left| &left.proven_side().template);
    let rank = |old: &SetView| {
        let is_proven = old.healthy() > 0 && proven.is_some_and(|proven| old.set.template.same_machines(proven));
        (is_proven, old.healthy(), old.is_live(), old.set.revision())
    };
    let set = view.old_sets().max_by_key(rank)?.set;
    Some(Side::new(set.template.with_label(keys::HASH, None), set.change_cause()))
}

/// The rollout with its source and target swapped, and no gates.
pub fn reversed(view: &PoolView, record: &Record) -> Record {
    let mut reversal = record.clone();
    reversal.options = reversal.options.without_gates();
    reversal.options.update_period = None;
    reversal.options.deadline = None;
    reversal.failure = None;
    reversal.checked.clear();
    if let Some(bare) = &mut reversal.bare {
        // In mid-rename the source's name belongs to the new machines, so the rename has to end first.
        if view.destination.is_some() {
            bare.abort_asked = true;
            return reversal;
        }
        bare.target.uid = view.target.map(|target: SetView| target.set.meta.uid.clone());
        std::mem::swap(&mut bare.source, &mut bare.target);
        bare.cleaning = false;
        reversal.options.cleanup = Some(Cleanup::Delete);
    }
    std::mem::swap(&mut reversal.source, &mut reversal.target);
    reversal.purpose = Purpose::Abort;
    reversal
}

/// The strategy that the deployment is to have when it is released.
pub fn own_strategy(view: &PoolView) -> Result<Value, Problem> {
    let live = &view.head.spec()["strategy"];
    let mut own = live.clone();
    match view.record {
        Some(record) if view.state() == State::Held || *live == record.paused_strategy => {
            own.clone_from(&record.strategy)
        }
        // Someone has edited the strategy since the pause, but the surge is still the one that the pause set.
        Some(record) if surge(live).is_some() && surge(live) == surge(&record.paused_strategy) => {
            own["rollingUpdate"]["maxSurge"] = surge(&record.strategy).cloned().unwrap_or(0.into());
        }
        _ => {}
    }
    let id = view.id;
    match StrategySpec(&own).kind() {
        "RollingUpdate" | "Recreate" => Ok(own),
        "InPlaceUpdate" => Err(Problem::new(format!("{id} has the InPlaceUpdate strategy, which replaces no machine"))),
        other => {
            Err(Problem::new(format!("{id} has the strategy type {other:?}, and no record of what it had before"))
                .hint(manual_way_out(view)))
        }
    }
}

fn surge(strategy: &Value) -> Option<&Value> {
    strategy.pointer("/rollingUpdate/maxSurge")
}

/// Refuses a record that is damaged or from a later release.
pub fn check_stored_data(view: &PoolView) -> Result<(), Problem> {
    let cause = match &view.head.record {
        Some(Err(cause)) => cause.to_string(),
        Some(Ok(_)) if view.record.is_none() && view.deployment.is_some() => "is a bare set's".to_owned(),
        _ => return check_partners(view),
    };
    Err(Problem::new(format!("the rollout record of {} {cause}", view.id)).hint(manual_way_out(view)))
}

/// The unreadable copy of a bare pool's record may be the one that counts.
fn check_partners(view: &PoolView) -> Result<(), Problem> {
    let Some(bare) = view.bare() else { return Ok(()) };
    for name in [&bare.source.name, &bare.target.name] {
        if let Some(Err(cause)) = view.snapshot.sets.get(name).and_then(|set| set.record.as_ref()) {
            return Err(Problem::new(format!("the rollout record on mcs/{name} {cause}")).hint(manual_way_out(view)));
        }
    }
    Ok(())
}

fn manual_way_out(view: &PoolView) -> String {
    let (namespace, name, record) = (view.namespace(), &view.id.name, keys::RECORD);
    if view.deployment.is_none() {
        return format!(
            "by hand: scale the rollout's sets as you want them, then for each run \
             `kubectl -n {namespace} annotate machineset NAME {record}-`"
        );
    }
    let spec = json!({"paused": false, "strategy": {"type": "RollingUpdate"}});
    let patch = json!({"metadata": {"annotations": {record: null}}, "spec": spec});
    format!(
        "by hand, with the pool's own type and bounds (the controller then finishes the rollout): \
         `kubectl -n {namespace} patch machinedeployment {name} --type merge -p '{patch}'`"
    )
}
