//! Keeps a borrowed surge from doing harm where there is no fence policy.
//!
//! At a reconcile the controller cuts the sets back to the zone's own ceiling, in proportion and blind to health. So the
//! target grows only as far as the zone could bear that cut, and the cut is steered to the old machines. If it took the
//! one that is booting, a machine that needs longer than Gardener's pause between two reconciles would never get ready.

use super::surge::own_bounds;
use crate::model::edit::Edit;
use crate::model::objects::keys;
use crate::model::pool::SetView;
use crate::model::values::Bounds;
use crate::plan::gates;
use crate::plan::run::{Memory, Rollout};
use crate::plan::step::Step;

/// The zone's own bounds, if a reconcile would cut the rollout back to them.
fn exposed_to(rollout: &Rollout) -> Option<Bounds> {
    let Rollout { goal, view, .. } = *rollout;
    if goal.has_fence_policy || goal.allow_managed || !view.is_gardeners() || view.split.is_some() {
        return None;
    }
    own_bounds(view).filter(|own| own.ceiling < rollout.rules.bounds.ceiling)
}

/// How many replicas may be added, so that a cut would still leave the zone its own floor of proven machines.
///
/// A zone of 2 with 0 and 0 has a floor of 1. With 2 old machines it can bear the loss of 1, so it may grow to 3
/// replicas. With 1 old machine and 1 that is booting it can bear none, and stays at 2.
pub fn room(rollout: &Rollout) -> u32 {
    let Some(own) = exposed_to(rollout) else { return u32::MAX };
    let (view, proof) = (rollout.view, gates::proof(rollout));
    let proven: u32 = view.sets.iter().map(|set| proof.count(*set)).sum();
    // Whichever old set the cut falls on, it takes these first.
    let in_use = view.old_sets().filter(|old| old.set.replicas > 0);
    let ill_or_missing = in_use.map(|old| old.set.replicas.saturating_sub(old.healthy())).min().unwrap_or(0);
    (own.ceiling + proven.saturating_sub(own.floor) + ill_or_missing).saturating_sub(view.replicas())
}

/// The `max-replicas` annotation for a set of this size. In a cut it keeps `size × own ceiling / max-replicas`, rounded.
///
/// The target gets the own ceiling, and so keeps its size. An old set of 1 under an own ceiling of 2 gets 5, the
/// least for which 1 × 2 / 5 rounds to 0.
pub fn max_replicas(rollout: &Rollout, set: SetView, size: u32) -> u32 {
    let ceiling = rollout.rules.bounds.ceiling;
    let Some(own) = exposed_to(rollout) else { return ceiling };
    if rollout.view.is_target(set) {
        return own.ceiling;
    }
    let to_keep = u64::from(size.saturating_sub(ceiling - own.ceiling));
    let least = 2 * u64::from(size) * u64::from(own.ceiling) / (2 * to_keep + 1) + 1;
    least.clamp(ceiling.into(), i32::MAX as u64) as u32
}

/// Brings those annotations up to date. The controller overwrites them at each reconcile.
pub fn steer_cut(rollout: &Rollout, memory: &Memory) -> Step {
    if exposed_to(rollout).is_none() {
        return Step::Done;
    }
    let in_use = rollout.view.sets.iter().filter(|set| set.set.replicas > 0 && set.set.meta.deleted.is_none());
    Step::for_any(in_use, |&set| {
        let wanted = max_replicas(rollout, set, set.set.replicas).to_string();
        let edit = Edit::new(set.set).annotate(keys::MAX_REPLICAS, Some(&wanted));
        let Some(request) = edit.request() else { return Step::Done };
        let listed = memory.freshness.require("the controller may still have the pool, and would undo the annotation");
        listed.then(|| Step::write(request, "a reconcile is to cut an old machine, and not the new one"))
    })
}
