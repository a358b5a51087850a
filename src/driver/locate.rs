//! Finds the pools that a command names.

use std::collections::BTreeMap;
use std::rc::Rc;

use glob::Pattern;

use super::session::Session;
use crate::cluster::{ApiResult, Mirror, Scope};
use crate::model::event::Event;
use crate::model::objects::{Kind, Machine, PoolObject};
use crate::model::pool::view::all_pools;
use crate::model::pool::{MachineName, Place, PoolId, PoolKind, PoolName, PoolView, SetView, Snapshot};
use crate::model::problem::Problem;
use crate::model::stored::history::History;
use crate::model::values::Selector;
use crate::model::values::namespaces::NamespaceChoice;

/// Lists the namespace's deployments and sets.
pub async fn load_pools(session: &Session) -> ApiResult<Rc<Mirror>> {
    let mirror = Mirror::of_pools(&session.control, session.place());
    mirror.load(Kind::Deployment, Selector::default()).await?;
    mirror.load(Kind::Set, Selector::default()).await?;
    ask_for_node_cluster_if_needed(session, &mirror.snapshot());

    Ok(mirror)
}

/// Lists the deployments and sets of the chosen namespaces, in the order of the choice and then of their names.
pub async fn load_pools_in(session: &Session, choice: &NamespaceChoice) -> Result<Vec<Snapshot>, Problem> {
    let empty = |namespace: &String| Snapshot::at(Place::new(&session.server, namespace));
    let mut snapshots = BTreeMap::new();
    for kind in [Kind::Deployment, Kind::Set] {
        for object in session.control.list(&Scope::all(kind, "")).await? {
            let snapshot = snapshots.entry(object.meta().namespace.clone()).or_insert_with_key(empty);
            snapshot.update(kind, object, session.control.now());
        }
    }
    check_choice(session, choice, &Vec::from_iter(snapshots.keys().map(String::as_str)))?;
    let mut chosen: Vec<Snapshot> = snapshots.into_values().collect();
    chosen.retain(|snapshot| choice.stage_of(&snapshot.place.namespace).is_some());
    chosen.sort_by_key(|snapshot| choice.stage_of(&snapshot.place.namespace));
    Ok(chosen)
}

/// An entry that matches nothing is most likely a typo. An excluded shoot may also have been deleted since.
pub fn check_choice(session: &Session, choice: &NamespaceChoice, namespaces: &[&str]) -> Result<(), Problem> {
    let is_idle = |pattern: &&Pattern| !namespaces.iter().any(|namespace| pattern.matches(namespace));
    if let Some(pattern) = choice.wanted.iter().find(is_idle) {
        let problem = Problem::new(format!("no namespace that has pools matches {pattern}"));
        return Err(problem.suggest(pattern.as_str(), namespaces.iter().copied()));
    }
    for pattern in choice.excluded.iter().filter(is_idle) {
        let message = format!("--exclude-namespaces {pattern} matches no namespace that has pools");
        session.reporter.event(None, Event::Warning { message });
    }
    Ok(())
}

/// Lists the Machines, once: one pool's by its selector, or the namespace's for several pools to share.
pub async fn load_machines(mirror: &Mirror, pools: &[PoolId]) -> ApiResult<()> {
    if mirror.has_loaded_all(Kind::Machine) {
        return Ok(());
    }
    let selector = match pools {
        [only] => mirror.view(only, |view| view.machine_selector()),
        _ => None,
    };
    mirror.load(Kind::Machine, selector.unwrap_or_default()).await
}

/// Finds the pool that a user has named, with or without its namespace in front.
pub fn resolve(snapshot: &Snapshot, namespace: &str, typed: &PoolName) -> Result<PoolId, Problem> {
    resolve_exactly(snapshot, namespace, &in_full(snapshot, namespace, typed))
}

/// Puts the namespace in front of the name, as Gardener does, if only that makes it a name that is or was in use.
pub fn in_full(snapshot: &Snapshot, namespace: &str, typed: &PoolName) -> PoolName {
    let is_known = |wanted: &PoolName| {
        let is_deployment = snapshot.deployments.contains_key(&wanted.name);
        let is_set = PoolView::of(snapshot, &snapshot.place.pool(PoolKind::Bare, &wanted.name)).is_some();
        match wanted.kind {
            Some(PoolKind::Deployment) => is_deployment,
            None if is_deployment => true,
            _ => is_set || successor(snapshot, wanted).is_some(),
        }
    };
    let long = typed.with_prefix(namespace);
    if !is_known(typed) && is_known(&long) { long } else { typed.clone() }
}

pub fn resolve_exactly(snapshot: &Snapshot, namespace: &str, wanted: &PoolName) -> Result<PoolId, Problem> {
    let name = &wanted.name;
    let owner = snapshot.sets.get(name).and_then(|set| set.owner());
    let exists =
        |id: &PoolId| (id.kind == PoolKind::Deployment || owner.is_none()) && PoolView::of(snapshot, id).is_some();
    let kinds = [PoolKind::Deployment, PoolKind::Bare]
        .into_iter()
        .filter(|kind| wanted.kind.is_none_or(|asked| asked == *kind));
    let mut found: Vec<PoolId> = kinds.map(|kind| snapshot.place.pool(kind, name)).filter(exists).collect();
    if found.len() > 1 {
        return Err(Problem::new(format!("both mcd/{name} and mcs/{name} exist; say which")));
    }
    if let Some(id) = found.pop() {
        return Ok(id);
    }
    if let Some(owner) = owner.filter(|_| wanted.kind != Some(PoolKind::Deployment)) {
        return Err(owned(name, &owner.kind, &owner.name));
    }
    let shown = wanted.kind.map_or_else(|| name.clone(), |kind| snapshot.place.pool(kind, name).to_string());
    let problem = Problem::new(format!("there is no pool {shown} in the namespace {namespace}"));
    let pools = all_pools(snapshot);
    if let Some(other) = successor(snapshot, wanted).or_else(|| pools.iter().find(|id| id.name == *name).cloned()) {
        return Err(problem.hint(format!("did you mean {other}?")));
    }
    // A typo in a short name is nearest to another short name.
    let is_short = !name.starts_with(&format!("{namespace}-"));
    let known = pools.iter().map(|id| if is_short { id.short_name() } else { &id.name });
    Err(match pools.is_empty() {
        true => problem.hint("it has no pools at all; see `mcmctl get -A`"),
        false => problem.suggest(name, known),
    })
}

