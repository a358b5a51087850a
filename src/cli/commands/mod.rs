//! The commands, one file each, and what is common to running them.

mod get;
mod guard;
mod history;
mod lock;
mod manifest;
mod pause;
mod release;
mod replace;
mod resume;
mod rollback;
mod rolling_update;
mod scale;
mod status;

use clap::{Subcommand, ValueEnum};
use serde_json::json;

use super::completion::shell::{self, Shell};
use super::flags::holding::Holding;
use super::global::Global;
use super::output::{Format, print};
use crate::cli::flags::rolling::Rolling;
use crate::driver::session::Session;
use crate::model::pool::{PoolId, PoolName};
use crate::model::problem::{Exit, Problem};
use crate::model::stored::record;
use crate::report::{Line, Mode, Ui};

#[derive(Subcommand)]
pub enum Command {
    RollingUpdate(rolling_update::Args),
    Rollback(rollback::Args),
    Replace(replace::Args),
    Guard(guard::Args),
    Scale(scale::Args),
    Pause(pause::Args),
    Resume(resume::Args),
    Release(release::Args),
    Lock(lock::LockArgs),
    Unlock(lock::UnlockArgs),
    Status(status::Args),
    History(history::Args),
    Get(get::Args),
    Manifest(manifest::Args),
    /// Print the completion script for a shell
    #[command(after_help = "Examples:
  # For this bash session
  source <(mcmctl completion bash)

  # For fish, from now on
  mcmctl completion fish > ~/.config/fish/completions/mcmctl.fish")]
    Completion {
        /// The shell
        shell: Shell,
    },
    /// Print mcmctl's version
    #[command(after_help = "Examples:
  # With the version of the data that it stores in clusters
  mcmctl version -o json")]
    Version,
}

impl Command {
    fn rolling(&self) -> Option<&Rolling> {
        match self {
            Self::RollingUpdate(args) => Some(&args.rolling),
            Self::Rollback(args) => Some(&args.rolling),
            Self::Replace(args) => Some(&args.rolling),
            Self::Guard(args) => Some(&args.rolling),
            Self::Resume(args) => Some(&args.rolling),
            _ => None,
        }
    }

    fn holding(&self) -> Option<&Holding> {
        match self {
            Self::Pause(args) => Some(&args.holding),
            Self::Release(args) => Some(&args.holding),
            _ => self.rolling().map(|rolling| &rolling.holding),
        }
    }

    fn locking(&self) -> Option<&lock::Which> {
        match self {
            Self::Lock(args) => Some(&args.which),
            Self::Unlock(args) => Some(&args.which),
            _ => None,
        }
    }

    /// The first pool, as it was typed.
    pub fn first_pool(&self) -> Option<String> {
        let PoolName { kind, name } = match self {
            Self::Scale(args) => args.pools.names.first()?,
            _ if let Some(which) = self.locking() => which.pools.names.first()?,
            _ => self.holding()?.pools.names.first()?,
        };
        Some(kind.map_or_else(|| name.clone(), |kind| PoolId::new(kind, name).to_string()))
    }

    pub fn mode(&self, output: Option<Format>) -> Mode {
        let prints_events = self.holding().is_some() || self.locking().is_some() || matches!(self, Self::Scale(_));
        match output {
            None | Some(Format::Wide) => Mode::Human,
            Some(Format::Json) if prints_events => Mode::Json,
            Some(Format::Name) if prints_events => Mode::Names,
            Some(_) => Mode::Aside,
        }
    }

    /// Whether the command has failed if its output is lost. One that changes a pool has not: the change stands.
    pub fn output_is_result(&self) -> bool {
        match self {
            Self::Scale(args) => args.writing.is_dry(),
            _ if let Some(which) = self.locking() => which.dry_run.is_on(),
            _ => self.holding().is_none_or(|holding| holding.writing.is_dry()),
        }
    }

