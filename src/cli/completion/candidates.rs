//! The values that completion offers, read from the kubeconfig and the cluster.

use std::rc::Rc;
use std::time::Duration;

use clap::{Arg, Args, FromArgMatches};
use clap_complete::{ArgValueCandidates, CompletionCandidate};

use super::words::typed;
use crate::cli::connect;
use crate::cli::global::Global;
use crate::cluster::{Scope, kubeconfig};
use crate::driver::locate;
use crate::driver::session::Session;
use crate::driver::signals::Signals;
use crate::model::objects::{Kind, Object};
use crate::model::pool::PoolView;
use crate::model::pool::view::all_pools;
use crate::model::problem::Problem;
use crate::model::values::text::inert;
use crate::report::{Console, Mode, Ui};

/// A key press must not hang on a cluster that is out of reach.
const LIMIT: Duration = Duration::from_secs(2);

/// The flags on the command line that choose the cluster.
fn typed_global() -> Global {
    const VALUED: [&str; 7] =
        ["--kubeconfig", "--context", "--namespace", "--as", "--as-group", "--target-kubeconfig", "--target-context"];
    let typed = typed();
    let mut kept = vec![String::new()];
    for (index, word) in typed.iter().enumerate() {
        let (flag, joined) = match word.strip_prefix("-n") {
            Some("") => ("--namespace", None),
            Some(name) => ("--namespace", Some(name.trim_start_matches('='))),
            None => word.split_once('=').map_or((word.as_str(), None), |(flag, value)| (flag, Some(value))),
        };
        let value = joined.or(typed.get(index + 1).map(String::as_str)).filter(|value| !value.is_empty());
        if flag == "--sandbox" {
            kept.push(word.clone());
        } else if let Some(value) = value.filter(|_| VALUED.contains(&flag)) {
            kept.extend([flag.to_owned(), value.to_owned()]);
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

/// Finding these values takes the global flags, so those flags cannot name the functions themselves.
pub fn add_to_global_flag(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "context" | "target_context" => flag.add(ArgValueCandidates::new(contexts)),
        "namespace" => flag.add(ArgValueCandidates::new(namespaces)),
        _ => flag,
    }
}

pub fn classes() -> Vec<CompletionCandidate> {
    names_of(Kind::Class)
}

fn namespaces() -> Vec<CompletionCandidate> {
    names_of(Kind::Namespace)
}

fn contexts() -> Vec<CompletionCandidate> {
    let config = kubeconfig::read(typed_global().kubeconfig.as_deref()).ok().flatten().unwrap_or_default();
    candidates(config.contexts.into_iter().map(|context| context.name))
}

pub fn pools() -> Vec<CompletionCandidate> {
    from_cluster(async |session| {
        let pools = all_pools(&locate::load_pools(session).await?.snapshot());
        // Names without their namespace would only repeat the list, until a letter has been typed.
        let has_begun = typed().last().is_some_and(|word| !word.is_empty());
        let short = pools.iter().filter(|id| has_begun && id.short_name() != id.name);
        let names = pools.iter().map(|id| id.name.as_str()).chain(short.map(|id| id.short_name()));
        Ok(names.map(str::to_owned).chain(pools.iter().map(ToString::to_string)).collect())
    })
}

/// What `status` takes: pools, and Machines or Nodes once their kind has been typed.
pub fn pools_or_named_kind() -> Vec<CompletionCandidate> {
    let names_a_machine = typed().last().is_some_and(|word| word.starts_with("node/") || word.starts_with("mc/"));
    if names_a_machine { machines_or_pools() } else { pools() }
}

/// What `replace` takes: pools once a flag says how to choose in them, and otherwise Machines and their Nodes.
pub fn machines_or_pools() -> Vec<CompletionCandidate> {
    if typed().iter().any(|word| word == "--unhealthy" || word.starts_with("--older-than")) {
        return pools();
    }
    from_cluster(async |session| {
        let mut names = Vec::new();
        for object in session.control.list(&Scope::all(Kind::Machine, &session.namespace)).await? {
            let Object::Machine(machine) = object else { continue };
            names.extend([machine.name().to_owned(), format!("mc/{}", machine.name())]);
            names.extend(machine.node().into_iter().flat_map(|node| [node.to_owned(), format!("node/{node}")]));
        }
        Ok(names)
    })
}

pub fn revisions() -> Vec<CompletionCandidate> {
    from_cluster(async |session| {
        let mirror = locate::load_pools(session).await?;
        let snapshot = mirror.snapshot();
        let pool_named_by = |word: &String| locate::resolve(&snapshot, &session.namespace, &word.parse().ok()?).ok();
        let Some(id) = typed().iter().find_map(pool_named_by) else { return Ok(Vec::new()) };
        let Some(view) = PoolView::of(&snapshot, &id) else { return Ok(Vec::new()) };
        Ok(view.revisions()?.iter().map(|entry| entry.revision.to_string()).collect())
    })
}
