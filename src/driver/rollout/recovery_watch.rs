//! Under `--no-drain`: warns of workloads that do not recover on the new Nodes.
//!
//! It runs beside the rollout, which never waits for it, and it changes no decision.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::cluster::Task;
use crate::driver::observer::Observer;
use crate::model::objects::Machine;
use crate::model::pods::{Pods, WorkloadId, WorkloadName};
use crate::model::pool::{PoolId, PoolView};
use crate::model::stored::record::Record;
use crate::plan::displaced::{Displaced, Shortfall};

/// A Pod gets this long to start before its workload is worth a warning.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long the result may wait for a last look at the Pods.
const LAST_LOOK_LIMIT: Duration = Duration::from_secs(15);
/// A bad image breaks every workload, and the first few tell the story.
const WORKLOADS_NAMED: usize = 5;
const EMPTY_CANARY: &str = "the canary carries no workload: under --no-drain nothing waits for Pods to run on it, so it \
    can pass on Nodes where none starts";

pub struct RecoveryWatch {
    state: Rc<State>,
    task: Task,
}

struct State {
    observer: Rc<Observer>,
    label: PoolId,
    /// The name that the pool goes by, which a bare set changes.
    id: RefCell<PoolId>,
    old_nodes: HashSet<String>,
    displaced: OnceCell<Displaced>,
    /// The workloads that have been warned of, and have not recovered since.
    warned: RefCell<BTreeMap<WorkloadId, WorkloadName>>,
    /// What the latest look found.
    shortfalls: RefCell<Vec<Shortfall>>,
}

fn nodes_of<'a>(machines: impl Iterator<Item = &'a Machine>) -> HashSet<String> {
    machines.filter(|machine| !machine.is_leaving()).filter_map(Machine::node).map(str::to_owned).collect()
}

impl RecoveryWatch {
    /// Starts one, unless the rollout drains, replaces nothing, or does not know the cluster that its Nodes are in.
    pub fn start(observer: &Rc<Observer>, id: &PoolId, record: &Record) -> Option<Self> {
        if record.options.drains() || !observer.node_cluster.has_seen_nodes() {
            return None;
        }
        let old_nodes = observer.pools.view(id, |view| nodes_of(view.retired_by(record)));
        let state = Rc::new(State {
            observer: observer.clone(),
            label: id.clone(),
            id: RefCell::new(id.clone()),
            old_nodes: old_nodes.filter(|nodes| !nodes.is_empty())?,
            displaced: OnceCell::new(),
            warned: RefCell::default(),
            shortfalls: RefCell::default(),
        });
        let has_canary = record.at_canary() && !record.is_abort();
        Some(Self { task: Task::spawn(state.clone().keep_looking(has_canary)), state })
    }

    /// The hints for the result of a run that has ended with the pool under this name.
    pub async fn finish(self, id: &PoolId) -> Vec<String> {
        let Self { state, task } = self;
        drop(task);
        state.id.replace(id.clone());
        let signals = &state.observer.session.signals;
        if state.displaced.get().is_some() && state.has_lost_a_node() && signals.first().is_none() {
            tokio::select! {
                biased;
                _ = signals.wait() => {}
                listed = timeout(LAST_LOOK_LIMIT, state.observer.node_cluster.list_pods_unless_younger_than(Duration::ZERO)) => {
                    if listed.is_ok() {
                        state.with_pods(|pods| state.examine(pods));
                    }
                }
            }
        }
        let shortfalls = state.shortfalls.take();
        let mut hints: Vec<String> = shortfalls.iter().take(WORKLOADS_NAMED).map(describe).collect();
        let left_out = shortfalls.len().saturating_sub(WORKLOADS_NAMED);
        if left_out > 0 {
            hints.push(format!("{left_out} more workloads have not recovered either"));
        }
        if shortfalls.iter().any(|shortfall| shortfall.waited >= PATIENCE) {
            hints.push("without --no-drain a rollout stops for that, and keeps the old machines".to_owned());
        }
        hints
    }
}

fn describe(Shortfall { name, waited, detail, .. }: &Shortfall) -> String {
    let yet = if *waited < PATIENCE { " yet" } else { "" };
    format!("{name} has not recovered on the new Nodes{yet}: {detail}")
}

impl State {
    async fn keep_looking(self: Rc<Self>, has_canary: bool) {
        let (cluster, session) = (&self.observer.node_cluster, &self.observer.session);
        cluster.list_pods().await;
        let displaced = self.with_pods(|pods| Displaced::from_nodes(&self.old_nodes, pods));
        let Some(displaced) = displaced.filter(|displaced| !displaced.is_empty()) else { return };
        self.displaced.get_or_init(|| displaced);
        if has_canary && !self.observer.has_warned_of_empty_canary.replace(true) {
            session.warn(Some(&self.label), EMPTY_CANARY.to_owned());
        }
        loop {
            sleep(cluster.period()).await;
            if !self.has_lost_a_node() {
                continue;
            }
            cluster.list_pods().await;
            self.with_pods(|pods| {
                self.examine(pods);
                self.report(pods);
            });
        }
    }

    fn with_pods<T>(&self, read: impl FnOnce(&Pods) -> T) -> Option<T> {
        self.observer.node_cluster.look(|_, pods| pods.last_seen().map(read))
    }

    fn view<T>(&self, read: impl FnOnce(&PoolView) -> T) -> Option<T> {
        let id = self.id.borrow().clone();
        self.observer.pools.view(&id, |view| {
            self.id.replace(view.lasting_id());
            read(view)
        })
    }

    /// Until an old machine goes, no Pod has been moved, and there is nothing to look for.
    fn has_lost_a_node(&self) -> bool {
        let living = self.view(|view| nodes_of(view.machines()));
        living.is_some_and(|living| !self.old_nodes.is_subset(&living))
    }

    fn examine(&self, pods: &Pods) {
        let Some(displaced) = self.displaced.get() else { return };
        let mut new_nodes = self.view(|view| nodes_of(view.machines())).unwrap_or_default();
        new_nodes.retain(|node| !self.old_nodes.contains(node));
        self.shortfalls.replace(displaced.shortfalls(&new_nodes, pods, self.observer.session.target.now()));
    }

    fn report(&self, pods: &Pods) {
        let (session, mut warned) = (&self.observer.session, self.warned.borrow_mut());
        let has_recovered = |workload| self.displaced.get().is_some_and(|before| before.has_recovered(workload, pods));
        for (_, name) in warned.extract_if(.., |workload, _| has_recovered(*workload)) {
            session.say(Some(&self.label), format!("{name} has recovered"));
        }
        for shortfall in self.shortfalls.borrow().iter().filter(|shortfall| shortfall.waited >= PATIENCE) {
            if warned.len() < WORKLOADS_NAMED && warned.insert(shortfall.workload, shortfall.name.clone()).is_none() {
                session.warn(Some(&self.label), describe(shortfall));
            }
        }
    }
}
