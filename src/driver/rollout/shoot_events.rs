//! Records an Event on each Pod that a run evicts or surges and on each Node that it cordons, in the Nodes' cluster.
//!
//! They are for the owners of the applications, who may not see the pools' cluster. No step waits for them.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;

use super::cluster_events::{self, Subject};
use crate::cluster::{ApiError, Connection, Task};
use crate::driver::observer::Observer;
use crate::model::event::{DrainStage, Event};
use crate::model::objects::Kind;
use crate::model::pool::{PoolId, PoolView};
use crate::model::request::{Request, Verb};
use crate::plan::step::Action;

const EVENTS_AT_ONCE: usize = 4;
/// A server that takes none must not make the run grow.
const MOST_WAITING: usize = 2000;
const LONGEST_MESSAGE: usize = 1000;
/// How long the end of a run waits for those that are left.
const LAST_WAIT: Duration = Duration::from_secs(2);

pub struct ShootEvents {
    observer: Rc<Observer>,
    /// The first few are being sent.
    waiting: Rc<RefCell<VecDeque<Request>>>,
    is_forbidden: Rc<Cell<bool>>,
    delivery: Option<Task>,
    /// By name, the UIDs of the Pods that are about to be moved. An evicted Pod may be gone at once.
    uids: HashMap<String, String>,
}

impl ShootEvents {
    pub fn new(observer: &Rc<Observer>) -> Self {
        Self {
            observer: observer.clone(),
            waiting: Rc::default(),
            is_forbidden: Rc::default(),
            delivery: None,
            uids: HashMap::new(),
        }
    }

    /// Comes before an action is carried out.
    pub fn expect(&mut self, action: &Action) {
        let names: Vec<&String> = match action {
            Action::Evict(evictions) => evictions.iter().map(|eviction| &eviction.pod).collect(),
            Action::PatchPods(patches) => patches.iter().map(|patch| &patch.pod).collect(),
            _ => return,
        };
        let nodes = self.observer.node_cluster.mirror.snapshot();
        self.uids =
            names.into_iter().filter_map(|name| Some((name.clone(), nodes.pods.get(name)?.meta.uid.clone()))).collect();
    }

    pub fn hear(&mut self, id: &PoolId, event: &Event) {
        let (reason, what, pods) = match event {
            Event::Drain { stage: DrainStage::Evicted, pods, .. } => ("RolloutEvicted", "Evicted", pods),
            Event::Drain { stage: DrainStage::Surged, pods, .. } => {
                ("RolloutSurged", "Kept serving until its replacement is ready", pods)
            }
            _ => return,
        };
        for pod in pods {
            let ((namespace, name), uid) =
                (pod.split_once('/').unwrap_or_default(), self.uids.remove(pod).unwrap_or_default());
            self.record(id, &Subject { kind: Kind::Pod, namespace, name, uid: &uid }, reason, what);
        }
    }

    /// Comes after patches of Nodes. One whose answer was lost may have landed, so this goes by the Nodes.
    pub fn note_cordons(&mut self, id: &PoolId, requests: &[Request]) {
        for request in requests {
            let is_cordon = matches!(&request.verb, Verb::MergePatch(patch) if patch["spec"]["unschedulable"] == true);
            let node = self.observer.node_cluster.mirror.snapshot().nodes.get(&request.name).cloned();
            if let Some(node) = node.filter(|node| is_cordon && node.has_our_cordon) {
                let subject = Subject { kind: Kind::Node, namespace: "", name: &node.meta.name, uid: &node.meta.uid };
                self.record(id, &subject, "RolloutCordoned", "Cordoned");
            }
        }
    }

    fn record(&mut self, id: &PoolId, subject: &Subject, reason: &str, what: &str) {
        let describe = |view: &PoolView| {
            let record = view.record?;
            let cause = record.failure().map(|_| "its rollout has failed".to_owned()).or_else(|| record.cause());
            Some(format!(
                "{}{}",
                record.describe_change(),
                cause.map(|cause| format!("; cause: {cause}")).unwrap_or_default()
            ))
        };
        let rollout = self.observer.pools.view(id, describe).flatten().unwrap_or_default();
        let message = format!("{what}, because mcmctl is replacing machines of {id}: {rollout}");
        let message = &message[..message.floor_char_boundary(LONGEST_MESSAGE)];
        let mut waiting = self.waiting.borrow_mut();
        if self.is_forbidden.get() || waiting.len() >= MOST_WAITING {
            return;
        }
        waiting.push_back(cluster_events::request(
            subject,
            "Normal",
            reason,
            message,
            self.observer.session.target.now(),
        ));
        if waiting.len() == 1 {
            let delivery =
                deliver(self.observer.session.target.clone(), self.waiting.clone(), self.is_forbidden.clone());
            self.delivery = Some(Task::spawn(delivery));
        }
    }

    pub async fn finish(self) {
        if let Some(mut delivery) = self.delivery.filter(|_| self.observer.session.signals.first().is_none()) {
            timeout(LAST_WAIT, delivery.join()).await.ok();
        }
    }
}

async fn deliver(target: Rc<Connection>, waiting: Rc<RefCell<VecDeque<Request>>>, is_forbidden: Rc<Cell<bool>>) {
    while !waiting.borrow().is_empty() {
        let batch: Vec<Request> = waiting.borrow().iter().take(EVENTS_AT_ONCE).cloned().collect();
        let answers = join_all(batch.iter().map(|request| target.cluster.send(request))).await;
        is_forbidden.set(answers.iter().any(|answer| answer.as_ref().is_err_and(ApiError::is_missing_right)));
        let done = if is_forbidden.get() { waiting.borrow().len() } else { batch.len() };
        waiting.borrow_mut().drain(..done);
    }
}
