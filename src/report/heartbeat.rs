//! Decides when a wait is worth a line: when it is trouble, and when a pipe has been quiet for a minute.

use std::time::Duration;

use crate::driver::reporter::{Awaited, Progress};
use crate::model::event::Event;
use crate::model::values::Time;

/// A pool is looked at every 2 s, so a pipe gets a line at least once a minute.
const QUIET_LIMIT: Duration = Duration::from_secs(58);

/// What has been said of one pool.
pub struct Heartbeat {
    pub last_line: Time,
    /// The present wait, and when it began.
    present: Option<(Awaited, Time)>,
    last_said: Option<Awaited>,
}

impl Heartbeat {
    pub fn starting_at(now: Time) -> Self {
        Self { last_line: now, present: None, last_said: None }
    }

    /// The live line of the bars is cut to the window, so trouble gets a whole line there too.
    pub fn event_for(&mut self, progress: Progress, has_bars: bool, now: Time) -> Option<Event> {
        self.present.take_if(|(subject, _)| *subject != progress.subject);
        let (_, since) = self.present.get_or_insert((progress.subject.clone(), now));
        let has_been_said = self.last_said.as_ref() == Some(&progress.subject);
        let has_been_quiet = !has_bars && now.since(self.last_line) >= QUIET_LIMIT;
        let is_due = match has_been_said {
            true => has_been_quiet && !progress.is_standing_by,
            false => has_been_quiet || progress.is_trouble,
        };
        let lasted = has_been_said.then(|| now.since(*since));
        is_due.then(|| {
            self.last_said = Some(progress.subject);
            let message = [progress.awaited].into_iter().chain(progress.drain).collect::<Vec<_>>().join("; ");
            Event::Waiting { message, counts: progress.counts, lasted }
        })
    }
}
