//! What a command can see: the pools, their Nodes, and what explains a machine that is slow to come or go.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;

use super::node_cluster::NodeCluster;
use super::prerequisites::classes;
use super::reporter::Progress;
use super::session::Session;
use crate::cluster::{Mirror, Task};
use crate::driver::prerequisites::fence_policy::FencePolicy;
use crate::driver::reporter::Awaited;
use crate::model::objects::machine::deletion::DeletionStep;
use crate::model::objects::meta::text;
use crate::model::objects::{Kind, Machine};
use crate::model::pool::{PoolId, PoolView};
use crate::model::request::Request;
use crate::model::values::Time;
use crate::plan::diagnose::{
    Cause, LONGEST_SILENCE, PATIENCE, Reason, diagnose, is_deployment_neglected, is_neglected,
};
use crate::plan::run::{Blindness, ClassFaults, Rules, Surroundings};
use crate::plan::step::Wait;

/// A drain that has lasted this long makes it worth asking which budgets block it; and so often again.
const BUDGET_PERIOD: Duration = Duration::from_secs(30);
/// The Lease by which the machine controller elects its leader, in the namespace of its Machines.
const LEADER_LEASE: &str = "machine-controller";

pub struct Observer {
    pub session: Session,
    pub pools: Rc<Mirror>,
    pub node_cluster: NodeCluster,
    /// As of the last probe.
    pub fence_policy: RefCell<FencePolicy>,
    /// Whether this run may mark the Nodes.
    pub marks_nodes: Cell<bool>,
    /// That warning holds for every pool of the run, and is given once.
    pub has_warned_of_empty_canary: Cell<bool>,
    /// How many pools this run is driving at the moment.
    pub pools_in_progress: Cell<u32>,

    class_faults: RefCell<ClassFaults>,
    leader_lost: Cell<Option<Time>>,
    /// When the machine controller was last looked into for each pool.
    controller_read: RefCell<BTreeMap<PoolId, Instant>>,
    /// For each pool that awaits the controller: the sum of its observed generations, and since when it has been that.
    neglected: RefCell<BTreeMap<PoolId, (u64, Instant)>>,
    watches: RefCell<Vec<Task>>,
}

impl Observer {
    pub fn new(session: &Session, pools: Rc<Mirror>) -> Rc<Self> {
        Rc::new(Self {
            session: session.clone(),
            pools,
            node_cluster: NodeCluster::new(&session.target, session.targets.is_some()),
            fence_policy: RefCell::default(),
            marks_nodes: Cell::new(false),
            has_warned_of_empty_canary: Cell::new(false),
            pools_in_progress: Cell::new(0),

            class_faults: RefCell::default(),
            leader_lost: Cell::new(None),
            controller_read: RefCell::default(),
            neglected: RefCell::default(),
            watches: RefCell::default(),
        })
    }

    /// Drops what was noted about a pool that is no longer followed, and about classes that nothing uses.
    pub fn forget(&self, id: &PoolId) {
        self.controller_read.borrow_mut().remove(id);
        self.neglected.borrow_mut().remove(id);
        let pools = self.pools.snapshot();
        self.class_faults.borrow_mut().retain(|class, _| {
            pools.sets.values().any(|set| set.template.class() == class)
                || pools.machines.values().any(|machine| machine.class == *class)
        });
    }

    pub fn has_fence_policy(&self) -> bool {
        *self.fence_policy.borrow() == FencePolicy::Enforced
    }

    /// Lists the Nodes unless that has been tried, and makes sure that they are these pools'.
    pub async fn load_nodes(&self, pools: &[PoolId]) -> Result<(), Blindness> {
        self.node_cluster.load_nodes(&self.pools, pools).await
    }

    /// The same, and then the Pods and the budgets, which are watched with the Nodes.
    pub async fn load_nodes_and_pods(&self, pools: &[PoolId]) -> Result<(), Blindness> {
        self.load_nodes(pools).await?;
        self.node_cluster.load_pods().await
    }

    /// Starts watching what has been loaded, and sits out outages from now on.
    pub fn follow(&self, nodes_too: bool) {
        self.session.control.be_patient();
        self.session.target.be_patient();
        self.watches.borrow_mut().extend(self.pools.follow());
        if nodes_too && self.node_cluster.has_seen_nodes() {
            self.node_cluster.follow()
        } else {
            self.node_cluster.leave_behind()
        }
    }

    /// Reads what could explain the pool's slow machines, unless that has just been done.
    pub async fn look_into_delays(&self, id: &PoolId) {
        self.list_pods_for_slow_drains(id).await;
        if self.controller_read.borrow().get(id).is_none_or(|read| read.elapsed() >= BUDGET_PERIOD) {
            self.look_into_machine_controller(id).await;
        }
    }

