//! How an unfinished rollout stands with its windows, by its record alone.

use std::time::Duration;

use serde::Serialize;

use crate::model::pool::{PoolView, State};
use crate::model::stored::record::Record;
use crate::model::values::Time;
use crate::plan::closure::{self, Closure};
use crate::plan::guard::work;

/// A rollout that has no end to its window has missed it after this long.
const A_DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WindowSummary {
    pub open: bool,
    /// `window`, `blackout` or `while`, unless it is open.
    pub cause: Option<&'static str>,
    pub opens_at: Option<Time>,
    /// Of the present window, or else of the next.
    pub closes_at: Option<Time>,
    pub message: String,
    pub windows: Vec<String>,
    pub blackouts: Vec<String>,
}

impl WindowSummary {
    /// `None` for a rollout that has no window, no blackout and no `--while`.
    pub fn of(view: &PoolView, now: Time) -> Option<Self> {
        let record = work::current_record(view)
            .filter(|record| record.options.can_be_closed() && view.state() != State::Released)?;
        let closure = Closure::as_noted(view, now).filter(Closure::counts_as_window);
        let opening = closure::schedule_of(&record.options, &record.permits).map(|schedule| schedule.opening(now));
        // Under a guard, an update that has begun goes on past the Shoot's window.
        let closes_at =
            opening.filter(|opening| closure.is_some() || opening.opens == now).and_then(|opening| opening.closes);
        let message = match (&closure, closes_at) {
            (Some(closure), _) => format!("it waits for {}", closure.awaited()),
            (None, Some(closes)) => format!("its window is open until {closes}"),
            (None, None) => "its window is open".to_owned(),
        };
        Some(Self {
            open: closure.is_none(),
            cause: closure.as_ref().map(Closure::word),
            opens_at: closure.as_ref().and_then(Closure::ends),
            closes_at,
            message,
            windows: record.options.window.iter().map(ToString::to_string).collect(),
            blackouts: record.options.blackout.iter().map(ToString::to_string).collect(),
        })
    }
}

/// When the first window after `last_step` closed, if it has.
pub fn missed(record: &Record, last_step: Time, now: Time) -> Option<Time> {
    let schedule = closure::schedule_of(&record.options, &record.permits).unwrap_or_default();
    let present = schedule.opening(last_step);
    let next = present.closes.filter(|_| present.opens == last_step).map_or(present, |closes| schedule.opening(closes));
    Some(next.closes.unwrap_or(next.opens + A_DAY)).filter(|closes| *closes <= now)
}
