//! Lends a zone the surge of its whole worker pool.
//!
//! Gardener spreads a worker pool's bounds over its zones. Its default of 1 and 0 leaves every zone but the first with 0
//! and 0, where a machine has to go before its replacement can come. Zones that roll one at a time can share that 1.

use crate::model::objects::StrategySpec;
use crate::model::pool::{PoolId, PoolView};
use crate::model::stored::record::Options;
use crate::model::values::{Amount, Bounds};
use crate::plan::goal::{Goal, Intent};

/// The bounds that Gardener gives the zone, whatever mcmctl has put in their place for now.
pub fn own_bounds(view: &PoolView) -> Option<Bounds> {
    let strategy = view.own_strategy();
    let strategy = Some(StrategySpec(&strategy)).filter(|strategy| strategy.kind() == "RollingUpdate")?;
    Some(Bounds::new(view.desired(), strategy.amount("maxSurge").ok()?, strategy.amount("maxUnavailable").ok()?))
}

/// The surge of all the zones together.
fn of_worker_pool(view: &PoolView) -> u32 {
    let of_zone = |id: &PoolId| Some(own_bounds(&PoolView::of(view.snapshot, id)?)?.surge());
    view.zones().iter().filter_map(of_zone).fold(0, u32::saturating_add)
}

/// The highest surge that the zone may use without `--allow-managed`, if that is more than its own.
///
/// Without the fence policy a reconcile cuts whatever is above the zone's own ceiling. So a zone with 0 and 0, which
/// may miss 1 machine, can borrow 1, and a zone with 1 and 0 can borrow none. No reconcile cuts the surge of a
/// `replace`.
pub fn with_loan(goal: &Goal, view: &PoolView) -> Option<u32> {
    let own = own_bounds(view).filter(|_| view.is_gardeners())?;
    let is_replace = matches!(goal.intent, Intent::Replace(_)) || view.split.is_some();
    let safe = if goal.has_fence_policy || is_replace { u32::MAX } else { own.ceiling - own.floor };
    // Zones that roll side by side borrow only what it takes to build first.
    let share = if goal.is_one_at_a_time { u32::MAX } else { 1 };
    Some(of_worker_pool(view).min(safe).min(share)).filter(|surge| *surge > own.surge())
}

/// Has the zone surge as far as it may, unless the operator has chosen a surge.
pub fn borrow_by_default(goal: &Goal, view: &PoolView, options: &mut Options) {
    options.max_surge = options.max_surge.or_else(|| with_loan(goal, view).map(Amount::Count));
}

/// Whether the worker pool's surge has room for this zone beside those of the `rolling` pools that are its zones too.
///
/// A surge of 2 over three zones gives them 1, 1 and 0. The third borrows 1, so any two of them can roll together.
pub fn has_room_beside<'a>(view: &PoolView, rolling: impl Iterator<Item = &'a PoolId>) -> bool {
    let share_of = |zone: &PoolView| own_bounds(zone).filter(|own| own.desired > 0).map_or(0, |own| own.surge().max(1));
    let zones = view.zones();
    let siblings =
        rolling.filter(|id| zones.contains(id) && *id != view.id).filter_map(|id| PoolView::of(view.snapshot, id));
    let taken: u32 = siblings.map(|zone| share_of(&zone)).sum();
    let whole = of_worker_pool(view);
    taken == 0 || whole == 0 || taken + share_of(view) <= whole
}
