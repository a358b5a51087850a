//! Why a rollout may not change machines now: a window, a blackout, `--while` or a lock.

use crate::model::event::{Event, Outcome, Verdict};
use crate::model::pool::{PoolView, SetView, State};
use crate::model::problem::{Exit, Problem};
use crate::model::stored::lock::Lock;
use crate::model::stored::record::{Options, Permits, Record};
use crate::model::values::Time;
use crate::model::values::schedule::Schedule;
use crate::model::values::window::Window;
use crate::plan::guard::work;
use crate::plan::step::Wait;

/// The flag that gives the brake's command.
pub const BRAKE: &str = "while";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Closure {
    Window {
        opens: Time,
        is_blackout: bool,
    },
    /// The Shoot's maintenance window cannot be read.
    UnknownWindow,
    /// What the command has done instead of succeeding.
    Brake(String),
    Lock(Lock),
    /// The driver has yet to run the brake, or to read the Shoot's window.
    NotAskedYet,
}

impl Closure {
    /// The first that applies. An abort never waits, and nothing that goes back heeds a lock.
    pub fn of(view: &PoolView, record: &Record, permits: Option<&Permits>, now: Time) -> Option<Self> {
        let is_cleaning_up = record.bare.as_ref().is_some_and(|bare| bare.cleaning);
        if record.is_abort() || record.changes_nothing() || is_cleaning_up {
            return None;
        }
        // An empty zone has no machine to protect, and its Shoot may be hibernated.
        let is_exempt = record.guarded && view.desired() == 0;
        let heeds_windows = !is_guards_update_under_way(view, record, permits, now);
        let by_flags = Self::by_flags(&record.options, heeds_windows, permits, now).filter(|_| !is_exempt);
        by_flags.or_else(|| view.lock(now).filter(|_| !record.goes_back()).map(Self::Lock))
    }

    /// The same for whoever has only the record to go by.
    pub fn as_noted(view: &PoolView, now: Time) -> Option<Self> {
        let record = work::current_record(view).filter(|_| view.state() != State::Released)?;
        Self::of(view, record, Some(&record.permits), now)
    }

    /// What does not depend on the pool.
    pub fn by_flags(options: &Options, heeds_windows: bool, permits: Option<&Permits>, now: Time) -> Option<Self> {
        if !options.can_be_closed() {
            return None;
        }
        let Some(permits) = permits else { return Some(Self::NotAskedYet) };
        let windows = if heeds_windows { options.window.as_slice() } else { &[] };
        let Some(schedule) = Schedule::new(windows, permits.shoot_window.as_ref(), &options.blackout) else {
            return Some(Self::UnknownWindow);
        };
        let opens = schedule.opening(now).opens;
        let by_time = (opens > now).then(|| Self::Window { opens, is_blackout: schedule.blackout_at(now).is_some() });
        by_time.or_else(|| permits.brake.clone().filter(|_| options.has_brake).map(Self::Brake))
    }

    /// What keeps a run from taking hold. A pool that is held already follows its replicas only through a run, so that
    /// takes hold all the same, unless it would only stop again.
    pub fn before_hold(view: &PoolView, record: &Record, permits: Option<&Permits>, now: Time) -> Option<Self> {
        let stays_stopped = record.options.stops_when_closed() && view.record.is_some_and(Record::has_stopped);
        let takes_hold_anyway = record.guarded || view.state() == State::Held && !stays_stopped;
        Self::of(view, record, permits, now).filter(|_| !takes_hold_anyway)
    }

    /// When it ends by itself, if that is known.
    pub fn ends(&self) -> Option<Time> {
        match self {
            Self::Window { opens, .. } => Some(*opens),
            Self::Lock(lock) => lock.until,
            _ => None,
        }
    }

    /// Whether `--when-closed` applies to it, and the pool is said to wait for a window.
    pub fn counts_as_window(&self) -> bool {
        matches!(self, Self::Window { .. } | Self::UnknownWindow | Self::Brake(_))
    }

    pub fn word(&self) -> &'static str {
        match self {
            Self::Window { is_blackout: true, .. } => "blackout",
            Self::Window { .. } | Self::UnknownWindow | Self::NotAskedYet => "window",
            Self::Brake(_) => BRAKE,
            Self::Lock(_) => "lock",
        }
    }

    /// What is waited for, as it follows the words "waiting for".
    pub fn awaited(&self) -> String {
        match self {
            Self::Window { opens, is_blackout: true } => {
                format!("its first window after the blackout, which opens at {opens}")
            }
            Self::Window { opens, .. } => format!("its window, which opens at {opens}"),
            Self::UnknownWindow => "its window, since that of the Shoot cannot be read".to_owned(),
            Self::Brake(failure) => format!("--while to pass, which {failure}"),
            Self::Lock(lock) => format!("the end of its lock, since it is {lock}"),
            Self::NotAskedYet => "the first look at its window and at --while".to_owned(),
        }
    }

    pub fn wait(&self) -> Wait {
        let awaited = self.awaited();
        self.ends()
            .map_or_else(|| Wait::open_ended(format!("waiting for {awaited}")), |end| Wait::by_choice(&awaited, end))
    }

    pub fn event(&self) -> Event {
        let message = format!("waiting for {}", self.awaited());
        Event::Window { open: false, cause: Some(self.word()), opens_at: self.ends(), message }
    }

    /// The end of a run that does not sit it out. `what` says what has become of the pool.
    pub fn outcome(&self, verdict: Verdict, what: &str) -> Outcome {
        let problem = Problem::new(format!("{what}, and waits for {}", self.awaited())).exit(Exit::Closed);
        Outcome { opens_at: self.ends(), ..Outcome::of(verdict, problem) }
    }

    /// The same for a run that has not taken hold.
    pub fn outcome_before_hold(&self, view: &PoolView) -> Outcome {
        match view.record.is_some_and(Record::has_stopped) {
            true => self.outcome(Verdict::Paused, &format!("the rollout of {} stays stopped", view.id)),
            false => self.outcome(Verdict::Unchanged, &format!("the rollout of {} has not begun", view.id)),
        }
    }
}

/// The windows and blackouts of the record, with the Shoot's window as it was last read.
pub fn schedule_of(options: &Options, permits: &Permits) -> Option<Schedule> {
    Schedule::new(&options.window, permits.shoot_window.as_ref(), &options.blackout)
}

/// Gardener begins an update at any time inside the Shoot's window, and gives it up after 12 hours. So under a guard
/// that window only decides when an update may begin, in whichever zone of the worker pool goes first.
fn is_guards_update_under_way(view: &PoolView, record: &Record, permits: Option<&Permits>, now: Time) -> bool {
    if !record.guarded || !record.options.window.contains(&Window::Shoot) {
        return false;
    }
    let has_begun = |zone: &PoolView| zone.target.is_some_and(SetView::is_live);
    let schedule = permits.and_then(|permits| schedule_of(&record.options, permits));
    let has_been_open =
        schedule.zip(record.begun.as_ref()).is_some_and(|(schedule, begun)| schedule.opening(begun.at).opens <= now);
    let zones = view.zones();
    let mut siblings = zones.iter().filter_map(|zone| PoolView::of(view.snapshot, zone));
    has_begun(view)
        || has_been_open
            && record.changes_class()
            && siblings.any(|zone| zone.has_same_update_as(view) && has_begun(&zone))
}
