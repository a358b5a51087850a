//! Turns a rollout around.

use crate::model::pool::view::{PoolView, SetView};
use crate::model::stored::record::{Cleanup, Purpose, Record};

/// The rollout with its source and target swapped, and no gates.
pub fn reversed(view: &PoolView, record: &Record) -> Record {
    let mut reversal = record.clone();
    reversal.options = reversal.options.without_gates();
    reversal.options.update_period = None;
    reversal.options.deadline = None;
    reversal.failure = None;
    reversal.checked.clear();
    // Going back holds the workloads to what they have now, and keeps none of the machines that it gives up.
    reversal.ready_before.clear();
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
    reversal.purpose = Purpose::Abort;
    reversal
}