fn owned(set: &str, kind: &str, owner: &str) -> Problem {
    let problem = Problem::new(format!("mcs/{set} belongs to the {kind} {owner}, which would undo any change"));
    problem
        .hint(format!("run the command on mcd/{owner}; for its size that is `mcmctl scale mcd/{owner} --replicas N`"))
}

/// The set that a finished rollout put in this one's place.
pub fn successor(snapshot: &Snapshot, wanted: &PoolName) -> Option<PoolId> {
    let in_use = snapshot.sets.get(&wanted.name).is_some_and(|set| SetView::new(snapshot, set).is_live());
    let id = snapshot.place.pool(PoolKind::Bare, &wanted.name);
    let rolling = PoolView::of(snapshot, &id).is_some_and(|view| view.record.is_some());
    let deployment =
        wanted.kind.map_or(snapshot.deployments.contains_key(&wanted.name), |kind| kind == PoolKind::Deployment);
    if in_use || rolling || deployment {
        return None;
    }
    let follows = |history: History| history.predecessor.as_ref() == Some(&wanted.name);
    let set = snapshot.sets.values().find(|set| History::stored(set).is_ok_and(follows))?;
    Some(snapshot.place.pool(PoolKind::Bare, set.name()))
}

/// The pools whose labels match, by name.
pub fn select(snapshot: &Snapshot, selector: &Selector) -> Vec<PoolId> {
    let matches = |id: &PoolId| PoolView::of(snapshot, id).is_some_and(|view| selector.matches(&view.head.meta.labels));
    all_pools(snapshot).into_iter().filter(matches).collect()
}

/// The Machine that has this name, or whose Node has it, with its pool. The Machines have to be loaded.
///
/// As with a pool, the name may lack the namespace in front.
pub fn machine<'a>(snapshot: &'a Snapshot, wanted: &MachineName) -> Result<(PoolId, &'a Machine), Problem> {
    let (name, namespace) = (wanted.name.as_str(), &snapshot.place.namespace);
    let may_be = |kind| wanted.kind.is_none_or(|asked| asked == kind);
    let names_of = |machine: &'a Machine| {
        let own = Some(machine.name()).filter(|_| may_be(Kind::Machine));
        own.into_iter().chain(machine.node().filter(|_| may_be(Kind::Node)))
    };
    let all = || snapshot.machines.values().map(Rc::as_ref);
    let called = |name: &str| all().filter(|machine| names_of(machine).any(|own| own == name)).collect::<Vec<_>>();
    let mut found = called(name);
    if found.is_empty() {
        found = called(&format!("{namespace}-{name}"));
    }
    // A cloud may give a new Node the name of one that is on its way out.
    if found.iter().any(|machine| !machine.is_leaving()) {
        found.retain(|machine| !machine.is_leaving());
    }
    let machine = match found.as_slice() {
        [] => {
            let what = wanted.kind.map_or("Machine or Node", Kind::name);
            let problem = Problem::new(format!("there is no {what} {name} in the pools of the namespace {namespace}"));
            return Err(problem.suggest(name, all().flat_map(names_of)));
        }
        [only] => *only,
        [first, second, ..] => {
            return Err(Problem::new(format!(
                "{name} could mean mc/{} or mc/{}; say which",
                first.name(),
                second.name()
            )));
        }
    };
    let set_name = machine.meta.controller().map(|set| set.name.as_str()).or(machine.detached_from());
    let set = set_name.and_then(|set| snapshot.sets.get(set));
    let set = set.ok_or_else(|| Problem::new(format!("the Machine {} belongs to no pool", machine.name())))?;
    let pool = match set.owner() {
        Some(deployment) => snapshot.place.pool(PoolKind::Deployment, &deployment.name),
        None => snapshot.place.pool(PoolKind::Bare, set.name()),
    };
    Ok((pool, machine))
}

fn ask_for_node_cluster_if_needed(session: &Session, snapshot: &Snapshot) {
    let deployments = snapshot.deployments.values().map(|deployment| &deployment.0);
    let mut records =
        deployments.chain(snapshot.ownerless_sets().map(|set| &set.0)).filter_map(PoolObject::readable_record);
    if session.targets.is_none() && records.any(|record| record.nodes_elsewhere) {
        session.reporter.ask_for_node_cluster();
    }
}

/// The error of `-l` or `--all` when they choose nothing in this namespace, or in any.
pub fn none_matches(namespace: Option<&str>, selector: Option<&Selector>) -> Problem {
    let which = selector.map(|selector| format!(" that matches {selector}")).unwrap_or_default();
    Problem::new(match namespace {
        Some(namespace) => format!("the namespace {namespace} has no pool{which}"),
        None => format!("no namespace has a pool{which}"),
    })
}
