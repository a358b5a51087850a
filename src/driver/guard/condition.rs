//! A guarded pool's state in one word, as its metrics give it.

use serde::Serialize;

use crate::model::pool::PoolView;
use crate::model::stored::record::{StopCause, TroubleWith};
use crate::model::values::Time;
use crate::plan::admit::check_stored_data;
use crate::plan::closure::Closure;
use crate::plan::guard::work;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PoolCondition {
    Idle,
    Queued,
    Rolling,
    RollingBack,
    AwaitingApproval,
    AwaitingWindow,
    Locked,
    Paused,
    Blocked,
    Failed,
}

impl PoolCondition {
    pub const ALL: [Self; 10] = [
        Self::Idle,
        Self::Queued,
        Self::Rolling,
        Self::RollingBack,
        Self::AwaitingApproval,
        Self::AwaitingWindow,
        Self::Locked,
        Self::Paused,
        Self::Blocked,
        Self::Failed,
    ];

    pub fn of(view: &PoolView, now: Time) -> Self {
        if check_stored_data(view).is_err() {
            return Self::Blocked;
        }
        let Some(record) = work::current_record(view) else {
            return match work::has_any(view) {
                true => Self::Queued,
                false if view.is_paused_by_operator() => Self::Paused,
                false => Self::Idle,
            };
        };
        let has_stuck_drain =
            record.trouble.as_ref().is_some_and(|trouble| matches!(trouble.subject, TroubleWith::Machine(_)));
        let is_waiting = view.target.is_none_or(|target| !target.is_live());
        match &record.stop {
            None if record.is_abort() && !has_stuck_drain => Self::RollingBack,
            Some(stop) if stop.cause.condemns_class() => Self::Failed,
            Some(stop) if stop.cause.is_failure() => Self::Blocked,
            Some(stop) if stop.cause == StopCause::Canary => Self::AwaitingApproval,
            Some(stop) if stop.cause == StopCause::Window => Self::AwaitingWindow,
            Some(_) => Self::Paused,
            None if let Some(closure) = Closure::as_noted(view, now) => {
                if closure.counts_as_window() {
                    Self::AwaitingWindow
                } else {
                    Self::Locked
                }
            }
            None if has_stuck_drain || work::why_stalled(view).is_some() => Self::Blocked,
            None if is_waiting => Self::Queued,
            None => Self::Rolling,
        }
    }
}
