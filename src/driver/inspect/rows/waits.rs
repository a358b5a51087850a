//! How long a pool has been waiting, and when that is too long. Only the times in its objects can tell.

use std::time::Duration;

use crate::model::objects::Machine;
use crate::model::pool::{PoolView, State};
use crate::model::values::Time;
use crate::plan::diagnose::{Cause, Reason};
use crate::plan::run::{Rules, StrategyKind};

/// Half of the time after which MCM by default gives a machine up, and starts again with another.
const LONGEST_BOOT: Duration = Duration::from_secs(10 * 60);
/// For a drain, a deletion, an update in place, and a rollout of the controller's in which nothing happens.
const LONGEST_STEP: Duration = Duration::from_secs(30 * 60);

pub fn needs_someone(reason: Reason, since: Option<Time>, has_lasted: bool, now: Time) -> bool {
    let is_older_than = |limit: Duration| since.is_some_and(|since| now.since(since) >= limit);
    match reason {
        _ if is_about_joining(reason) => is_older_than(LONGEST_BOOT),
        Reason::Updating | Reason::Draining | Reason::Deleting => is_older_than(LONGEST_STEP),
        Reason::Controller => has_lasted,
        Reason::NodeTemplate | Reason::WorkloadStarting | Reason::Evicting | Reason::Kept => false,
        Reason::MachineController | Reason::Floor => false,
        _ => true,
    }
}

fn is_about_joining(reason: Reason) -> bool {
    matches!(
        reason,
        Reason::Booting | Reason::NotCreated | Reason::NotJoined | Reason::NodeNotReady | Reason::CriticalComponents
    )
}

/// When the first of the cause's machines got that way.
pub fn since(view: &PoolView, rules: &Rules, cause: &Cause) -> Option<Time> {
    if matches!(cause.reason, Reason::WorkloadNotReady | Reason::EvictionBlocked) {
        return Some(view.record?.trouble.as_ref()?.since);
    }
    let is_about_coming = is_about_joining(cause.reason) || cause.reason == Reason::Provider;
    let began = |machine: &Machine| match machine.meta.deleted {
        Some(deleted) => deleted,
        None if is_about_coming || machine.phase.is_empty() => machine.meta.created,
        None => machine.phase_since,
    };
    let machines = cause.machines.iter().filter_map(|name| view.snapshot.machines.get(name));
    let is_new = |name: &String| view.target.is_some_and(|set| set.members.all().any(|new| new.name() == name));
    let start = fruitless_since(view, rules).filter(|_| is_about_coming && cause.machines.iter().any(is_new));
    machines.map(|machine| began(machine)).chain(start).min()
}

/// When a rollout of the controller's began, if it has yet to bring up a machine.
///
/// MCM replaces a machine that does not join, so after a night of that the present one may be a minute old.
fn fruitless_since(view: &PoolView, rules: &Rules) -> Option<Time> {
    let is_rolling = view.state() == State::Released && rules.strategy == StrategyKind::Rolling;
    let target = view.target.filter(|target| target.healthy() == 0 && is_rolling && view.is_mid_rollout())?;
    // A set that is used for a second time is older than its rollout.
    (Some(target.set.meta.created) == newest_set(view)).then_some(target.set.meta.created)
}

pub fn newest_set(view: &PoolView) -> Option<Time> {
    view.sets.iter().map(|set| set.set.meta.created).max()
}

/// The last time that a set was made, or that a machine was made, changed its phase or was deleted.
pub fn last_change(view: &PoolView) -> Option<Time> {
    let changed = |machine: &Machine| machine.phase_since.max(machine.meta.deleted.unwrap_or(machine.meta.created));
    view.machines().map(changed).chain(newest_set(view)).max()
}

/// A run of mcmctl's has a timeout of its own, and may be soaking for longer.
pub fn has_stalled(view: &PoolView, rules: &Rules, now: Time) -> bool {
    let is_long_ago = |change: Time| now.since(change) >= LONGEST_STEP + rules.min_ready;
    view.state() == State::Released && last_change(view).is_some_and(is_long_ago)
}
