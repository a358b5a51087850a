//! Measures the time since a rollout last made progress.

use std::time::Duration;

use crate::model::values::Time;

/// How far a rollout has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Standing {
    pub healthy_new: u32,
    pub proven_new: u32,
    pub living_old: u32,
    /// The living old machines and the terminating ones.
    pub existing_old: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ProgressClock {
    /// The most new machines so far, and the fewest old ones.
    best: Option<Standing>,
    counted: Duration,
    running_since: Option<Time>,
}

impl ProgressClock {
    pub fn restart(&mut self) {
        *self = Self { best: self.best, ..Self::default() };
    }

    pub fn stalled_for(&self, now: Time) -> Duration {
        self.counted + self.running_since.map_or(Duration::ZERO, |since| now.since(since))
    }

    /// Only new highs and lows count, so replacing failed machines is not progress.
    pub fn observe(&mut self, standing: Standing) {
        let before = self.best.unwrap_or(standing);
        let best = Standing {
            healthy_new: before.healthy_new.max(standing.healthy_new),
            proven_new: before.proven_new.max(standing.proven_new),
            living_old: before.living_old.min(standing.living_old),
            existing_old: before.existing_old.min(standing.existing_old),
        };
        if self.best.replace(best) != Some(best) {
            self.restart();
        }
    }

    pub fn set_running(&mut self, is_running: bool, now: Time) {
        self.counted = self.stalled_for(now);
        self.running_since = is_running.then_some(now);
    }
}
