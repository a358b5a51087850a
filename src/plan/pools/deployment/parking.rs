//! How a stopped deployment has to look for a paused controller to do it no harm.
//!
//! A paused controller gives all growth to the set that has the deployment's template. Once that set is full, it takes
//! every other to 0.

use super::aside;
use crate::model::pool::SetView;
use crate::model::stored::record::Record;
use crate::plan::run::Rollout;
use crate::plan::{gates, strategy};

#[derive(Clone, Copy, Default)]
pub struct Parking<'a> {
    /// The source's template goes back on the deployment.
    pub is_on_source: bool,
    /// If there is one, every other set in use is put aside.
    pub only_set: Option<SetView<'a>>,
}

/// The error says why the pool has to stay held. `record` says why the run has stopped.
pub fn choose<'a>(rollout: &Rollout<'a>, record: &Record) -> Result<Parking<'a>, &'static str> {
    let (view, strategy) = (rollout.view, strategy::of(&rollout.rules));
    if !strategy.runs_both_classes() {
        return strategy.harm_of_pausing(rollout).map_or(Ok(Parking::default()), Err);
    }

    let target_is_in_use = view.target.is_some_and(|target| target.set.replicas > 0);
    let must_not_grow = target_is_in_use && record.stopped_short_of_proof();
    let source = source_to_grow_on(rollout, target_is_in_use).filter(|_| must_not_grow || !target_is_in_use);
    // With no old machine left and no gate open, the target is all that the pool has, and holding it would help nobody.
    let has_a_choice = rollout.old_replicas() > 0 || record.at_canary() || gates::is_open(view, record);
    if must_not_grow && source.is_none() && has_a_choice {
        return Err("the controller would give any growth to machines that have not passed");
    }

    let harm = match source {
        Some(source) if source.set.replicas >= rollout.desired() && view.replicas() > source.set.replicas => {
            Some("the controller would remove the new machines undrained")
        }
        Some(_) => None,
        None => strategy.harm_of_pausing(rollout),
    };
    let only_set = match (harm, source.or(view.target)) {
        (None, _) => None,
        (Some(_), Some(staying)) if aside::is_possible(view, staying) => Some(staying),
        (Some(harm), _) => return Err(harm),
    };
    Ok(Parking { is_on_source: source.is_some(), only_set })
}

/// Gardener, Argo CD and Flux would put their template back at once. With only the target in use, the controller would
/// grow that whatever the template says.
fn source_to_grow_on<'a>(rollout: &Rollout<'a>, target_is_in_use: bool) -> Option<SetView<'a>> {
    let Rollout { view, record, .. } = *rollout;
    let is_ours_to_write = record.replaces_machines() && !record.is_abort() && view.manager().is_none();
    view.set_with(&record.source.template)
        .filter(|source| is_ours_to_write && (source.set.replicas > 0 || !target_is_in_use))
}
