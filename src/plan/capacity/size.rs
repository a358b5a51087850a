//! The write that gives a set a size. Whether it may have that size is decided in `resize.rs`.

use std::time::Duration;

use super::priority;
use crate::model::edit::Edit;
use crate::model::event::{Event, Scaled};
use crate::model::objects::{Machine, keys};
use crate::model::pool::SetView;
use crate::model::values::Bounds;
use crate::plan::gardener::exposure;
use crate::plan::run::{Memory, Rollout, Timer};
use crate::plan::step::{Action, Step};

const NEW_ORDER: Timer = Timer("the controller's cache of priorities");
/// MCM watches Machines and sets separately, so it could see a set's new size before its machines' new priorities.
pub const NEW_ORDER_WAIT: Duration = Duration::from_millis(250);

pub(super) fn write_size(rollout: &Rollout, set: SetView, to: u32, because: &'static str) -> Step {
    let from = set.set.replicas;
    let noted = Bounds { ceiling: exposure::max_replicas(rollout, set, to), ..rollout.rules.bounds };
    let mut edit = with_sizes(Edit::new(set.set), noted);
    let mut event = None;
    if to != from {
        edit = edit.spec("replicas", to);
        event = Some(Event::Scale(Scaled { machine_set: set.set.name().to_owned(), from, to }));
    }
    edit.request().map_or(Step::Done, |request| Step::Act(Action::Write(request, event), because))
}

/// Adds the annotations by which the controller recognises a resize.
pub fn with_sizes(edit: Edit, bounds: Bounds) -> Edit {
    edit.annotate(keys::DESIRED_REPLICAS, Some(&bounds.desired.to_string()))
        .annotate(keys::MAX_REPLICAS, Some(&bounds.ceiling.to_string()))
}

/// Done when these machines are the first that MCM would delete of the set, before any of `kept`.
pub(super) fn put_first<'a>(
    rollout: &Rollout,
    memory: &mut Memory,
    set: SetView,
    going: &[&Machine],
    kept: impl Iterator<Item = &'a Machine>,
) -> Step {
    let is_going = |machine: &Machine| going.iter().any(|other| std::ptr::eq(*other, machine));
    let Some(lowest_kept) = kept.filter(|machine| !is_going(machine)).map(Machine::priority).min() else {
        return Step::Done;
    };
    let pin =
        priority::put_before(lowest_kept, going.iter().copied().filter(|machine| machine.priority() >= lowest_kept));
    // Two cuts in one set would otherwise keep putting their machines before each other's.
    let other_cut_is_due = memory.course.timers.end_of(NEW_ORDER, rollout.now).filter(|_| rollout.view.split.is_some());
    if pin.acts() && other_cut_is_due.is_some() {
        return Step::wait_until(other_cut_is_due, "another machine has been put first, and is about to go");
    }
    if pin.acts() {
        memory.course.timers.cancel(NEW_ORDER);
        return pin;
    }
    if !set.survivors().take(going.len()).all(is_going) {
        return Step::wait("MCM would delete another machine before a preserved one");
    }
    Step::Done
}

/// Lowers the set by this many machines, which have been put first.
pub(super) fn lower_by(
    rollout: &Rollout,
    memory: &mut Memory,
    set: SetView,
    count: u32,
    because: &'static str,
) -> Step {
    let any_stays = set.survivors().count() > count as usize;
    let seen = any_stays.then(|| memory.course.timers.run_once(NEW_ORDER, NEW_ORDER_WAIT, rollout.now)).flatten();
    Step::wait_until(seen, "the controller has yet to see which machines are to go")
        .then(|| write_size(rollout, set, set.set.replicas - count, because))
}
