//! Turns a rollout around.

use crate::model::pool::{PoolView, SetView};
use crate::model::stored::record::{Cleanup, Options, Purpose, Record};
use crate::plan::goal::Goal;

/// Whether only a change to the Shoot can take the rollout's template back. Gardener would undo any other.
pub fn is_gardeners_update(view: &PoolView, record: &Record) -> bool {
    view.is_gardeners() && record.purpose.is_by_controller()
}

/// The rollout with its source and target swapped, and no gates.
pub fn reversed(goal: &Goal, view: &PoolView, record: &Record) -> Record {
    let mut reversal = record.clone();

    reversal.options = reversal.options.without_gates().without_windows();
    reversal.options.update_period = None;
    reversal.options.deadline = None;
    reversal.stop = None;
    reversal.trouble = None;
    reversal.checked.clear();
    reversal.passed.clear();
    reversal.kept.clear();
    reversal.approved = None;
    reversal.daemon_sets.clear();
    // Going back holds the workloads to what they have now, and keeps none of the machines that it gives up.
    reversal.displaced.clear();
    reversal.options.keep_drained = None;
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
    let keeps_template = is_gardeners_update(view, record) && !goal.allow_managed;
    let update_options = keeps_template.then(|| Box::new(record.options.clone()));
    reversal.purpose = Purpose::Abort { failure: None, update_options };
    reversal
}

/// The update of Gardener's that this abort has undone, as it stands afterwards: still wanted, with no gate passed.
pub fn given_up(abort: &Record) -> Record {
    let mut update = Record { purpose: Purpose::Update { by_controller: true }, canary_passed: false, ..abort.clone() };
    std::mem::swap(&mut update.source, &mut update.target);
    if let Purpose::Abort { update_options: Some(options), .. } = &abort.purpose {
        update.options = Options::clone(options);
    }
    update.displaced.clear();
    update
}
