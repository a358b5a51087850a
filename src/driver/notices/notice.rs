//! What a notice says, and which one the start or the end of a run calls for.

use serde::Serialize;

use crate::model::event::{Outcome, Verdict};
use crate::model::pool::PoolId;
use crate::model::stored::record::{Record, StopCause};
use crate::model::values::Time;
use crate::plan::closure::Closure;
use crate::plan::gates;
use crate::plan::run::{Ending, Memory};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum NoticeKind {
    Started,
    AwaitingApproval,
    AwaitingWindow,
    Blocked,
    Failed,
    RolledBack,
    Unjudged,
    Finished,
}

#[derive(Serialize)]
pub struct Notice {
    pub notice: NoticeKind,
    time: Time,
    namespace: String,
    pool: String,
    /// The class that the rollout leads to, or for an abort the one that it leads away from.
    pub class: String,
    cause: String,
    /// When the window opens that the rollout waits for, if that is known.
    #[serde(rename = "opensAt", skip_serializing_if = "Option::is_none")]
    opens_at: Option<Time>,
    /// It is read elsewhere, so it has no flag that names a file or a context.
    next: String,
}

impl Notice {
    fn new(kind: NoticeKind, id: &PoolId, record: &Record, cause: &str, now: Time) -> Self {
        let (namespace, side) = (&id.place.namespace, if record.is_abort() { &record.source } else { &record.target });
        let next = match kind {
            NoticeKind::Started => format!("status {id} --watch"),
            NoticeKind::AwaitingApproval if record.guarded => format!("resume {id}"),
            NoticeKind::AwaitingApproval => {
                let target = if record.nodes_elsewhere { " --target-kubeconfig FILE" } else { "" };
                format!("resume {id}{}{target}", gates::commands_to_repeat(&record.options))
            }
            NoticeKind::AwaitingWindow | NoticeKind::Blocked | NoticeKind::Failed => format!("status {id}"),
            NoticeKind::RolledBack | NoticeKind::Unjudged | NoticeKind::Finished => format!("history {id} --runs"),
        };
        Self {
            notice: kind,
            time: now,
            namespace: namespace.to_string(),
            pool: id.to_string(),
            class: side.template.class().to_owned(),
            cause: cause.to_owned(),
            opens_at: None,
            next: format!("mcmctl -n {namespace} {next}"),
        }
    }

    /// The way back after a failure begins with the news of that failure.
    pub fn of_start(id: &PoolId, record: &Record, now: Time) -> Option<Self> {
        match record.failure() {
            Some(failure) => Some(Self::new(NoticeKind::Failed, id, record, failure, now)),
            None if record.guarded && (record.is_abort() || !record.replaces_machines()) => None,
            None => Some(Self::new(NoticeKind::Started, id, record, &record.describe_change(), now)),
        }
    }

    /// A lock is what a person has done.
    pub fn of_closure(id: &PoolId, record: &Record, closure: &Closure, now: Time) -> Option<Self> {
        let notice =
            Self::new(NoticeKind::AwaitingWindow, id, record, &format!("it waits for {}", closure.awaited()), now);
        closure.counts_as_window().then(|| Self { opens_at: closure.ends(), ..notice })
    }

    /// `record` is the last that the run has seen of its own. There is no notice of what a person has just done.
    pub fn of_end(id: &PoolId, record: &Record, outcome: &Outcome, memory: &Memory, now: Time) -> Option<Self> {
        let is_unjudged = matches!(&memory.ending, Some(Ending::GiveWay(cause)) if cause.leaves_class_unjudged);
        let kind = match (outcome.verdict, memory.halt.as_ref().map(|halt| halt.cause)) {
            _ if is_unjudged => NoticeKind::Unjudged,
            (Verdict::Succeeded, _) => NoticeKind::Finished,
            (Verdict::RolledBack, _) => NoticeKind::RolledBack,
            (Verdict::Failed, Some(StopCause::Failed)) => NoticeKind::Failed,
            (Verdict::Failed, _) => NoticeKind::Blocked,
            (Verdict::Paused, Some(StopCause::Canary)) => NoticeKind::AwaitingApproval,
            _ => return None,
        };
        Some(Self::new(kind, id, record, &outcome.message, now))
    }
}
