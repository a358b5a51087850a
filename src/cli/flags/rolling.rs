//! The flags of every command that replaces machines. Those that are stored as they are given are declared in
//! [`Options`], or by their gate.

use std::time::Duration;

use clap::{ArgMatches, Args, Command, FromArgMatches, ValueHint};
use serde_json::{Map, Value};

use super::holding::Holding;
use crate::model::problem::Problem;
use crate::model::stored::record::Options;
use crate::model::values::blackout::Blackout;
use crate::model::values::duration;
use crate::model::values::text::check_note;
use crate::model::values::window::Window;
use crate::model::values::wording::Brief;
use crate::plan::closure;
use crate::plan::gates::{self, check, verify};
use crate::plan::goal::{Goal, Intent};

#[derive(Args)]
pub struct Rolling {
    #[command(flatten)]
    pub holding: Holding,
    /// Why, for `mcmctl history`
    #[arg(long, value_name = "TEXT", value_parser = check_note, hide_short_help = true)]
    change_cause: Option<String>,
    /// A shell command that gets a line of JSON on its standard input when a rollout starts, stops or ends
    #[arg(long, value_name = "CMD", value_parser = shell_command, value_hint = ValueHint::AnyPath, hide_short_help = true)]
    notify: Option<String>,

    #[command(flatten)]
    options: Options,
    /// A shell command that must succeed for each batch of newly ready machines. It gets MCMCTL_NAMESPACE,
    /// MCMCTL_POOL,
    /// MCMCTL_CLASS, MCMCTL_STAGE, MCMCTL_MACHINES and MCMCTL_NODES, and is never stored
    #[arg(long, value_name = "CMD", value_parser = shell_command, value_hint = ValueHint::AnyPath)]
    #[arg(help_heading = "Gates", add = Brief("A shell command that tests new machines"))]
    check: Option<String>,
    /// A shell command that must succeed with the moved Pods on the new Nodes: on the canary, after its soak, and before
    /// kept machines go. It is run as --check is
    #[arg(long, value_name = "CMD", value_parser = shell_command, value_hint = ValueHint::AnyPath)]
    #[arg(conflicts_with = "no_drain", help_heading = "Gates", add = Brief("A shell command that tests the moved Pods"))]
    verify: Option<String>,

    /// Continue a rollout without its --check, and without its --verify unless that is given again
    #[arg(long, conflicts_with = "check", help_heading = "Gates")]
    skip_check: bool,
    /// Move each old machine's Pods first, and delete the machine only when they are ready elsewhere. This is the
    /// default, unless the strategy is Recreate or the rollout began with --no-drain
    #[arg(long, help_heading = "Pods")]
    drain: bool,
    /// Leave the drains to MCM, which forces them in the end. Nothing then checks that Pods run on the new machines
    #[arg(long, conflicts_with_all = ["drain", "drain_timeout", "keep_drained"], help_heading = "Pods")]
    #[arg(add = Brief("Do not move or check the Pods first"))]
    no_drain: bool,
    /// Start each Deployment's new Pod before its old one is evicted, so that none is ever missing. It changes labels of
    /// the applications' Pods, and needs the role mcmctl-surge-pods
    #[arg(long, conflicts_with = "no_drain", help_heading = "Pods", add = Brief("Start each new Pod before the old one goes"))]
    surge_pods: bool,

    /// Evict each Pod before its replacement starts. This is the default, unless the rollout began with --surge-pods
    #[arg(long, conflicts_with = "surge_pods", help_heading = "Pods")]
    no_surge_pods: bool,

    /// Go on only while this shell command succeeds. It runs before the first change and every few seconds after, and is
    /// never stored
    #[arg(long = "while", value_name = "CMD", value_parser = shell_command, value_hint = ValueHint::AnyPath, help_heading = "Windows")]
    brake: Option<String>,
    /// Continue a rollout without its --while
    #[arg(long, conflicts_with = "brake", help_heading = "Windows")]
    skip_while: bool,
    #[command(flatten)]
    of_gates: GateFlags,
    /// kubectl's. mcmctl watches, and never polls
    #[arg(long, hide = true, value_parser = duration::parse)]
    poll_interval: Option<Duration>,
}

/// An unset variable in a pipeline would otherwise make a check that always passes.
fn shell_command(text: &str) -> Result<String, String> {
    if text.trim().is_empty() { Err("the command is empty".to_owned()) } else { Ok(text.to_owned()) }
}

impl Rolling {
    pub fn check_usage(&self, is_lasting_guard: bool) -> Result<(), Problem> {
        let Options { window, blackout, .. } = &self.options;
        if window.len() > 1 && window.contains(&Window::Any) {
            return Err(Problem::usage("--window any removes the windows, so it cannot stand beside another"));
        }
        if blackout.len() > 1 && blackout.contains(&Blackout::None) {
            return Err(Problem::usage("--blackout none removes the blackouts, so it cannot stand beside another"));
        }
        if is_lasting_guard && self.options.stops_when_closed() {
            return Err(Problem::usage("a guard waits for its window; --when-closed=stop needs --once"));
        }
        Ok(())
    }

    pub fn goal(&self, intent: Intent) -> Goal {
        let drains = self.drain || self.surge_pods || self.options.keep_drained.is_some();
        let options = Options {
            check: self.check.is_some(),
            verify: self.verify.is_some(),
            has_brake: self.brake.is_some(),
            drain: (drains || self.no_drain).then_some(drains),
            surge_pods: (self.surge_pods || self.no_surge_pods).then_some(self.surge_pods),
            of_gates: self.of_gates.0.clone(),
            ..self.options.clone()
        };
        let commands = [(check::FLAG, &self.check), (verify::FLAG, &self.verify), (closure::BRAKE, &self.brake)];
        let commands = commands.into_iter().filter_map(|(flag, command)| Some((flag, command.clone()?))).collect();
        let change_cause = self.change_cause.clone().filter(|cause| !cause.is_empty());
        Goal {
            options,
            commands,
            notify: self.notify.clone(),
            change_cause,
            skip_check: self.skip_check,
            skip_while: self.skip_while,
            ..self.holding.goal(intent)
        }
    }
}

/// The flags of all the gates, as they are stored.
struct GateFlags(Map<String, Value>);

impl Args for GateFlags {
    fn augment_args(command: Command) -> Command {
        gates::own_flags().fold(command, |command, flags| (flags.declare)(command))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for GateFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let of_each_gate: Result<Vec<_>, _> = gates::own_flags().map(|flags| (flags.read)(matches)).collect();
        Ok(Self(of_each_gate?.into_iter().flatten().collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|read| *self = read)
    }
}
