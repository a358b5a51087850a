//! Which of the pools that a guard holds may replace machines now.

use super::work;
use crate::model::pool::id::PoolId;
use crate::model::pool::view::{PoolView, State};
use crate::model::stored::record::{Record, StopCause};

/// Where a pool that the guard has work on stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Position {
    /// It is only being tidied up, or is going back, and waits for nobody.
    NeedsNoTurn,
    /// It cannot go on, for this reason, until a person or the Shoot changes something.
    Blocked(String),
    /// It goes when its turn comes. A pool that has new machines already comes before one that has none.
    InLine { has_begun: bool },
}

pub fn position(view: &PoolView) -> Position {
    if work::current_record(view).is_some_and(|record| record.is_abort() || !record.replaces_machines()) {
        return Position::NeedsNoTurn;
    }
    let other_zones = view.zones().into_iter().filter(|zone| zone != view.id);
    let trouble_in = |zone: PoolId| trouble(&PoolView::of(view.snapshot, &zone)?);
    match work::why_stalled(view).or_else(|| other_zones.filter_map(trouble_in).next()) {
        Some(reason) => Position::Blocked(reason),
        None => Position::InLine { has_begun: view.record.is_some_and(|record| record.canary_passed) },
    }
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
