//! The cluster's time, from the `Date` header of its answers.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use crate::model::values::Time;

/// The header has whole seconds.
const RESOLUTION: Duration = Duration::from_secs(1);
/// The API servers of one cluster differ a little, and the clock must not jump with each answer.
const TOLERANCE: Duration = Duration::from_secs(2);

/// The cluster's time at a moment of ours.
#[derive(Default)]
pub struct ServerClock(Cell<Option<(Time, Instant)>>);

impl ServerClock {
    pub fn now(&self) -> Time {
        self.0.get().map_or_else(|| SystemTime::now().into(), |(time, at)| time + at.elapsed())
    }

    /// Sets the clock by an answer, unless the two agree. It drifts over months, and stands still while its host sleeps.
    pub fn follow(&self, date: Time, round_trip: Duration) {
        let plausible = date - TOLERANCE..=date + RESOLUTION + round_trip + TOLERANCE;
        if self.0.get().is_none() || !plausible.contains(&self.now()) {
            // Our own clock is the finer one, if it agrees.
            let time = Time::from(SystemTime::now()).clamp(date, date + RESOLUTION);
            self.0.set(Some((time, Instant::now())));
        }
    }
}
