//! What a guard makes of a pool: it takes up the controller's rollout, or the one that a guard has left.

use super::case::{Case, Ruling, hold, settled};
use super::refusals::check_is_given;
use crate::model::event::Verdict;
use crate::model::pool::PoolView;
use crate::model::stored::record::{Options, Park, Purpose, Record, Stop};
use crate::plan::gardener::hibernation;
use crate::plan::guard::work;

impl Case<'_> {
    pub fn guard(&self) -> Ruling {
        let view = self.view;
        if !work::has_any(view) {
            return settled(Verdict::Unchanged, format!("{} needs no guard now", view.id));
        }
        if hibernation::must_be_let_go(view) {
            // The run gives way as soon as it has taken hold.
            return hold(self.current.as_ref().map_or_else(|| self.in_place(), |current| current.record.clone()));
        }
        let left = work::current_record(view).filter(|left| left.guarded);
        let mut record = match (&self.current, left) {
            (Some(current), _) if !current.by_controller => current.record.clone(),
            // Gardener has cleared the hold, and the record still knows which gates have passed or failed.
            (Some(_), Some(left)) => left.clone(),
            (None, Some(left)) if view.desired() == 0 => left.clone(),
            (Some(current), None) if view.record.is_none() && is_going_back(view) => {
                Record { purpose: Purpose::ABORT, ..current.record.clone() }
            }
            (Some(current), None) => current.record.clone(),
            (None, _) => return hold(self.in_place()),
        };
        check_is_given(self.goal, view, &record)?;

        let mut options = self.goal.options.over(&Options::of_guard());
        options.drain = options.drain.or(record.options.drain);
        // An approval is given once.
        options.stop_after_canary &=
            record.approved.is_none() && (record.options.stop_after_canary || !record.canary_passed);
        record.options = if record.is_abort() { options.without_gates() } else { options };
        record.target.change_cause = self.goal.change_cause.clone().or(record.target.change_cause);
        if record.stop.as_ref().is_some_and(Stop::awaits_person) && self.goal.has_fence_policy {
            // Paused again, the pool would lose another machine at every reconcile.
            record.options.park = Some(Park::Held);
        }
        record.purpose.credit_to_controller();
        hold(record)
    }
}

/// Whether the template is one that the pool had never finished leaving: a machine of it has served since before any of
/// the other sets was there. Such a revert needs no gate, and a failed one would cost the machines that it returns to.
fn is_going_back(view: &PoolView) -> bool {
    let left_at = view.old_sets().filter(|old| old.is_live()).map(|old| old.set.meta.created).min();
    let mut staying = view.target.into_iter().flat_map(|target| target.members.healthy());
    left_at.is_some_and(|left_at| staying.any(|machine| machine.meta.created < left_at))
}
