//! The pools that a command keeps off although it could work on them: locked ones, and busy ones under `--skip-busy`.

use super::case::{Admission, Case, Ruling, settled};
use crate::model::event::Verdict;
use crate::plan::goal::Intent;
use crate::plan::locks;
use crate::plan::pools::interface::Unfinished;

impl Case<'_> {
    /// What takes the place of the command's ruling, if anything does.
    pub fn leave_out(&self, ruling: &Ruling) -> Option<Ruling> {
        let id = self.view.id;
        if let Some(lock) = self.view.lock(self.now).filter(|_| self.is_against_lock(ruling)) {
            let skipped = || settled(Verdict::Skipped, format!("{id} is left out, since it is {lock}"));
            return Some(if self.goal.is_named { Err(locks::refusal(id, &lock)) } else { skipped() });
        }
        let current = self.current.as_ref().filter(|current| self.goal.skips_busy && !is_own(current, ruling))?;
        let message = format!("{id} is left out, since it has an unfinished {}", current.record.describe_kind());
        Some(settled(Verdict::Skipped, message))
    }

    /// Scaling, pausing and going back ignore a lock, and a guard takes hold so as to keep the update back.
    fn is_against_lock(&self, ruling: &Ruling) -> bool {
        let intent = &self.goal.intent;
        match ruling {
            _ if intent.is_guard() || intent.leaves_it_stopped() => false,
            Ok(Admission::Settled(_)) => false,
            Ok(Admission::Hold(record)) if record.goes_back() => false,
            // The controller would replace whatever is left.
            Ok(Admission::Hold(_)) if !intent.rolls() => self.view.is_mid_rollout(),
            Ok(Admission::Hold(record)) => !record.changes_nothing(),
            // Whatever else is wrong with the pool, its lock keeps it from holding up the others.
            Err(_) => intent.rolls() && !matches!(intent, Intent::Abort | Intent::Rollback(_)),
        }
    }
}

/// Whether the unfinished rollout is one that the same command has begun, or is of no concern to it.
fn is_own(current: &Unfinished, ruling: &Ruling) -> bool {
    match ruling {
        Ok(Admission::Settled(_)) => true,
        Ok(Admission::Hold(record)) => {
            !current.by_controller && !record.run.is_empty() && record.purpose == current.record.purpose
        }
        Err(_) => false,
    }
}