    /// Reads the machine controller's Lease if a machine is slow, and the class of each that it has not touched.
    pub async fn look_into_machine_controller(&self, id: &PoolId) {
        let control = &self.session.control;
        let waited = |machine: &Machine| control.now().since(machine.meta.deleted.unwrap_or(machine.meta.created));
        let is_untouched = |machine: &Machine| match machine.deletion_step() {
            Some(step) => step == DeletionStep::NotBegun,
            None => machine.phase.is_empty() && machine.provider_id.is_empty(),
        };
        let (mut is_any_slow, mut suspects) = (false, BTreeSet::new());
        self.pools.view(id, |view| {
            for machine in view.sets.iter().flat_map(|set| set.members.unhealthy().chain(set.members.leaving())) {
                is_any_slow |= waited(machine) >= LONGEST_SILENCE;
                if waited(machine) >= PATIENCE && is_untouched(machine) {
                    suspects.insert(machine.class.clone());
                }
            }
            // A fault that was found earlier may have been mended since.
            let classes = view.sets.iter().map(|set| set.set.template.class());
            suspects.extend(classes.filter(|class| self.class_faults.borrow().contains_key(*class)).map(str::to_owned));
        });
        if !is_any_slow && suspects.is_empty() && self.leader_lost.get().is_none() {
            return;
        }
        self.controller_read.borrow_mut().insert(id.clone(), Instant::now());
        for class in suspects {
            self.look_into_class(class).await;
        }
        let lease = control.find(&Request::get(Kind::Lease, &self.session.namespace, LEADER_LEASE)).await;
        let renewed = lease.ok().flatten().and_then(|lease| Time::parse(text(&lease["spec"]["renewTime"])));
        self.leader_lost.set(renewed.filter(|renewed| control.now().since(*renewed) >= LONGEST_SILENCE));
    }

    /// Gardener deletes the old class when it hibernates a shoot in mid-update, and no machine is left to show that.
    pub async fn look_into_source_class(&self, id: &PoolId) {
        let source_without_machines = |view: &PoolView| {
            let record = view.record.filter(|_| view.old_sets().all(|old| old.healthy() == 0))?;
            Some(record.source.template.class().to_owned())
        };
        if let Some(class) = self.pools.view(id, source_without_machines).flatten() {
            self.look_into_class(class).await;
        }
    }

    async fn look_into_class(&self, class: String) {
        match classes::fault(&self.session, &class).await {
            Some(fault) => self.class_faults.borrow_mut().insert(class, fault),
            None => self.class_faults.borrow_mut().remove(&class),
        };
    }

    async fn list_pods_for_slow_drains(&self, id: &PoolId) {
        let now = self.session.control.now();
        let slow = self.pools.view(id, |view| {
            let mut began =
                view.sets.iter().flat_map(|set| set.members.leaving()).filter_map(|machine| machine.meta.deleted);
            began.any(|began| now.since(began) >= BUDGET_PERIOD)
        });
        if slow == Some(true) {
            self.node_cluster.list_pods().await;
        }
    }

    /// Reads the pool, or `None` if it is gone, together with its surroundings.
    pub fn look<T>(&self, id: &PoolId, read: impl FnOnce(Option<&PoolView>, Surroundings) -> T) -> T {
        let (pools, class_faults) = (self.pools.snapshot(), self.class_faults.borrow());
        self.node_cluster.look(|nodes, pods| {
            let around =
                Surroundings { nodes, pods, class_faults: Some(&class_faults), leader_lost: self.leader_lost.get() };
            read(PoolView::of(&pools, id).as_ref(), around)
        })
    }

    /// What the pool is waiting for. `overdue` says that the controller has had time to act.
    pub fn causes(&self, id: &PoolId, overdue: bool) -> Vec<Cause> {
        let causes = self.look(id, |view, around| {
            let rules = Rules::new(view?, view?.record).ok()?;
            Some(diagnose(view?, &rules, around, overdue, self.session.control.now()))
        });
        causes.unwrap_or_default()
    }

    /// Whether the controller has left the pool unattended, without a sign of life, for longer than it ever needs.
    fn is_overdue(&self, id: &PoolId) -> bool {
        let signs_of_life = self.pools.view(id, |view| {
            let unseen = is_deployment_neglected(view);
            let observed = view.sets.iter().filter_map(|set| set.set.status()["observedGeneration"].as_u64());
            (unseen || view.sets.iter().copied().any(is_neglected)).then(|| observed.sum::<u64>())
        });
        let mut neglected = self.neglected.borrow_mut();
        let before = neglected.remove(id);
        let Some(signs) = signs_of_life.flatten() else { return false };
        let since = before.filter(|(earlier, _)| *earlier == signs).map_or_else(Instant::now, |(_, since)| since);
        neglected.insert(id.clone(), (signs, since));
        since.elapsed() >= PATIENCE
    }

    pub fn progress(&self, id: &PoolId, wait: Option<&Wait>) -> Option<Progress> {
        let (counts, bounds) =
            self.pools.view(id, |view| Some((view.counts(), Rules::new(view, view.record).ok()?.bounds)))??;
        let causes = self.causes(id, self.is_overdue(id));
        let grave = causes.first().filter(|cause| cause.reason < Reason::NodeNotReady);
        let choice = wait.and_then(|wait| Some((wait.because.to_string(), wait.choice(self.session.control.now())?)));
        let (subject, awaited) = match (grave, choice, causes.first()) {
            (Some(cause), ..) | (None, None, Some(cause)) => {
                // A run warns by itself when a Pod's start has turned into trouble, so the wait is still the same one.
                let reason =
                    if cause.reason == Reason::WorkloadNotReady { Reason::WorkloadStarting } else { cause.reason };
                (Awaited::Cause(reason, cause.machines.clone()), cause.message.clone())
            }
            (None, Some((reason, with_countdown)), _) => (Awaited::Choice(reason), with_countdown),
            (None, None, None) => {
                (Awaited::Cause(Reason::Controller, Vec::new()), "waiting for the controller".to_owned())
            }
        };
        let drain = causes.iter().find(|cause| matches!(cause.reason, Reason::EvictionBlocked | Reason::Evicting));
        let drain = drain.map(|cause| cause.message.clone()).filter(|drain| *drain != awaited);
        Some(Progress {
            counts,
            bounds,
            subject,
            awaited,
            drain,
            is_trouble: grave.is_some(),
            time_left: None,
            is_standing_by: false,
        })
    }
}
