//! Each plan of a `replace` looks at all of its machines, so a long one is rehearsed for the first few only.

use std::time::Duration;

use crate::model::event::{Preview, PreviewStep, Report};
use crate::model::objects::Machine;
use crate::model::pool::{PoolId, PoolView};
use crate::model::problem::machines;
use crate::model::stored::record::Record;
use crate::model::values::{Amount, Time};
use crate::plan::goal::{Goal, Intent, Selection};
use crate::plan::pod_rules::Occupants;
use crate::plan::run::{Rules, Surroundings};

const MOST_ROUNDS: u32 = 40;

/// The chosen machines that the rehearsal leaves out.
pub struct Sample {
    rehearsed: usize,
    left_out: usize,
    /// A wait that comes once, however many machines there are.
    soak: Duration,
}

impl Sample {
    /// Narrows the goal of a new `replace`, if that is long. The machines that cannot be drained stay in it, so that
    /// the rehearsal ends as the real run would.
    pub fn take(goal: &mut Goal, view: &PoolView, record: &Record, around: Surroundings, now: Time) -> Option<Self> {
        let chosen = record.replacing.as_ref().filter(|_| view.record.is_none())?.count();
        let rules = Rules::new(view, Some(record)).ok()?;
        let canary = record.options.canary.map(|canary| canary.rounded_up(chosen as u32));
        let at_once = (rules.bounds.ceiling - rules.bounds.floor).max(1);
        let rehearsed = at_once.saturating_mul(MOST_ROUNDS).saturating_add(canary.unwrap_or(0)) as usize;
        // A deadline or a window is met or missed only by the whole.
        let left_out = chosen
            .checked_sub(rehearsed)
            .filter(|left| *left > 0 && record.options.deadline.is_none() && !record.options.can_be_closed())?;
        let is_undrainable = |machine: &&Machine| {
            around.last_seen().is_some_and(|(nodes, pods)| Occupants::of(machine, nodes, pods, now).is_undrainable())
        };
        let (blocked, others): (Vec<&Machine>, Vec<&Machine>) = view.retired_by(record).partition(is_undrainable);
        let names = blocked.iter().take(1).chain(&others).take(rehearsed).map(|machine| machine.name().to_owned());
        goal.intent = Intent::Replace(Selection::Named { machines: names.collect(), typed: Vec::new() });
        goal.options.canary = canary.map(Amount::Count);
        Some(Self { rehearsed, left_out, soak: record.options.soak.unwrap_or_default() })
    }

    /// Adds the machines that were left out to the preview of a rehearsal that has replaced all of its own.
    pub fn extend(&self, preview: &mut Preview, report: &mut Report, pool: &PoolId) {
        let whole = self.rehearsed + self.left_out;
        let message = format!("would replace {} more in the same way", self.left_out);
        preview.timeline.push(PreviewStep::Step { message });
        preview.machines_to_replace = whole;
        for seconds in [&mut preview.estimated_seconds, &mut preview.slow_estimate_seconds].into_iter().flatten() {
            *seconds += seconds.saturating_sub(self.soak.as_secs()) * self.left_out as u64 / self.rehearsed as u64;
        }
        report.message = format!("would replace {} of {pool}", machines(whole));
    }
}
