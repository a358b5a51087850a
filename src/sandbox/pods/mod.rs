//! What runs on the Nodes: models of the scheduler, the kubelets, the workloads' controllers and the budget controller.
//!
//! They share one task. Each change in the store is entered in the census and puts chores on an agenda, so the cost
//! follows the number of changes and not the size of the cluster.

mod agenda;
mod budgets;
mod census;
pub mod fields;
pub mod kubelet;
mod scheduler;
pub mod workloads;

use std::rc::Rc;

use serde_json::Value;
use tokio::sync::mpsc;

use self::agenda::{Agenda, Chore};
use self::budgets::Coverage;
use self::census::Census;
use self::fields::{key_of, request};
use self::workloads::PodControllers;
use super::cloud::Climate;
use super::server::store::Entry;
use super::{CONTROLLER_DELAY, Sandbox};
use crate::cluster::Task;
use crate::model::objects::Kind;
use crate::model::request::Verb;

/// In the order in which they are first taken in.
const KINDS: [Kind; 6] =
    [Kind::Node, Kind::Budget, Kind::Pod, Kind::AppDeployment, Kind::StatefulSet, Kind::ReplicaSet];

struct Kubernetes {
    sandbox: Sandbox,
    /// The namespace of the Machines.
    namespace: String,
    climate: Climate,
    census: Census,
    workloads: PodControllers,
    coverage: Coverage,
    agenda: Agenda,
}

/// Starts the models, unless the cluster has no Pod. They run until the task is dropped.
pub fn start(sandbox: &Sandbox, namespace: &str, climate: &Climate) -> Option<Task> {
    sandbox.store().shared(Kind::Pod).next()?;
    let mut kubernetes = Kubernetes {
        sandbox: sandbox.clone(),
        namespace: namespace.to_owned(),
        climate: climate.clone(),
        census: Census::default(),
        workloads: PodControllers::default(),
        coverage: Coverage::default(),
        agenda: Agenda::default(),
    };
    for kind in KINDS {
        let objects: Vec<Rc<Value>> = sandbox.store().shared(kind).cloned().collect();
        for after in objects {
            kubernetes.take_in(&Entry { kind, before: None, after, removed: false });
        }
    }
    let (sender, changes) = mpsc::unbounded_channel();
    sandbox.observe(move |entry| {
        if KINDS.contains(&entry.kind) {
            // The task may have been dropped.
            sender.send(entry.clone()).ok();
        }
    });
    kubernetes.infer_controllers();
    // A command that only looks should find the budgets' status in place.
    kubernetes.coverage.keys().iter().for_each(|budget| kubernetes.update_budget(budget));
    Some(Task::spawn(kubernetes.run(changes)))
}

impl Kubernetes {
    async fn run(mut self, mut changes: mpsc::UnboundedReceiver<Entry>) {
        loop {
            // Changes come first, so that a chore always finds the census up to date.
            tokio::select! {
                biased;
                Some(entry) = changes.recv() => self.take_in(&entry),
                chore = self.agenda.next_due() => self.carry_out(chore),
            }
        }
    }

    fn take_in(&mut self, entry: &Entry) {
        match entry.kind {
            Kind::Pod => {
                self.census.pod_changed(entry);
                self.scheduler_sees_pod(entry);
                self.kubelet_sees_pod(entry);
                self.controllers_see_pod(entry);
                self.budgets_see_pod(entry);
            }
            Kind::Node => {
                self.census.node_changed(entry);
                self.soon(Chore::RetryUnscheduled);
                self.kubelet_sees_node(entry);
                self.controllers_see_node(entry);
            }
            Kind::Budget => self.budgets_see_budget(entry),
            _ => {
                self.controllers_see_their_object(entry);
                self.coverage.keys().into_iter().for_each(|budget| self.soon(Chore::UpdateBudget(budget)));
            }
        }
    }

    fn carry_out(&mut self, chore: Chore) {
        match chore {
            Chore::Schedule(pod) => self.schedule(&pod),
            Chore::RetryUnscheduled => self.retry_unscheduled(),
            Chore::Kubelet { pod, uid, act } => self.act_as_kubelet(&pod, &uid, act),
            Chore::Reconcile(workload) => self.reconcile(workload),
            Chore::StartDaemons(node) => self.start_daemons(&node),
            Chore::UpdateBudget(budget) => self.update_budget(&budget),
        }
    }

    fn soon(&mut self, chore: Chore) {
        self.agenda.add(CONTROLLER_DELAY, chore);
    }

    /// Nothing runs between a chore's look at the census and its writes, so none of them can meet a conflict.
    fn write(&self, kind: Kind, object: &Value, verb: Verb) {
        self.sandbox.apply(&request(kind, &key_of(object), verb)).ok();
    }

    fn write_status(&self, kind: Kind, object: &Value, status: Value) {
        let patch = Verb::MergePatch(serde_json::json!({"status": status}));
        self.sandbox.apply(&request(kind, &key_of(object), patch).to("status")).ok();
    }
}
