//! `--notify`: tells a command of each change in a pool's rollout that a person would want to hear of.

mod notice;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use self::notice::NoticeKind;
use super::check::Checker;
use super::reporter::Reporter;
use crate::cluster::Task;
use crate::driver::check::Mishap;
use crate::model::event::Event;
use crate::model::objects::meta::text;
use crate::model::pool::PoolId;
use crate::model::problem::counted;
use crate::plan::goal::Goal;

pub use self::notice::Notice;

/// A command that hangs holds up only the notices behind it, and only so many of them wait.
const MOST_WAITING: usize = 1000;
/// How long the end of mcmctl waits for the notices that are left, and how long after a signal.
const LAST_WAIT: Duration = Duration::from_secs(10);
const LAST_WAIT_AFTER_SIGNAL: Duration = Duration::from_millis(500);

/// The notices of one process. They go out in order, beside the rollouts.
#[derive(Default)]
pub struct Notices {
    /// For each pool, the last notice and the class that it was about.
    last: RefCell<BTreeMap<PoolId, (NoticeKind, String)>>,
    /// The first is being delivered.
    waiting: Rc<RefCell<VecDeque<(PoolId, Notice)>>>,
    delivery: Cell<Option<Task>>,
}

impl Notices {
    /// Sends the notice, unless it would tell of no change.
    pub fn send(
        &self,
        reporter: &Rc<dyn Reporter>,
        shell: Option<Rc<dyn Checker>>,
        goal: &Goal,
        id: &PoolId,
        notice: Notice,
    ) {
        let Some(command) = &goal.notify else { return };
        if !self.is_news(goal, id, &notice) {
            return;
        }
        self.last.borrow_mut().insert(id.clone(), (notice.notice, notice.class.clone()));
        let Some(shell) = shell else {
            let message = format!("would notify: {}", text(&json!(notice.notice)));
            return reporter.event(Some(id), Event::Step { message });
        };
        let mut waiting = self.waiting.borrow_mut();
        if waiting.len() >= MOST_WAITING {
            let message = format!("a notice is dropped, since {MOST_WAITING} are waiting for --notify");
            return reporter.event(Some(id), Event::Warning { message });
        }
        waiting.push_back((id.clone(), notice));
        if waiting.len() == 1 {
            let delivery = deliver(self.waiting.clone(), shell, command.clone(), reporter.clone());
            self.delivery.set(Some(Task::spawn(delivery)));
        }
    }

    fn is_news(&self, goal: &Goal, id: &PoolId, notice: &Notice) -> bool {
        let last = self.last.borrow();
        let before = last.get(id).map(|(kind, class)| (*kind, *class == notice.class));
        match (before, notice.notice) {
            (Some((kind, true)), now) if kind == now => false,
            // A guard tries a blocked update again and again, and that changes nothing until it gets further.
            (Some((NoticeKind::Blocked, true)), NoticeKind::Started) => !goal.intent.is_guard(),
            // A revert tidies up the zones that the update never reached, too.
            (None | Some((NoticeKind::Finished | NoticeKind::Unjudged, _)), NoticeKind::Finished) => {
                !goal.intent.is_guard()
            }
            _ => true,
        }
    }

    /// A rollout that a person has paused is news again when it goes on.
    pub fn forget(&self, id: &PoolId) {
        self.last.borrow_mut().remove(id);
    }

    pub async fn finish(&self, reporter: &dyn Reporter, is_signalled: bool) {
        let Some(mut delivery) = self.delivery.take() else { return };
        let limit = if is_signalled { LAST_WAIT_AFTER_SIGNAL } else { LAST_WAIT };
        if timeout(limit, delivery.join()).await.is_err() {
            let left = counted(self.waiting.borrow().len(), "notice");
            let message = format!("--notify has not taken {left} in time");
            reporter.event(None, Event::Warning { message });
        }
    }
}

async fn deliver(
    waiting: Rc<RefCell<VecDeque<(PoolId, Notice)>>>,
    shell: Rc<dyn Checker>,
    command: String,
    reporter: Rc<dyn Reporter>,
) {
    let next = || waiting.borrow().front().map(|(id, notice)| (id.clone(), json!(notice)));
    while let Some((id, notice)) = next() {
        if let Err(Mishap { what, last_words }) = shell.notify(&command, &format!("{notice}\n")).await {
            let last_words = last_words.map(|words| format!(": {words}")).unwrap_or_default();
            let message = format!("--notify {what} for the notice {}{last_words}", text(&notice["notice"]));
            reporter.event(Some(&id), Event::Warning { message });
        }
        waiting.borrow_mut().pop_front();
    }
}