    /// What clap cannot say, checked before any connection is made.
    pub fn check_usage(&self, global: &Global) -> Result<(), Problem> {
        let formats: &[Format] = match self {
            Self::Get(_) => Format::value_variants(),
            Self::Status(_) | Self::History(_) | Self::Version => &[Format::Json, Format::Yaml],
            Self::Completion { .. } | Self::Manifest(_) => &[],
            _ => &[Format::Json, Format::Name],
        };
        if global.output.is_some_and(|format| !formats.contains(&format)) {
            let names: Vec<String> = formats.iter().map(|format| format!("{format:?}").to_lowercase()).collect();
            let takes = if names.is_empty() { "no -o".to_owned() } else { format!("-o {}", names.join(" or ")) };
            return Err(Problem::usage(format!("this command takes {takes}")));
        }
        if !global.as_group.is_empty() && global.as_user.is_none() {
            return Err(Problem::usage("--as-group needs --as"));
        }
        let is_lasting_guard = matches!(self, Self::Guard(args) if !args.once);
        self.rolling().map_or(Ok(()), |rolling| rolling.check_usage(is_lasting_guard))?;
        match self {
            Self::RollingUpdate(args) => args.check_usage(global),
            Self::Pause(args) => args.check_usage(global),
            Self::Resume(args) => args.check_usage(global),
            Self::Scale(args) => args.check_usage(),
            Self::History(args) => args.check_usage(),
            _ if let Some(which) = self.locking() => which.check_usage(global),
            Self::Replace(args) => args.check_usage(global),
            _ => self.holding().map_or(Ok(()), |holding| holding.pools.require()),
        }
    }

    /// Runs a command that needs no cluster.
    pub fn run_offline(&self, global: &Global, ui: &Ui) -> Option<Result<Exit, Problem>> {
        match self {
            Self::Completion { shell } => match shell::script(*shell) {
                Ok(script) => ui.console.verbatim(&script),
                Err(error) => return Some(Err(Problem::new(error.to_string()))),
            },
            Self::Manifest(args) => ui.console.verbatim(&args.text(global.namespace.as_deref())),
            Self::Version => {
                let version = env!("CARGO_PKG_VERSION");
                let document = json!({"version": version, "storedDataVersion": record::VERSION});
                print(ui, global.output, &document, || vec![Line::plain(format!("mcmctl {version}"))]);
            }
            _ => return None,
        }
        Some(Ok(Exit::Done))
    }

    /// Whether the command may work in other namespaces than the session's, and so opens theirs itself.
    fn opens_its_own_namespaces(&self) -> bool {
        match self {
            Self::RollingUpdate(_) | Self::Get(_) | Self::Status(_) | Self::History(_) => true,
            Self::Lock(_) | Self::Unlock(_) => true,
            Self::Pause(args) => args.everywhere.is_asked_for(),
            Self::Replace(args) => args.everywhere.is_asked_for(),
            Self::Resume(args) => args.everywhere.is_asked_for(),
            _ => false,
        }
    }

    pub async fn run(&self, global: &Global, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        let session = match self.opens_its_own_namespaces() {
            true => session,
            false => &session.in_namespace(&session.namespace).await?,
        };
        match self {
            Self::RollingUpdate(args) => args.run(global, session, ui).await,
            Self::Rollback(args) => args.run(session, ui).await,
            Self::Replace(args) => args.run(session, ui).await,
            Self::Guard(args) => args.run(session, ui).await,
            Self::Scale(args) => args.run(session, ui).await,
            Self::Pause(args) => args.run(session, ui).await,
            Self::Resume(args) => args.run(session, ui).await,
            Self::Release(args) => args.run(session, ui).await,
            Self::Lock(args) => args.run(session, ui).await,
            Self::Unlock(args) => args.which.change(session, ui, None).await,
            Self::Status(args) => args.run(global.output, session, ui).await,
            Self::History(args) => args.run(global.output, session, ui).await,
            Self::Get(args) => args.run(global.output, session, ui).await,
            Self::Manifest(_) | Self::Completion { .. } | Self::Version => {
                self.run_offline(global, ui).unwrap_or(Ok(Exit::Done))
            }
        }
    }
}
