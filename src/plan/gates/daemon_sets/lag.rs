//! The DaemonSets' Pods that do not work on the new Nodes.

use crate::model::objects::Machine;
use crate::model::pods::{Pod, Pods};
use crate::model::pool::{PoolView, SetView};
use crate::model::stored::record::Record;
use crate::model::values::Time;
use crate::plan::ledger::words::{LONGEST_START, describe_pod};

/// A DaemonSet's Pod that a new machine waits for.
#[derive(Clone, Copy)]
pub struct Lag<'a> {
    pub machine: &'a Machine,
    pub pod: &'a Pod,
}

impl Lag<'_> {
    /// Whether it is more than a Pod's ordinary start.
    pub fn is_trouble(self, now: Time) -> bool {
        let is_late = !self.pod.is_ready() && now.since(self.pod.meta.created) >= LONGEST_START;
        self.pod.has_faltered() || is_late
    }

    pub fn describe(self) -> String {
        let name = self.pod.daemon_of().map(ToString::to_string).unwrap_or_default();
        format!("{name} was Ready on the old Nodes; {}", describe_pod(self.pod))
    }

    /// The Pods of the same DaemonSet on the machines that were there before the rollout.
    pub fn old_siblings<'a>(self, view: &PoolView<'a>, record: &Record, pods: &'a Pods) -> Vec<&'a Pod> {
        let on_old_nodes = old_machines(view, record).flat_map(|machine| daemons_on(pods, machine));
        on_old_nodes.filter(|sibling| sibling.daemon_of() == self.pod.daemon_of()).collect()
    }

    /// A DaemonSet that has broken on the old Nodes too says nothing about the class.
    pub fn lies_with_class(self, view: &PoolView, record: &Record, pods: &Pods) -> bool {
        let has_broken = |sibling: &&Pod| sibling.has_faltered() && !sibling.is_ready();
        let siblings = self.old_siblings(view, record, pods);
        let is_another_version = |sibling: &&Pod| sibling.template() != self.pod.template();
        !siblings.iter().any(has_broken) && (siblings.is_empty() || !siblings.iter().all(is_another_version))
    }
}

pub fn new_machines<'a>(view: &PoolView<'a>, record: &Record) -> impl Iterator<Item = &'a Machine> {
    let healthy = view.target.into_iter().flat_map(|target| target.members.healthy());
    healthy.filter(|machine| !record.is_bystander(machine))
}

/// The healthy machines that were there before. A canary that was given up shows nothing of how things should be.
pub fn old_machines<'a>(view: &PoolView<'a>, record: &Record) -> impl Iterator<Item = &'a Machine> {
    let is_source = |old: &SetView| old.set.template.same_machines(&record.source.template);
    let proven_sets = view.old_sets().filter(move |old| is_source(old) || !old.set.was_given_up());
    proven_sets.flat_map(|old| old.members.healthy())
}

pub fn daemons_on<'a>(pods: &'a Pods, machine: &Machine) -> impl Iterator<Item = &'a Pod> + Clone + use<'a> {
    let on_node = machine.node().map(|node| pods.on(node)).into_iter().flatten();
    on_node.filter(|pod| pod.daemon_of().is_some() && !pod.is_terminating())
}

pub fn counts(record: &Record, pod: &Pod) -> bool {
    pod.daemon_of().is_some_and(|name| record.daemon_sets.contains(&name.id()))
}

/// What the machine waits for. A Pod that has faltered has to be steady on any machine.
pub fn on<'a>(record: &Record, pods: &'a Pods, machine: &'a Machine, has_to_be_steady: bool) -> Vec<Lag<'a>> {
    let works = |pod: &Pod| if has_to_be_steady || pod.has_faltered() { pod.is_steady() } else { pod.is_ready() };
    let lagging = daemons_on(pods, machine).filter(|pod| !works(pod) && counts(record, pod));
    lagging.map(|pod| Lag { machine, pod }).collect()
}
