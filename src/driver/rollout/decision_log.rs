//! The log of decisions that `-vv` shows: the phase, the counts against the bounds, and why this step and no other.
//!
//! It names objects and never shows the body of a request, which could hold anything that a template does.

use tracing::{Level, debug, enabled};

use crate::model::event::{Event, Scaled};
use crate::model::pool::PoolId;
use crate::model::problem::{counted, list_some, machines};
use crate::plan::step::Action;
use crate::plan::{Decision, Figures, Next};

const TARGET: &str = "mcmctl::decisions";
const NAMES_SHOWN: usize = 3;

#[derive(Default)]
pub struct DecisionLog {
    /// The last decision, if it was to wait. Every change in the pool brings a plan, and most of them say the same.
    last_wait: Option<(String, Option<Figures>)>,
}

impl DecisionLog {
    /// `figures` is called only if someone is listening, as it may walk the pool's machines.
    pub fn note(&mut self, pool: &PoolId, decision: &Decision, figures: impl FnOnce() -> Option<Figures>) {
        if !enabled!(target: TARGET, Level::DEBUG) {
            return;
        }
        let figures = figures();
        let (step, because) = match &decision.next {
            Next::Act(action, because) => (describe(action), *because),

            Next::Wait(wait) => ("wait".to_owned(), &*wait.because),
            Next::End(outcome) => ("end".to_owned(), outcome.message.as_str()),
        };
        let wait = matches!(decision.next, Next::Wait(_)).then(|| (because.to_owned(), figures));
        if wait.is_some() && wait == self.last_wait {
            return;
        }
        self.last_wait = wait;
        debug!(
            target: TARGET,
            %pool,
            phase = decision.phase,
            serving = figures.map(|figures| figures.serving),
            proven = figures.map(|figures| figures.proven),
            floor = figures.map(|figures| figures.floor),
            machines = figures.map(|figures| figures.machines),
            ceiling = figures.map(|figures| figures.ceiling),
            step,
            because,
        );
    }
}

fn describe(action: &Action) -> String {
    match action {
        Action::Write(_, Some(Event::Scale(Scaled { machine_set, from, to }))) => {
            format!("scale {machine_set} from {from} to {to}")
        }
        Action::Write(request, _) => request.to_string(),
        Action::WriteAll(requests, _) => {
            format!("patch {}", list_some(requests.iter().map(|request| request.name.as_str()), NAMES_SHOWN))
        }
        Action::Evict(evictions) => {
            format!("evict {}", list_some(evictions.iter().map(|eviction| eviction.pod.as_str()), NAMES_SHOWN))
        }
        Action::PatchPods(patches) => {
            format!("patch {}", list_some(patches.iter().map(|patch| patch.pod.as_str()), NAMES_SHOWN))
        }
        Action::ReadWorkloads(requests) => {
            list_some(requests.iter().map(|(_, request)| request.to_string()), NAMES_SHOWN)
        }
        Action::Mark(requests) => format!("mark {}", counted(requests.len(), "Node")),
        Action::Look(look) => {
            format!("read {} afresh", list_some(look.nodes.iter().chain(&look.pods).map(String::as_str), NAMES_SHOWN))
        }
        Action::Report(_) => "tell the operator".to_owned(),
        Action::List => "list the pool".to_owned(),
        Action::Check(batch) => format!("check {}", machines(batch.machines.len())),
        Action::Announce(_) => "announce the start".to_owned(),
        Action::CloseBackground(_) => "end the background writes".to_owned(),
        Action::Unmark => "take the marks off the Nodes".to_owned(),
    }
}
