//! Shell completion. The scripts only call back into the program, which answers from the definition and the cluster.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::rc::Rc;
use std::time::Duration;

use clap::{Args, CommandFactory, FromArgMatches, ValueEnum};
use clap_complete::env::{Bash, EnvCompleter, Fish, Powershell, Zsh};
use clap_complete::{CompleteEnv, CompletionCandidate};

use super::global::Global;
use super::{Cli, connect};
use crate::cluster::{Scope, kubeconfig};
use crate::driver::locate;
use crate::driver::session::Session;
use crate::driver::signals::Signals;
use crate::model::objects::kind::Kind;
use crate::model::pool::view::{PoolView, all_pools};
use crate::model::problem::Problem;
use crate::model::values::text::inert;
use crate::report::{Console, Mode, Ui};

const VARIABLE: &str = "MCMCTL_COMPLETE";
/// A key press must not hang on a cluster that is out of reach.
const LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
    Powershell,
}

pub fn script(shell: Shell) -> std::io::Result<String> {
    let completer: &dyn EnvCompleter = match shell {
        Shell::Bash => &Bash,
        Shell::Zsh => &Zsh,
        Shell::Fish => &Fish,
        Shell::Powershell => &Powershell,
    };
    let mut script = Vec::new();
    completer.write_registration(VARIABLE, "mcmctl", "mcmctl", "mcmctl", &mut script)?;
    Ok(String::from_utf8_lossy(&script).into_owned())
}

/// Answers a shell, or kubectl through the link `kubectl_complete-mcm`. Returns whether that was what the call was for.
pub fn answer_if_asked(called: &OsStr, arguments: &[OsString]) -> bool {
    if called != "kubectl_complete-mcm" {
        return CompleteEnv::with_factory(Cli::command).var(VARIABLE).try_complete(arguments, None).unwrap_or(true);
    }
    let candidates =
        clap_complete::engine::complete(&mut Cli::command(), arguments.to_vec(), arguments.len() - 1, None);
    let lines = candidates.iter().flatten().map(|candidate| format!("{}\n", candidate.get_value().display()));
    // The last line is kubectl's directive not to offer file names.
    std::io::stdout().write_all(lines.chain([":4\n".to_owned()]).collect::<String>().as_bytes()).ok();
    true
}

/// The words of the command line that is being completed.
fn typed() -> Vec<String> {
    let words: Vec<String> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    // bash splits `--flag=value` into three words.
    words.join("\0").replace("\0=\0", "=").split('\0').map(str::to_owned).collect()
}

/// The flags among them that choose the cluster.
fn typed_global() -> Global {
    const VALUED: [&str; 6] = ["--kubeconfig", "--context", "--namespace", "-n", "--as", "--as-group"];
    let typed = typed();
    let mut kept = vec![String::new()];
    for (index, word) in typed.iter().enumerate() {
        let (flag, joined) = word.split_once('=').map_or((word.as_str(), None), |(flag, value)| (flag, Some(value)));
        let value = joined.or(typed.get(index + 1).map(String::as_str)).filter(|value| !value.is_empty());
        if flag == "--sandbox" {
            kept.push(word.clone());
        } else if let Some(value) = value.filter(|_| VALUED.contains(&flag)) {
            // The shell has not expanded the words yet.
            let home = value.strip_prefix("~/").zip(std::env::var("HOME").ok());
            kept.extend([
                flag.to_owned(),
                home.map_or_else(|| value.to_owned(), |(rest, home)| format!("{home}/{rest}")),
            ]);
        }
    }
    let matches = Global::augment_args(clap::Command::new("mcmctl")).ignore_errors(true).try_get_matches_from(kept);
    matches.and_then(|matches| Global::from_arg_matches(&matches)).unwrap_or_default()
}

fn candidates(names: impl IntoIterator<Item = String>) -> Vec<CompletionCandidate> {
    names.into_iter().map(|name| CompletionCandidate::new(inert(&name))).collect()
}

/// Any failure just means no candidates.
fn from_cluster(read: impl AsyncFnOnce(&Session) -> Result<Vec<String>, Problem>) -> Vec<CompletionCandidate> {
    let work = async {
        let ui = Rc::new(Ui::new(Console::direct(std::io::sink(), std::io::sink()), Mode::Human, false));
        read(&connect::open(&typed_global(), &ui, Signals::default()).await?.session).await
    };
    let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() else { return Vec::new() };
    let names = tokio::task::LocalSet::new().block_on(&runtime, async { tokio::time::timeout(LIMIT, work).await });
    runtime.shutdown_background();
    candidates(names.ok().and_then(Result::ok).unwrap_or_default())
}

fn names_of(kind: Kind) -> Vec<CompletionCandidate> {
    from_cluster(async |session| {
        let objects = session.control.list(&Scope::all(kind, &session.namespace)).await?;
        Ok(objects.iter().map(|object| object.meta().name.clone()).collect())
    })
}

pub fn classes() -> Vec<CompletionCandidate> {
    names_of(Kind::Class)
}

pub fn namespaces() -> Vec<CompletionCandidate> {
    names_of(Kind::Namespace)
}

pub fn contexts() -> Vec<CompletionCandidate> {
    let config = kubeconfig::read(typed_global().kubeconfig.as_deref()).ok().flatten().unwrap_or_default();
    candidates(config.contexts.into_iter().map(|context| context.name))
}

pub fn pools() -> Vec<CompletionCandidate> {
    from_cluster(async |session| {
        let pools = all_pools(&locate::load_pools(session).await?.snapshot());
        Ok(pools.iter().map(|id| id.name.clone()).chain(pools.iter().map(ToString::to_string)).collect())
    })
}

pub fn revisions() -> Vec<CompletionCandidate> {
    from_cluster(async |session| {
        let mirror = locate::load_pools(session).await?;
        let snapshot = mirror.snapshot();
        let id =
            typed().iter().find_map(|word| locate::resolve(&snapshot, &session.namespace, &word.parse().ok()?).ok());
        let revisions =
            id.as_ref().and_then(|id| PoolView::of(&snapshot, id)).map_or(Ok(Vec::new()), |view| view.revisions())?;
        Ok(revisions.iter().map(|entry| entry.revision.to_string()).collect())
    })
}
