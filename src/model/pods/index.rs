//! A cluster's Pods by Node and by workload, indexed as events arrive so that no plan has to walk them all.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::budget::DisruptionBudget;
use super::needs::Needs;
use super::owner::{WorkloadId, WorkloadName};
use super::pod::{Pod, PodPhase, Shape};
use super::sharing::Shared;
use super::storage::Storage;
use crate::model::values::Time;

/// A Pod as a member of a set that is ordered by name. This saves a copy of the name in each index.
#[derive(Clone, Debug)]
struct ByName(Rc<Pod>);

impl std::borrow::Borrow<str> for ByName {
    fn borrow(&self) -> &str {
        self.0.name()
    }
}

impl Ord for ByName {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.name().cmp(other.0.name())
    }
}

impl PartialOrd for ByName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByName {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ByName {}

type PodSet = BTreeSet<ByName>;

fn members(set: &PodSet) -> impl ExactSizeIterator<Item = &Pod> + Clone {
    set.iter().map(|entry| &*entry.0)
}

/// The Pods of one workload.
#[derive(Clone, Debug, Default)]
pub struct Replicas {
    ready: PodSet,
    /// The terminating ones are among these.
    not_ready: PodSet,
    /// The finished Pods that a kubelet has rejected.
    rejected: PodSet,
}

impl Replicas {
    pub fn ready(&self) -> impl ExactSizeIterator<Item = &Pod> + Clone {
        members(&self.ready)
    }

    /// The Pods that are meant to be ready and are not.
    pub fn starting(&self) -> impl Iterator<Item = &Pod> + Clone {
        members(&self.not_ready).filter(|pod| !pod.is_terminating())
    }

    /// All that have not finished, terminating ones included.
    pub fn unfinished(&self) -> impl Iterator<Item = &Pod> + Clone {
        self.ready().chain(members(&self.not_ready))
    }

    pub fn rejected(&self) -> impl Iterator<Item = &Pod> + Clone {
        members(&self.rejected)
    }

    pub fn name(&self) -> Option<&WorkloadName> {
        self.any()?.shape.workload.as_ref()
    }

    fn any(&self) -> Option<&Pod> {
        self.unfinished().chain(self.rejected()).next()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Pods {
    /// False if the budgets could not be listed.
    pub knows_budgets: bool,
    all: PodSet,
    by_node: HashMap<Box<str>, PodSet>,
    by_workload: BTreeMap<WorkloadId, Replicas>,
    faltering_daemons: PodSet,
    marked: PodSet,
    shapes: Shared<Shape>,
    needs: Shared<Needs>,
    pub budgets: BTreeMap<String, Rc<DisruptionBudget>>,
    pub storage: Storage,
}

impl Pods {
    pub fn get(&self, name: &str) -> Option<&Pod> {
        self.all.get(name).map(|entry| &*entry.0)
    }

    pub fn all(&self) -> impl Iterator<Item = &Pod> {
        members(&self.all)
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a Pod> + Clone + use<'a> {
        self.by_node.get(node).into_iter().flat_map(members)
    }

    /// The Pods that a drain of the Node has to wait for, terminating ones included.
    pub fn to_move<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a Pod> + Clone + use<'a> {
        self.on(node).filter(|pod| pod.has_to_move())
    }

    pub fn workload(&self, id: WorkloadId) -> Option<&Replicas> {
        self.by_workload.get(&id)
    }

    /// The Pods of all workloads that are meant to be ready and are not.
    pub fn starting(&self) -> impl Iterator<Item = &Pod> {
        self.by_workload.values().flat_map(Replicas::starting)
    }

    pub fn has_workloads(&self) -> bool {
        !self.by_workload.is_empty()
    }

    /// The Pods of DaemonSets that have restarted or turned unready, and have not been steady since.
    pub fn faltering_daemons(&self) -> impl Iterator<Item = &Pod> {
        members(&self.faltering_daemons)
    }

    /// The active Pods that have a mark of `--surge-pods`.
    pub fn marked(&self) -> impl Iterator<Item = &Pod> + Clone {
        members(&self.marked)
    }

    pub fn working_count(&self, id: WorkloadId, now: Time) -> u32 {
        self.workload(id).into_iter().flat_map(Replicas::ready).filter(|pod| pod.is_working(now)).count() as u32
    }

    pub fn ready_count(&self, id: WorkloadId) -> u32 {
        self.workload(id).map_or(0, |replicas| replicas.ready.len() as u32)
    }

    pub fn budgets_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a DisruptionBudget> {
        let (namespace, _) = pod.namespace_and_name();
        let from_namespace_on = self.budgets.range(format!("{namespace}/")..).map(|(_, budget)| &**budget);
        let in_namespace = from_namespace_on.take_while(move |budget| budget.namespace() == namespace);
        in_namespace
            .filter(|budget| budget.selector.as_ref().is_some_and(|selector| selector.matches(&pod.shape.labels)))
    }

    pub fn insert(&mut self, mut pod: Rc<Pod>, now: Time) {
        let earlier = self.get(pod.name());
        Rc::make_mut(&mut pod).follow(earlier, now);
        self.put(pod);
    }

    /// Notes that the server has shown the Pod as it is known here, in answer to a request that was sent at this time.
    pub fn confirm(&mut self, name: &str, asked: Time) {
        let has_stayed = |pod: &&Pod| pod.steady_from().is_some() && pod.has_been_ready_long_enough(asked);
        if let Some(steady) = self.get(name).filter(has_stayed).map(Pod::that_has_stayed_ready) {
            self.put(Rc::new(steady));
        }
    }

    fn put(&mut self, mut pod: Rc<Pod>) {
        self.remove(pod.name());
        let shape = &mut Rc::make_mut(&mut pod).shape;
        *shape = self.shapes.get(shape).unwrap_or_else(|| {
            Rc::make_mut(shape).needs = self.needs.share(&shape.needs);
            self.shapes.share(shape)
        });
        if let Some(id) = pod.replica_of().filter(|_| pod.phase != PodPhase::Finished || pod.was_rejected) {
            let replicas = self.by_workload.entry(id).or_default();
            let group = match pod.phase {
                PodPhase::Finished => &mut replicas.rejected,
                _ if pod.is_ready() => &mut replicas.ready,
                _ => &mut replicas.not_ready,
            };
            group.insert(ByName(pod.clone()));
        }
        if pod.daemon_of().is_some() && pod.has_faltered() && !pod.is_steady() && pod.is_active() {
            self.faltering_daemons.insert(ByName(pod.clone()));
        }
        if (pod.taken_out().is_some() || pod.lowered_cost().is_some()) && pod.is_active() {
            self.marked.insert(ByName(pod.clone()));
        }
        self.by_node.entry(pod.node.clone()).or_default().insert(ByName(pod.clone()));
        self.all.insert(ByName(pod));
    }

    pub fn remove(&mut self, name: &str) {
        let Some(ByName(pod)) = self.all.take(name) else { return };
        self.faltering_daemons.remove(name);
        self.marked.remove(name);
        if let Some(on_node) = self.by_node.get_mut(&pod.node) {
            on_node.remove(name);
            if on_node.is_empty() {
                self.by_node.remove(&pod.node);
            }
        }
        if let Some(id) = pod.replica_of()
            && let Some(replicas) = self.by_workload.get_mut(&id)
        {
            replicas.ready.remove(name);
            replicas.not_ready.remove(name);
            replicas.rejected.remove(name);
            if replicas.any().is_none() {
                self.by_workload.remove(&id);
            }
        }
    }
}
