//! Estimates how long a rollout has still to go.

use std::time::Duration;

use tokio::time::Instant;

use crate::driver::reporter::Progress;
use crate::model::pool::PoolView;

/// How the pool stood when the run began to replace machines.
pub struct Pace {
    started: Instant,
    updated: u32,
    boot_time: Option<Duration>,
}

impl Pace {
    pub fn starting_now(view: &PoolView) -> Self {
        Self { started: Instant::now(), updated: view.counts().updated, boot_time: view.boot_time() }
    }

    /// Machines are replaced a window at a time, and until one window is done it is taken to last as long as a boot.
    ///
    /// A floor of 10 and a ceiling of 12 make a window of 2. If 4 machines have taken 6 minutes, a window takes 3, and
    /// the 6 machines that are left take 9.
    pub fn time_left(&self, Progress { counts, bounds, .. }: &Progress) -> Option<Duration> {
        let left = counts.desired.saturating_sub(counts.updated);
        if left == 0 {
            return None;
        }
        let window = (bounds.ceiling - bounds.floor).max(1);
        let done = counts.updated.saturating_sub(self.updated);
        let time_per_window = if done >= window { self.started.elapsed() * window / done } else { self.boot_time? };
        Some(time_per_window.saturating_mul(left) / window.min(left))
    }
}
