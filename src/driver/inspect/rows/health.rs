//! A pool's state in one word, since when it has been so, and whether that needs someone.

use serde::Serialize;
use serde_json::json;

use super::waits;
use crate::driver::inspect::summary::{Leases, Summary};
use crate::driver::inspect::windows;
use crate::model::pool::{PoolView, State};
use crate::model::stored::record::{Record, StopCause};
use crate::model::values::Time;
use crate::plan::admit::check_stored_data;
use crate::plan::diagnose::{Cause, Reason, diagnose};
use crate::plan::guard::work;
use crate::plan::run::{Rules, Surroundings};
use crate::plan::stopped;

#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Health {
    /// Null for a pool that is well and at rest.
    pub reason: Option<Why>,
    pub message: Option<String>,
    /// Null if the objects do not show it.
    pub since: Option<Time>,
    /// Whether the pool needs someone.
    pub problem: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Why {
    Rollout(Course),
    Diagnosis(Reason),
}

/// What has become of a rollout. The diagnosis, which is about machines, has no word for that.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Course {
    Unreadable,
    Failed,
    /// It has stopped against its will, with its class unjudged.
    Blocked,
    Overtaken,
    Approval,
    Paused,
    GuardDead,
    Interrupted,
    Abandoned,
    Detached,
    /// A run that has died or stopped may have left Pods outside their ReplicaSets.
    PodsOut,
    /// Its machines are updated in place, each when a person selects it.
    ManualUpdate,
    Stalled,
    AwaitingWindow,
    Locked,
    Queued,
    Canary,
    RollingBack,
    Rolling,
}

impl Why {
    pub fn word(self) -> String {
        json!(self).as_str().unwrap_or_default().to_owned()
    }
}

impl Health {
    /// Whether the fault would be that of the controller that scales the sets, which leaves no times to tell by.
    pub(super) fn blames_controller(&self) -> bool {
        matches!(
            self.reason,
            Some(Why::Diagnosis(Reason::ControllerDown | Reason::Controller) | Why::Rollout(Course::Stalled))
        )
    }

    fn problem(course: Course, message: impl Into<String>, since: Option<Time>) -> Self {
        Self { problem: true, ..Self::progress(course, message, since) }
    }

    fn progress(course: Course, message: impl Into<String>, since: Option<Time>) -> Self {
        Self { reason: Some(Why::Rollout(course)), message: Some(message.into()), since, problem: false }
    }
}

/// `has_lasted` says that the pool has been seen like this before, so the controller has had time to act.
pub fn assess(view: &PoolView, summary: &Summary, leases: &Leases, has_lasted: bool, now: Time) -> Health {
    if let Err(problem) = check_stored_data(view) {
        return Health::problem(Course::Unreadable, problem.message, None);
    }
    let record = view.record.filter(|_| view.state() != State::Released);
    let for_window = record.and_then(|record| awaiting_window(view, summary, record, now));
    if let Some(stopped) = why_stopped(view, summary, leases, record).filter(|_| for_window.is_none()) {
        return stopped;
    }
    let rules = match Rules::new(view, record) {
        Ok(rules) => rules,
        Err(problem) => return Health::problem(Course::Unreadable, problem.message, None),
    };
    let as_health = |cause: Cause| {
        let since = waits::since(view, &rules, &cause);
        let problem = waits::needs_someone(cause.reason, since, has_lasted, now);
        Health { reason: Some(Why::Diagnosis(cause.reason)), message: Some(cause.message), since, problem }
    };
    // Every rollout stands at its floor between two steps, so that says nothing.
    let causes = diagnose(view, &rules, Surroundings::default(), has_lasted, now).into_iter();
    let causes: Vec<Health> = causes.filter(|cause| cause.reason != Reason::Floor).map(as_health).collect();
    match causes.iter().find(|cause| cause.problem).or(for_window.as_ref()).or(causes.first()) {
        Some(gravest) => gravest.clone(),
        None if let Some(lock) = summary.lock.as_ref().filter(|_| !summary.rolling || view.state() == State::Held) => {
            Health::progress(Course::Locked, format!("it is {lock}"), lock.at)
        }
        None if !summary.rolling => Health { since: waits::last_change(view), ..Health::default() },
        None if view.own_strategy()["inPlaceUpdate"]["orchestrationType"] == "Manual" => Health::problem(
            Course::ManualUpdate,
            "its in-place update waits for a person to select the next Node",
            waits::last_change(view),
        ),
        None if has_lasted && waits::has_stalled(view, &rules, now) => {
            Health::problem(Course::Stalled, "the controller's rollout makes no progress", waits::last_change(view))
        }
        None => between_steps(view, summary, record),
    }
}

