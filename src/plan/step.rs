//! What a step of the planner answers: *act*, *wait, because…* or *done*.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::edit::Edit;
use crate::model::event::{CheckStage, DrainStage, Event};
use crate::model::pods::{Pod, WorkloadId};
use crate::model::request::Request;
use crate::model::values::{Time, duration};

/// Something for the driver to do.
#[derive(Debug)]
pub enum Action {
    /// Send the request, and report the event if it lands.
    Write(Request, Option<Event>),
    /// Send these patches to Machines or to Nodes, in any order, and report the event if they all land.
    WriteAll(Vec<Request>, Option<Event>),
    /// Ask for these evictions, and tell the memory how each has ended.
    Evict(Vec<Eviction>),
    /// Send these patches of Nodes' marks. One that is refused holds up nothing.
    Mark(Vec<Request>),
    /// Send these patches of `--surge-pods`, and tell the memory how each has ended.
    PatchPods(Vec<PodPatch>),
    /// Read these workloads' controllers, and tell the memory what they say.
    ReadWorkloads(Vec<(WorkloadId, Request)>),
    /// List the pool afresh, and then tell the memory that this has happened.
    List,
    /// Read some Pods afresh, and then tell the memory that this has happened.
    Look(Look),
    /// Start the operator's check. The run goes on meanwhile.
    Check(Batch),
    /// Tell the operator that the rollout is under way.
    Announce(Event),
    /// Tell the operator anything else.
    Report(Event),
    /// End the background writes of Node marks, Events and status.
    CloseBackground(Closing),
    /// Take the marks off the Nodes, as far as that can be done in a moment.
    Unmark,
}

#[derive(Clone, Debug)]
pub struct Eviction {
    /// `NAMESPACE/NAME`.
    pub pod: String,
    pub machine: String,
    pub workload: Option<WorkloadId>,
    pub request: Request,
}

#[derive(Clone, Debug)]
pub struct PodPatch {
    /// `NAMESPACE/NAME`.
    pub pod: String,
    pub workload: Option<WorkloadId>,
    /// What the patch does and on which machine, if the operator is to be told.
    pub news: Option<(DrainStage, String)>,
    pub request: Request,
}

/// How the server has answered a patch of a Pod.
pub enum PatchResult {
    Landed,
    /// The Pod has changed, and has been read again.
    Stale,
    /// The same patch may land later.
    Failed(String),
    Refused(String),
}

/// What a decision must not take from a watch, which may have gone silent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Look {
    /// `NAMESPACE/NAME`.
    pub pods: BTreeSet<String>,
    /// Each with all of its Pods.
    pub nodes: BTreeSet<String>,
}

impl Look {
    pub fn at_pods<'a>(pods: impl IntoIterator<Item = &'a Pod>) -> Self {
        Self { pods: pods.into_iter().map(|pod| pod.name().to_owned()).collect(), ..Self::default() }
    }
}

/// New machines, for `--check` or `--verify`.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// The flag that gives the command.
    pub flag: &'static str,
    pub stage: CheckStage,
    pub class: String,
    pub machines: Vec<String>,
    pub nodes: Vec<String>,
    /// The machines that a pass counts for: the new ones for `--check`, and those about to go for `--verify`.
    pub uids: Vec<String>,
    pub timeout: Option<Duration>,
}

/// Why a check has not passed, in words.
#[derive(Clone, Debug)]
pub enum CheckFailure {
    /// It has judged the machines.
    Verdict(String),
    /// Its command was not found or could not be started, which says nothing of the machines.
    NotRun(String),
}

/// How the pool is about to leave our hands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Closing {
    Complete,
    /// It is given back unfinished.
    Released,
    Paused,
    Failed,
}

/// Nothing can be done until the pool changes, or until the given time.
#[derive(Clone, Debug)]
pub struct Wait {
    pub because: Cow<'static, str>,
    pub until: Option<Time>,
    /// The operator has asked for this wait, as for a soak. It is shown in these words, and `--timeout` stands still.
    pub is_by_choice: bool,
    /// When the wait itself is over, if that is known.
    pub ends: Option<Time>,
}

