//! The commands that messages suggest for going on. Each is admitted in the state in which it is suggested.

use crate::model::pool::PoolView;
use crate::model::stored::record::Record;
use crate::model::values::Time;
use crate::plan::guard::work;
use crate::plan::{approval, gates, pools};

/// The command that goes on with the pool's rollout. At a canary it approves that target and no other.
///
/// A living guard has the shell commands of the gates itself, so it only has to be told.
pub fn resume_command(view: &PoolView, has_live_guard: bool) -> String {
    let mut command = format!("mcmctl resume {}", view.id);
    command.extend(approval::awaited(view).map(|approval| format!(" --approval {approval}")));
    let is_for_guard = has_live_guard && view.record.is_some_and(|record| record.guarded);
    let unfinished = pools::of(view).unfinished(view).filter(|_| !is_for_guard);
    command.extend(unfinished.map(|unfinished| gates::commands_to_repeat(&unfinished.record.options)));
    command
}

/// The same in backquotes, behind whatever has to happen first.
pub fn how_to_go_on(view: &PoolView, has_live_guard: bool, now: Time) -> String {
    let resume = format!("`{}`", resume_command(view, has_live_guard));
    let record = work::current_record(view);
    let lacks_machines = |record: &Record| !record.began_empty && !record.is_abort() && record.replacing.is_none();
    let awaits_machines =
        view.desired() == 0 && record.is_some_and(|record| lacks_machines(record) && record.failure().is_some());
    if view.lock(now).is_some() && !record.is_some_and(Record::goes_back) {
        format!("`mcmctl unlock {}`, and then {resume}", view.id)
    } else if awaits_machines {
        format!("give the pool machines again, and then {resume}")
    } else {
        resume
    }
}