/// A rollout that waits for its window in good order needs nobody, until it has let a whole window pass.
fn awaiting_window(view: &PoolView, summary: &Summary, record: &Record, now: Time) -> Option<Health> {
    let window = summary
        .window
        .as_ref()
        .filter(|_| !view.is_paused_by_operator() && !summary.abandoned && !summary.has_dead_guard())?;
    let is_held_short = summary.has_no_run && view.replicas() < view.desired();
    let idle_since = match &record.stop {
        Some(stop) if stop.cause == StopCause::Window && !is_held_short && !record.is_untidy() => stop.at,
        None if !window.open => waits::last_change(view).filter(|_| record.permits.brake.is_some()),
        _ => return None,
    };
    let since = idle_since.or_else(|| waits::last_change(view));
    Some(match idle_since.and_then(|idle_since| windows::missed(record, idle_since, now)) {
        Some(closed) => Health::problem(
            Course::AwaitingWindow,
            format!("a window has closed unused at {closed}; {}", window.message),
            since,
        ),
        None if window.open => {
            Health::progress(Course::AwaitingWindow, format!("it waits for its next run; {}", window.message), since)
        }
        None => Health::progress(Course::AwaitingWindow, &window.message, since),
    })
}

/// Why nothing will move, or nothing is guarded, until a person acts.
fn why_stopped(view: &PoolView, summary: &Summary, leases: &Leases, record: Option<&Record>) -> Option<Health> {
    let stop = record.and_then(Record::stopped_for);
    // A pause by hand leaves no time behind. The rollout's last step comes close to it.
    let last_step = || waits::last_change(view).filter(|_| summary.rolling);
    let stopped_at = record.and_then(|record| record.stop.as_ref()?.at).or_else(last_step);
    let is_going_back = record.is_some_and(Record::is_abort) && stop.is_none();
    let failure = record.and_then(Record::failure).filter(|_| !is_going_back);
    let (course, message, since) = match (failure, stop) {
        _ if view.is_overtaken() && stop.is_some() && !view.is_guarded() => {
            (Course::Overtaken, "its template has changed since its rollout stopped", stopped_at)
        }
        (Some(failure), _) => (Course::Failed, failure, stopped_at),
        _ if let Some(hindrance) = record.and_then(Record::hindrance) => (Course::Blocked, hindrance, stopped_at),
        (None, Some(cause)) if cause.is_failure() => (Course::Failed, "its rollout has failed", stopped_at),
        (None, Some(StopCause::Canary)) => (Course::Approval, "its canary awaits approval", stopped_at),
        _ if view.is_paused_by_operator() => (Course::Paused, "a person paused it", stopped_at),
        _ if summary.has_dead_guard() => (Course::GuardDead, "its guard has died", leases.guard_renewed()),
        (None, Some(StopCause::Window)) => (Course::AwaitingWindow, "it has stopped for its window", stopped_at),
        (None, Some(StopCause::Interrupted)) => (Course::Interrupted, "its run was interrupted", stopped_at),
        _ if summary.has_no_run => (Course::Abandoned, "it is held, and no run drives it", leases.driver_renewed()),
        _ if view.state() == State::Paused => (Course::Paused, "it is paused", stopped_at),
        _ if view.state() == State::Released && view.withdrawn().next().is_some() => {
            (Course::Detached, "a drain has left machines out of service", None)
        }
        _ if view.state() == State::Released && view.strays().next().is_some() => {
            (Course::Detached, "a replacement has left machines outside their set", None)
        }
        _ if view.state() == State::Released && view.sets_aside().next().is_some() => {
            (Course::Detached, "a stop has left a set outside its deployment", None)
        }
        _ => return None,
    };

    let (has, should_have) = (view.replicas(), view.desired());
    let is_short = summary.has_no_run && has < should_have;
    let shortfall =
        is_short.then(|| format!("; it is held, and has {has} of the {should_have} machines that it should have"));
    let has_no_run = summary.has_no_run || view.state() == State::Paused;
    let pods_out =
        record.filter(|record| record.pods_out && has_no_run).map(|_| format!("; {}", stopped::PODS_MAY_BE_OUT));
    let course = if pods_out.is_some() { Course::PodsOut } else { course };
    Some(Health::problem(
        course,
        format!("{message}{}{}", pods_out.unwrap_or_default(), shortfall.unwrap_or_default()),
        since,
    ))
}

/// What a rollout is doing while no machine is coming or going.
fn between_steps(view: &PoolView, summary: &Summary, record: Option<&Record>) -> Health {
    let (counts, since) = (summary.counts, waits::last_change(view));
    let of_drain = |reason: Reason, message: &str| Health {
        reason: Some(Why::Diagnosis(reason)),
        message: Some(message.to_owned()),
        since,
        problem: false,
    };
    if counts.evicting > 0 {
        of_drain(Reason::Evicting, "mcmctl is moving the Pods of a machine")
    } else if record.is_some_and(Record::is_abort) {
        Health::progress(Course::RollingBack, "it is going back to its old machines", since)
    } else if work::is_held_by_guard(view) && view.sets_in_use() <= 1 && counts.updated == 0 {
        Health::progress(Course::Queued, "its guard holds it until its turn", waits::newest_set(view))
    } else if record.is_some_and(Record::at_canary) {
        Health::progress(Course::Canary, "its canary is being checked, or is soaking", since)
    } else if counts.kept > 0 {
        of_drain(Reason::Kept, "drained machines are being kept")
    } else {
        Health::progress(Course::Rolling, "its rollout is between two steps", since)
    }
}
