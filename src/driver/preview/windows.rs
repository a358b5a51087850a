//! What a dry run says of a rollout's windows.

use std::time::Duration;

use super::gauge::Readings;
use crate::driver::permits;
use crate::driver::session::Session;
use crate::model::event::{InWindows, Outcome, Report, Verdict};
use crate::model::pool::PoolId;
use crate::model::problem::{Exit, Problem};
use crate::model::stored::record::{Options, Permits, Record};
use crate::model::values::Time;
use crate::model::values::schedule::Schedule;
use crate::model::values::window::Window;
use crate::plan::closure;
use crate::plan::goal::Goal;

/// Gives the rehearsal the windows of the real run, with the Shoot's spelt out. Returns them, unless there are none.
pub async fn hand_over(session: &Session, record: &Record, goal: &mut Goal) -> Result<Option<Schedule>, Problem> {
    let options = &record.options;
    if options.window.contains(&Window::Shoot) {
        let of_shoot = Window::Weekly(permits::shoot_window(session).await?);
        let spelt_out = |window: &Window| if *window == Window::Shoot { of_shoot.clone() } else { window.clone() };
        goal.options.window = options.window.iter().map(spelt_out).collect();
    } else if !options.window.is_empty() {
        goal.options.window.clone_from(&options.window);
    }
    // Each window then has a run of its own, with a deadline of its own.
    if options.stops_when_closed() && options.can_be_closed() {
        goal.options.deadline = Some(Duration::ZERO);
    }
    let with_windows = Options { window: goal.options.window.clone(), ..options.clone() };
    let schedule = closure::schedule_of(&with_windows, &Permits::default());
    Ok(schedule.filter(|schedule| !schedule.is_always_open() && options.can_be_closed()))
}

/// `ended` is when the rehearsal did, and `delay` what it has not simulated.
pub fn count(schedule: &Schedule, readings: &Readings, ended: Time, delay: Duration) -> InWindows {
    let windows = readings.reopenings + 1;
    if delay.is_zero() {
        return InWindows { windows, ends_at: ended };
    }
    let (further, ends_at) = schedule.fit(ended, delay);
    let is_same_window = schedule.opening(ended).opens == ended;
    InWindows { windows: windows + further - u32::from(is_same_window), ends_at }
}

/// The rehearsal has sat the closures out. Under `--when-closed=stop` the real run ends at the first.
pub fn amend(report: &mut Report, id: &PoolId, options: &Options, first_opening: Option<Time>) {
    if options.has_brake {
        report
            .hints
            .push("the command of --while was not run, and would hold the rollout whenever it fails".to_owned());
    }
    if let Some(opens) = first_opening.filter(|_| options.stops_when_closed() && report.exit_code == 0) {
        let problem = Problem::new(format!("this run would leave {id} waiting for its window, which opens at {opens}"));
        let outcome = Outcome {
            opens_at: Some(opens),
            hints: report.hints.clone(),
            ..Outcome::of(Verdict::Paused, problem.exit(Exit::Closed))
        };
        *report = Report::new(outcome, None, report.revision);
    }
}