impl Wait {
    pub fn because(because: &'static str) -> Self {
        Self { because: because.into(), until: None, is_by_choice: false, ends: None }
    }

    pub fn by_choice(awaited: &str, end: Time) -> Self {
        Self { until: Some(end), ends: Some(end), ..Self::open_ended(format!("waiting for {awaited}")) }
    }

    /// A wait by choice whose end is not known.
    pub fn open_ended(because: impl Into<Cow<'static, str>>) -> Self {
        Self { because: because.into(), until: None, is_by_choice: true, ends: None }
    }

    /// The words to show, with the time that is left, if the operator has asked for this wait.
    pub fn choice(&self, now: Time) -> Option<String> {
        let countdown = self.ends.map(|end| format!(": {} left", duration::age(end.since(now))));
        self.is_by_choice.then(|| format!("{}{}", self.because, countdown.unwrap_or_default()))
    }

    /// Plans again at this time at the latest.
    pub fn at_most_until(mut self, time: Option<Time>) -> Self {
        self.until = self.until.into_iter().chain(time).min();
        self
    }

    /// One wait that stands for both. It keeps the reason of the one that was chosen and ends first, or else its own.
    pub fn and(self, other: Self) -> Self {
        let other_matters_more = other.is_by_choice && (!self.is_by_choice || other.until < self.until);
        let (kept, dropped) = if other_matters_more { (other, self) } else { (self, other) };
        kept.at_most_until(dropped.until)
    }
}

#[must_use]
#[derive(Debug)]
pub enum Step {
    /// The text says why, for the log of decisions.
    Act(Action, &'static str),
    Wait(Wait),
    Done,
}

impl Step {
    pub fn write(request: Request, because: &'static str) -> Self {
        Self::Act(Action::Write(request, None), because)
    }

    /// A write that the operator is told of.
    pub fn write_and_say(request: Request, message: String, because: &'static str) -> Self {
        Self::Act(Action::Write(request, Some(Event::Step { message })), because)
    }

    /// Writes the edit. The step is done if that would change nothing.
    pub fn edit(edit: Edit, because: &'static str) -> Self {
        edit.request().map_or(Self::Done, |request| Self::write(request, because))
    }

    /// Sends the patches. The step is done if there are no patches.
    pub fn write_all(requests: Vec<Request>, because: &'static str) -> Self {
        if requests.is_empty() { Self::Done } else { Self::Act(Action::WriteAll(requests, None), because) }
    }

    pub fn wait(because: &'static str) -> Self {
        Self::Wait(Wait::because(because))
    }

    /// Waits until `end`. The step is done if there is no such time.
    pub fn wait_until(end: Option<Time>, because: &'static str) -> Self {
        end.map_or(Self::Done, |end| Self::Wait(Wait::because(because).at_most_until(Some(end))))
    }

    pub fn is_done(&self) -> bool {
        matches!(self, Self::Done)
    }

    pub fn acts(&self) -> bool {
        matches!(self, Self::Act(..))
    }

    /// Goes on to a step that has to come after this one.
    pub fn then(self, next: impl FnOnce() -> Self) -> Self {
        if self.is_done() { next() } else { self }
    }

    /// Goes on to a step that need not wait for this one. The two are done when each of them is.
    pub fn meanwhile(self, other: impl FnOnce() -> Self) -> Self {
        match self {
            Self::Act(..) => self,
            Self::Done => other(),
            Self::Wait(wait) => match other() {
                Self::Done => Self::Wait(wait),
                Self::Wait(also) => Self::Wait(wait.and(also)),
                action => action,
            },
        }
    }

    /// Takes a step for each item, none of which need wait for another.
    pub fn for_any<T>(items: impl IntoIterator<Item = T>, mut step: impl FnMut(T) -> Self) -> Self {
        let mut so_far = Self::Done;
        for item in items {
            so_far = so_far.meanwhile(|| step(item));
            if so_far.acts() {
                break;
            }
        }
        so_far
    }

    /// Counts a wait as done, for a step that is only worth taking if it can be taken now.
    pub fn unless_blocked(self) -> Self {
        if self.acts() { self } else { Self::Done }
    }
}
