//! What a guard makes of a pool: it takes up the controller's rollout, or the one that a guard has left.

use super::case::{Case, Ruling, hold, settled};
use super::refusals::check_is_given;
use crate::model::event::Verdict;
use crate::model::stored::record::{Options, Record, Stop};
use crate::model::values::bound::Amount;
use crate::plan::guard::work;

impl Case<'_> {
    pub fn guard(&self) -> Ruling {
        let view = self.view;
        if !work::has_any(view) {
            return settled(Verdict::Unchanged, format!("{} needs no guard now", view.id));
        }
        let left = work::current_record(view).filter(|left| left.guarded);
        let mut record = match (&self.current, left) {
            (Some(current), _) if !current.by_controller => current.record.clone(),
            // Gardener has cleared the hold, and the record still knows which gates have passed or failed.
            (Some(_), Some(left)) => left.clone(),
            (None, Some(left)) if view.desired() == 0 => left.clone(),
            (Some(current), None) => current.record.clone(),
            (None, _) => return hold(self.in_place()),
        };
        check_is_given(self.goal, view, &record)?;

        let mut options = self.options_of_guard();
        // An approval is given once.
        options.stop_after_canary &= record.options.stop_after_canary || !record.canary_passed;
        record.options = if record.is_abort() { options.without_gates() } else { options };
        record.target.change_cause = self.goal.change_cause.clone().or(record.target.change_cause);
        // Up to v1.137 a reconcile lifts a pause. The guard then only puts it back.
        record.resizing = record.stop.filter(|stop| matches!(stop, Stop::Operator | Stop::Canary));
        hold(Record { begun_by_controller: !record.is_abort() || record.begun_by_controller, ..record })
    }

    pub fn options_of_guard(&self) -> Options {
        let mut options = self.options_with_defaults();
        options.canary.get_or_insert(Amount::Count(1));
        options
    }
}
