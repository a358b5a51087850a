//! When a rollout's windows and blackouts together let it change machines.

use std::ops::Range;
use std::time::Duration;

use super::blackout::Blackout;
use super::time::Time;
use super::window::{Weekly, Window};

/// Windows repeat every week, so what has not happened within this time never does.
const OVER_A_WEEK: Duration = Duration::from_secs(8 * 24 * 3600);
/// An estimate stops counting here.
const MOST_WINDOWS: u32 = 10_000;

#[derive(Clone, Default)]
pub struct Schedule {
    /// With none, any time will do.
    windows: Vec<Weekly>,
    blackouts: Vec<Range<Time>>,
}

/// The time for which machines may be changed, from now on or else next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Opening {
    pub opens: Time,
    pub closes: Option<Time>,
}

impl Schedule {
    /// `None` if one of the windows is the Shoot's, and that is not known.
    pub fn new(windows: &[Window], of_shoot: Option<&Weekly>, blackouts: &[Blackout]) -> Option<Self> {
        let mut schedule = Self::default();
        for window in windows {
            match window {
                Window::Weekly(weekly) => schedule.windows.push(weekly.clone()),
                Window::Shoot => schedule.windows.push(of_shoot?.clone()),
                Window::Any => {}
            }
        }
        for blackout in blackouts {
            if let Blackout::Between { span, .. } = blackout {
                schedule.blackouts.push(span.clone());
            }
        }
        Some(schedule)
    }

    pub fn is_always_open(&self) -> bool {
        self.windows.is_empty() && self.blackouts.is_empty()
    }

    pub fn blackout_at(&self, time: Time) -> Option<&Range<Time>> {
        self.blackouts.iter().find(|blackout| blackout.contains(&time))
    }

    pub fn opening(&self, now: Time) -> Opening {
        let in_a_window =
            |time: Time| self.windows.iter().map(|window| window.span_at(time).start.max(time)).min().unwrap_or(time);
        let mut opens = in_a_window(now);
        while let Some(blackout) = self.blackout_at(opens) {
            opens = in_a_window(blackout.end);
        }
        let later_blackouts = self.blackouts.iter().map(|blackout| blackout.start).filter(|start| *start > opens);
        Opening { opens, closes: later_blackouts.chain(self.end_of_windows(opens)).min() }
    }

    /// Windows that touch or overlap count as one.
    fn end_of_windows(&self, opens: Time) -> Option<Time> {
        let mut end = opens;
        while !self.windows.is_empty() && end.since(opens) < OVER_A_WEEK {
            let open_then = self.windows.iter().map(|window| window.span_at(end)).filter(|span| span.contains(&end));
            match open_then.map(|span| span.end).max() {
                Some(later) => end = later,
                None => return Some(end),
            }
        }
        None
    }

    /// How many openings this much work takes if it may begin at `from`, and when it ends.
    pub fn fit(&self, from: Time, work: Duration) -> (u32, Time) {
        let (mut opening, mut left, mut count) = (self.opening(from), work, 1);
        while let Some(closes) = opening.closes.filter(|closes| opening.opens + left > *closes && count < MOST_WINDOWS)
        {
            left -= closes.since(opening.opens);
            (opening, count) = (self.opening(closes), count + 1);
        }
        (count, opening.opens + left)
    }

    /// The longest time for which it is closed in the coming week.
    pub fn longest_gap(&self, now: Time) -> Duration {
        let (mut opening, mut longest) = (self.opening(now), Duration::ZERO);
        while let Some(closes) = opening.closes.filter(|closes| closes.since(now) < OVER_A_WEEK) {
            opening = self.opening(closes);
            longest = longest.max(opening.opens.since(closes));
        }
        longest
    }
}
