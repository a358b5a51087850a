//! Lends a zone the surge of its whole worker pool.
//!
//! Gardener spreads a worker pool's bounds over its zones. Its default of 1 and 0 leaves every zone but the first with 0
//! and 0, where a machine has to go before its replacement can come. Zones that roll one at a time can share that 1.

use crate::model::objects::workload::StrategySpec;
use crate::model::pool::id::PoolId;
use crate::model::pool::view::PoolView;
use crate::model::stored::record::Options;
use crate::model::values::bound::{Amount, Bounds};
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
    let own = own_bounds(view).filter(|_| view.is_gardeners() && goal.is_one_at_a_time)?;
    let is_replace = matches!(goal.intent, Intent::Replace(_)) || view.split.is_some();
    let safe = if goal.has_fence_policy || is_replace { u32::MAX } else { own.ceiling - own.floor };
    Some(of_worker_pool(view).min(safe)).filter(|surge| *surge > own.surge())
}

/// Has the zone surge as far as it may, unless the operator has chosen a surge.
pub fn borrow_by_default(goal: &Goal, view: &PoolView, options: &mut Options) {
    options.max_surge = options.max_surge.or_else(|| with_loan(goal, view).map(Amount::Count));
}
