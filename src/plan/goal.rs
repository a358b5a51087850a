//! What the operator asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::model::objects::Template;
use crate::model::pool::PoolId;
use crate::model::problem::Exit;
use crate::model::stored::record::{Criteria, Options};
use crate::model::values::Approval;

#[derive(Clone, Debug)]
pub struct Goal {
    /// Tells this run's record and fence from any other's.
    pub run: String,
    pub intent: Intent,
    /// Whose run it is.
    pub user: Option<String>,
    /// The flags that were given.
    pub options: Options,
    /// The shell commands of the gates, by the names of their flags. They are never stored.
    pub commands: BTreeMap<&'static str, String>,
    /// The shell command of `--notify`, which is never stored either.
    pub notify: Option<String>,
    pub change_cause: Option<String>,
    pub skip_check: bool,
    pub skip_while: bool,
    /// How long the run has waited for its first window, which counts for `--deadline`.
    pub waited: Duration,
    pub take_over: bool,
    pub skips_busy: bool,
    pub series: Option<Series>,
    /// The names of the machines whose Nodes match `--node-selector`.
    pub machines_on_selected_nodes: BTreeSet<String>,
    pub allow_managed: bool,
    /// For a bare set: the name of its successor.
    pub new_name: Option<String>,
    /// For a bare set: the label that tells the two sets' machines apart.
    pub label_key: Option<String>,
    /// Whether the cluster has been found to enforce the fence policy.
    pub has_fence_policy: bool,
    /// Whether the command rolls no other pool at the same time.
    pub is_one_at_a_time: bool,
    /// False if `-l` or `--all` has chosen the pool.
    pub is_named: bool,
    /// Whether the command names another cluster for the Nodes.
    pub names_node_cluster: bool,
    /// Whether the run takes place on a copy of the pool, for a dry run. It changes the words of the result, and no decision.
    pub is_rehearsal: bool,
}

impl Goal {
    pub fn new(intent: Intent) -> Self {
        Self {
            run: String::new(),
            user: None,
            skips_busy: false,
            series: None,
            machines_on_selected_nodes: BTreeSet::new(),
            intent,
            options: Options::default(),
            commands: BTreeMap::new(),
            notify: None,
            change_cause: None,
            skip_check: false,
            skip_while: false,
            waited: Duration::ZERO,
            take_over: false,
            allow_managed: false,
            new_name: None,
            label_key: None,
            has_fence_policy: false,
            is_one_at_a_time: true,
            is_named: true,
            names_node_cluster: false,
            is_rehearsal: false,
        }
    }

    /// The words for what has happened, or in a dry run those for what would.
    pub fn tense(&self, real: &'static str, rehearsed: &'static str) -> &'static str {
        if self.is_rehearsal { rehearsed } else { real }
    }
}

#[derive(Clone, Debug)]
pub enum Intent {
    Class(String),
    Manifest(Box<Wanted>),
    Restart(Option<String>),
    /// To this revision. With none: out of an unfinished rollout, or else to the revision before.
    Rollback(Option<u64>),
    /// Out of an unfinished rollout, and nothing else.
    Abort,
    Resume {
        revision: Option<u64>,
        approval: Option<Approval>,
    },
    /// `stale` tidies up after a dead run, and does not count as a person's pause.
    Pause {
        stale: bool,
    },
    Release {
        finish: bool,
    },
    /// A new size for a rollout that has stopped, and is to stay so.
    Scale(Resize),
    /// Some of the machines, with others of the same template.
    Replace(Selection),
    /// Whatever rollout the controller has begun. With `once`, the guard ends when that rollout does.
    Guard {
        once: bool,
    },
}

impl Intent {
    /// Whether the run will replace machines, and not only hand the pool over.
    pub fn rolls(&self) -> bool {
        !matches!(self, Self::Pause { .. } | Self::Release { .. } | Self::Scale(_))
    }

    /// Whether the run takes hold only so as to leave the rollout stopped.
    pub fn leaves_it_stopped(&self) -> bool {
        matches!(self, Self::Pause { .. } | Self::Scale(_))
    }

    pub fn is_guard(&self) -> bool {
        matches!(self, Self::Guard { .. })
    }

    /// Whether it is a guard that outlives its rollouts, and so waits out what would end any other command.
    pub fn is_lasting_guard(&self) -> bool {
        matches!(self, Self::Guard { once: false })
    }

    /// Whether a guard that ends in this way leaves its marks and its holds to the next. Only Ctrl-C means to end guarding.
    pub fn expects_next_guard(&self, exit: Exit) -> bool {
        const SIGINT: u8 = 2;
        self.is_lasting_guard() && exit != Exit::Signal(SIGINT)
    }
}

/// Which machines `replace` is to choose.
#[derive(Clone, Debug)]
pub enum Selection {
    Named {
        /// The names of the Machines. Those that an earlier run has replaced are left out.
        machines: Vec<String>,
        /// The words that they were named with, and those too.
        typed: Vec<String>,
    },
    Matching(Criteria),
}

impl Selection {
    pub fn criteria(&self) -> Option<&Criteria> {
        match self {
            Self::Named { .. } => None,
            Self::Matching(criteria) => Some(criteria),
        }
    }
}

/// What the driver has found out about a `replace --limit`, which would choose further machines each time it was run.
#[derive(Clone, Debug)]
pub struct Series {
    pub id: String,
    /// The pools that it had finished before it was cut short.
    pub finished_pools: Arc<BTreeSet<PoolId>>,
}

/// What `scale` asks for.
#[derive(Clone, Debug)]
pub struct Resize {
    pub replicas: u32,
    /// kubectl's two preconditions.
    pub current_replicas: Option<u32>,
    pub resource_version: Option<String>,
    pub allow_managed: bool,
}

/// What a manifest asks for. All but the template is for bare sets.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    pub template: Template,
    pub name: Option<String>,
    pub generate_name: Option<String>,
    pub replicas: Option<u32>,
    pub selector: Value,
    /// The set's other fields, as a merge patch.
    pub extras: Value,
}
