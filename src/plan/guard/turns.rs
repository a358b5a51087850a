//! Which of the pools that a guard holds may replace machines now.

use std::time::Duration;

use super::work;
use crate::model::pool::{PoolId, PoolView, SetView, State};
use crate::model::stored::record::{Record, StopCause};
use crate::model::values::Time;

/// Gardener updates the zones of a worker pool one after another, within this time.
const SPREAD_OF_AN_UPDATE: Duration = Duration::from_secs(30);

/// Where a pool that the guard has work on stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Position {
    /// It is only being tidied up, or is going back, and waits for nobody.
    NeedsNoTurn,
    /// It cannot go on, for this reason, until a person or the Shoot changes something.
    Blocked(String),
    /// It is locked and has not begun, so it keeps no other pool waiting.
    Locked(String),
    /// It has no machine, and so takes no turn. It waits for the zones that have some.
    Empty,
    /// It goes when its turn comes. A pool that has new machines already comes before one that has none.
    InLine { has_begun: bool },
}

pub fn position(view: &PoolView, now: Time) -> Position {
    if work::current_record(view).is_some_and(|record| record.is_abort() || !record.replaces_machines()) {
        return Position::NeedsNoTurn;
    }
    let other_zones = view.zones().into_iter().filter(|zone| zone != view.id);
    let trouble_in = |zone: PoolId| trouble(&PoolView::of(view.snapshot, &zone)?);
    match work::why_stalled(view).or_else(|| other_zones.filter_map(trouble_in).next()) {
        Some(reason) => Position::Blocked(reason),
        None if let Some(lock) = view.lock(now).filter(|_| !view.target.is_some_and(SetView::is_live)) => {
            Position::Locked(format!("waiting for `mcmctl unlock {}`, since the pool is {lock}", view.id))
        }
        None if view.desired() == 0 => Position::Empty,
        None => Position::InLine { has_begun: view.record.is_some_and(|record| record.canary_passed) },
    }
}

/// Why an empty zone does not take its update yet. It could try no image, and would wake on whichever it has.
pub fn why_empty_zone_waits(view: &PoolView, now: Time) -> Option<String> {
    let zones = view.zones();
    if position(view, now) != Position::Empty {
        return None;
    }

    let siblings = zones.iter().filter_map(|zone| PoolView::of(view.snapshot, zone)).filter(|zone| zone.desired() > 0);
    siblings.clone().next()?;
    let updating: Vec<PoolView> = siblings.filter(work::has_any).collect();
    let has_passed =
        |zone: &PoolView| work::current_record(zone).is_some_and(|record| record.canary_passed && !record.at_canary());
    if let Some(first) = updating.first() {
        return (!updating.iter().any(has_passed))
            .then(|| format!("waiting for {} to try the update, since this zone is empty", first.id));
    }
    let has_just_come = view.target.is_none_or(|target| now.since(target.set.meta.created) < SPREAD_OF_AN_UPDATE);
    has_just_come.then(|| "waiting to see whether a zone with machines gets the update too".to_owned())
}

/// What about this zone keeps the others of its worker pool from beginning. They are about to get the same image.
fn trouble(zone: &PoolView) -> Option<String> {
    let record = work::current_record(zone);
    let what = match record {
        Some(record) if record.failure().is_some() || record.keeps_template() => "whose update has failed",
        Some(record) if record.stopped_for() == Some(StopCause::Canary) => "whose canary awaits approval",
        _ if zone.is_paused_by_operator() || record.is_some_and(Record::is_pause_asked) => "which someone has paused",
        Some(record) if !record.guarded && !record.has_stopped() && zone.state() == State::Held => {
            "which someone else is rolling"
        }
        _ => return None,
    };
    Some(format!("waiting for {}, {what}", zone.id))
}
