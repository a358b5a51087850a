//! `-A`, and the flags that choose among the namespaces.

use clap::Args;
use clap::builder::ArgPredicate::IsPresent;
use glob::Pattern;

use crate::cli::global::Global;
use crate::model::problem::Problem;
use crate::model::values::namespaces::{NamespaceChoice, parse_pattern};
use crate::model::values::wording::Brief;

#[derive(Args)]
pub struct Namespaces {
    /// The pools of every namespace
    #[arg(short = 'A', long, conflicts_with = "names", help_heading = "Several pools")]
    #[arg(default_value_ifs([("namespaces", IsPresent, "true"), ("exclude_namespaces", IsPresent, "true")]))]
    #[arg(add = Brief("The pools of every namespace"))]
    pub all_namespaces: bool,
    /// Only these namespaces, as names or globs; implies -A. A rollout finishes each entry before it begins the next
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', value_parser = parse_pattern)]
    #[arg(conflicts_with = "names", help_heading = "Several pools")]
    namespaces: Vec<Pattern>,
    /// Not these namespaces, as names or globs; implies -A
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', value_parser = parse_pattern)]
    #[arg(conflicts_with = "names", help_heading = "Several pools")]
    exclude_namespaces: Vec<Pattern>,
}

impl Namespaces {
    pub fn choice(&self) -> NamespaceChoice {
        NamespaceChoice { wanted: self.namespaces.clone(), excluded: self.exclude_namespaces.clone() }
    }

    /// `is_chosen` says whether the flags choose pools at all.
    pub fn check_usage_for_writing(&self, global: &Global, is_chosen: bool) -> Result<(), Problem> {
        if self.all_namespaces && global.namespace.is_some() {
            return Err(Problem::usage("-A is for every namespace and -n for one; leave one of them out"));
        }
        if self.all_namespaces && !is_chosen {
            return Err(Problem::usage("a command that writes needs -l or --all beside -A"));
        }
        Ok(())
    }
}
