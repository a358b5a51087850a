//! Which pools a command is about: by their names, by their labels, or all of them.

use clap::Args;
use clap_complete::ArgValueCandidates;

use crate::cli::completion::candidates;
use crate::driver::locate;
use crate::model::pool::{PoolId, PoolName, Snapshot};
use crate::model::problem::Problem;
use crate::model::values::Selector;
use crate::model::values::wording::Brief;

/// Which pools a command is about.
#[derive(Args)]
pub struct Pools {
    /// mcd/NAME, mcs/NAME or NAME
    #[arg(value_name = "POOL", add = ArgValueCandidates::new(candidates::pools))]
    pub names: Vec<PoolName>,
    /// The pools whose labels match, such as zone=a,tier!=gpu
    #[arg(short = 'l', long, value_name = "SELECTOR", conflicts_with_all = ["names", "all"])]
    #[arg(help_heading = "Several pools", add = Brief("The pools whose labels match"))]
    pub selector: Option<Selector>,
    /// Every pool of the namespace
    #[arg(long, conflicts_with = "names", help_heading = "Several pools", add = Brief("Every pool of the namespace"))]
    pub all: bool,
}

impl Pools {
    pub fn by_labels(&self) -> bool {
        self.all || self.selector.is_some()
    }

    pub fn require(&self) -> Result<(), Problem> {
        match self.names.is_empty() && !self.by_labels() {
            true => Err(Problem::usage("name a POOL, or pass -l or --all").hint("`mcmctl get` lists the pools")),
            false => Ok(()),
        }
    }

    /// The pools that `-l` chooses, or all of them.
    pub fn matching(&self, snapshot: &Snapshot) -> Vec<PoolId> {
        locate::select(snapshot, &self.selector.clone().unwrap_or_default())
    }

    pub fn resolve(&self, snapshot: &Snapshot, namespace: &str) -> Result<Vec<PoolId>, Problem> {
        if !self.by_labels() {
            return self.names.iter().map(|name| locate::resolve(snapshot, namespace, name)).collect();
        }
        let pools = self.matching(snapshot);
        if pools.is_empty() { Err(locate::none_matches(Some(namespace), self.selector.as_ref())) } else { Ok(pools) }
    }
}
