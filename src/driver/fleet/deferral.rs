//! A pool's wait for its first window. The run holds nothing meanwhile, watches nothing, and has written nothing.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::driver::notices::Notice;
use crate::driver::permits::Questions;
use crate::driver::reporter::{Awaited, Progress};
use crate::driver::session::Session;
use crate::model::event::{Outcome, Verdict};
use crate::model::pool::PoolId;
use crate::model::problem::Problem;
use crate::model::stored::record::{Permits, Record};
use crate::model::values::duration;
use crate::plan::closure::Closure;
use crate::plan::goal::Goal;

/// It is short enough for a pipe to get a line every minute.
const LONGEST_SLEEP: Duration = Duration::from_secs(2);

pub struct Deferral {
    pub id: PoolId,
    pub goal: Goal,
    pub record: Box<Record>,
    pub closure: Closure,
    pub questions: Questions,
    pub permits: Permits,
    /// How the pool stood when the wait began.
    pub progress: Option<Progress>,
}

impl Deferral {
    /// Says that the pool waits, and until when.
    pub fn tell(&self, session: &Session) {
        session.report(Some(&self.id), self.closure.event());
        let notice = Notice::of_closure(&self.id, &self.record, &self.closure, session.control.now());
        notice.into_iter().for_each(|notice| session.notify(&self.goal, &self.id, notice));
    }

    /// Returns how long it has taken until the pool is worth validating again, or else how the run ends.
    pub async fn sit_out(mut self, session: &Session) -> Result<Duration, Outcome> {
        let began = Instant::now();
        let mut last_asked = began;
        let deadline = self.record.options.deadline.filter(|deadline| !deadline.is_zero());
        loop {
            let time_left = deadline.map(|deadline| deadline.saturating_sub(self.goal.waited + began.elapsed()));
            if let Some(deadline) = deadline.filter(|_| time_left == Some(Duration::ZERO)) {
                let what = format!(
                    "the deadline of {} has passed; the rollout of {} has made no change",
                    duration::brief(deadline),
                    self.id
                );
                return Err(self.closure.outcome(Verdict::Unchanged, &what));
            }
            // The next validation runs the brake once the window is open.
            let is_brake_due = matches!(self.closure, Closure::Brake(_));
            let questions = if is_brake_due { self.questions.clone() } else { self.questions.without_brake() };
            // The wall clock goes on while a computer is suspended, so no sleep is long.
            let tick = (!session.simulated).then_some(LONGEST_SLEEP);
            let until_opening =
                self.closure.ends().map(|opens| opens.since(session.control.now()) + Duration::from_millis(1));
            let pause = [questions.period(), tick, until_opening, time_left]
                .into_iter()
                .flatten()
                .min()
                .unwrap_or(LONGEST_SLEEP);
            self.show_progress(session);
            let ask_again = async {
                sleep(pause).await;
                if questions.period().is_none_or(|period| last_asked.elapsed() < period) {
                    return self.permits.clone();
                }
                last_asked = Instant::now();
                questions.ask(&self.permits).await
            };
            self.permits = tokio::select! {
                biased;
                signal = session.signals.wait() => return Err(Outcome::not_begun(Problem::interrupted(signal))),
                permits = ask_again => permits,
            };
            match Closure::by_flags(&self.record.options, true, Some(&self.permits), session.control.now()) {
                None => return Ok(began.elapsed()),
                Some(closure) if closure != self.closure => {
                    self.closure = closure;
                    self.tell(session);
                }
                Some(_) => {}
            }
        }
    }

    fn show_progress(&self, session: &Session) {
        let Some(progress) = self.progress.clone() else { return };
        let wait = self.closure.wait();
        let awaited = wait.choice(session.control.now()).unwrap_or_default();
        let subject = Awaited::Choice(wait.because.into_owned());
        session.reporter.progress(
            &self.id,
            Progress {
                subject,
                awaited,
                drain: None,
                is_trouble: false,
                is_standing_by: session.simulated,
                ..progress
            },
        );
    }
}
