//! The controllers of Deployments, StatefulSets, DaemonSets, Jobs and whatever else owns Pods.
//!
//! A workload is known by its Pods: the first one seen is the template for the rest. So a dump needs nothing but Pods.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::{Value, json};

use super::Kubernetes;
use super::agenda::Chore;
use super::fields::{is_active, is_healthy, key_of, name_of, node_of, workload_of};
use super::scheduler::is_meant_for;
use crate::model::objects::meta::{count, items, text};
use crate::model::objects::{Kind, keys};
use crate::model::pods::owner::TEMPLATE_HASH;
use crate::model::pods::surge::DELETION_COST;
use crate::model::pods::{WorkloadId, WorkloadName};
use crate::model::request::{Request, Verb};
use crate::sandbox::server::store::Entry;

/// On a Pod: its controller makes no other when it has gone.
pub const NOT_REPLACED: &str = "sandbox.mcmctl/not-replaced";
/// On a controller: the words with which a quota refuses each new Pod of it.
pub const QUOTA_SAYS: &str = "sandbox.mcmctl/quota-says";

pub type PodControllers = BTreeMap<WorkloadId, PodController>;

pub struct PodController {
    name: WorkloadName,
    template: Rc<Value>,
    /// How many Pods it keeps. For a Job, how many have yet to complete.
    pub size: u32,
    /// Its Pods that are neither terminating nor finished, by `NAMESPACE/NAME`.
    active: BTreeSet<String>,
    /// The Pods that it owns and does not control.
    orphans: BTreeSet<String>,
    is_deleted: bool,
}

impl Kubernetes {
    /// Takes each workload to be as large as it is, and stores the controllers that a client may ask for their size.
    pub(super) fn infer_controllers(&mut self) {
        for workload in self.workloads.values_mut() {
            let read = workload.name.read();
            if read.as_ref().is_some_and(|read| self.sandbox.apply(read).is_ok()) {
                continue;
            }
            workload.size = workload.active.len() as u32;
            if let Some(Request { kind, namespace, name, .. }) = read {
                let controller = json!({"metadata": {"name": name}, "spec": {"replicas": workload.size}});
                self.sandbox.apply(&Request::create(kind, &namespace, controller)).ok();
            }
        }
    }

    pub(super) fn controllers_see_pod(&mut self, Entry { before, after: pod, removed, .. }: &Entry) {
        // A mirror Pod is owned by its Node, and nothing replaces it.
        let Some(name) = workload_of(pod).filter(|name| name.kind != "Node") else { return };
        let id = name.id();
        let unknown = || PodController {
            name,
            template: pod.clone(),
            size: 0,
            active: BTreeSet::new(),
            orphans: BTreeSet::new(),
            is_deleted: false,
        };
        let workload = self.workloads.entry(id).or_insert_with(unknown);
        let is_orphan = items(&pod["metadata"]["ownerReferences"]).iter().all(|owner| owner["controller"] != true);
        if is_orphan && is_active(pod) && !removed {
            workload.orphans.insert(key_of(pod));
        } else {
            workload.orphans.remove(&key_of(pod));
        }
        if !is_orphan && is_active(pod) && !removed {
            // A dump's first Pod may have been outside its ReplicaSet.
            if workload.template["metadata"]["labels"][keys::SURGED].is_string() {
                workload.template = pod.clone();
            }
            workload.active.insert(key_of(pod));
            if workload.active.len() > workload.size as usize && before.is_some() && workload.name.keeps_replicas() {
                self.soon(Chore::Reconcile(id));
            }
            return;
        }
        workload.active.remove(&key_of(pod));
        let has_completed = pod["status"]["phase"] == "Succeeded" && before.as_deref().is_some_and(is_active);
        if has_completed {
            workload.size = workload.size.saturating_sub(1);
        }
        self.soon(Chore::Reconcile(id));
    }

    pub(super) fn controllers_see_their_object(&mut self, Entry { kind, after: object, removed, .. }: &Entry) {
        let namespace = text(&object["metadata"]["namespace"]).to_owned();
        let id = WorkloadName {
            namespace,
            is_built_in: true,
            kind: kind.name().to_owned(),
            name: name_of(object).to_owned(),
        }
        .id();
        if let Some(workload) = self.workloads.get_mut(&id) {
            workload.is_deleted = *removed;
            workload.size = if *removed { 0 } else { count(&object["spec"]["replicas"]) };
            self.soon(Chore::Reconcile(id));
        }
    }

    pub(super) fn controllers_see_node(&mut self, entry: &Entry) {
        // The Nodes that were there at the start come before any Pod, and keep the Pods that they have.
        let has_new_labels = entry
            .before
            .as_ref()
            .is_none_or(|before| before["metadata"]["labels"] != entry.after["metadata"]["labels"]);
        if has_new_labels && !self.census.pods.is_empty() {
            self.soon(Chore::StartDaemons(name_of(&entry.after).to_owned()));
        }
    }

    pub(super) fn start_daemons(&self, node_name: &str) {
        let Some(node) = self.census.places.get(node_name).and_then(|place| place.node.as_ref()) else { return };
        let daemon_sets = self.workloads.values().filter(|workload| workload.name.kind == "DaemonSet");
        let on_node = self.census.pods_on(node_name);
        let lacks_pod =
            |daemon_set: &PodController| !on_node.iter().any(|pod| daemon_set.active.contains(&key_of(pod)));
        for daemon_set in
            daemon_sets.filter(|daemon_set| is_meant_for(&daemon_set.template, node) && lacks_pod(daemon_set))
        {
            self.create_pod(daemon_set, None, Some(node_name));
        }
    }

    pub(super) fn reconcile(&self, id: WorkloadId) {
        let Some(workload) = self.workloads.get(&id) else { return };
        if self.adopt_or_collect(workload) {
            return;
        }
        match workload.name.kind.as_str() {
            "DaemonSet" => {}
            _ if workload.template["metadata"]["annotations"][NOT_REPLACED].is_string() => {}
            _ if self.is_over_quota(workload) => {}
            "StatefulSet" => self.keep_numbered_pods(workload),
            _ => self.keep_size(workload),
        }
    }

    fn is_over_quota(&self, workload: &PodController) -> bool {
        let Some(read) = workload.name.read().filter(|_| workload.active.len() < workload.size as usize) else {
            return false;
        };
        let controller = self.sandbox.apply(&read).unwrap_or_default();
        let Some(words) = controller["metadata"]["annotations"][QUOTA_SAYS].as_str() else { return false };
        let failure = json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": words});
        self.write_status(read.kind, &controller, json!({"conditions": [failure]}));
        true
    }

    /// A ReplicaSet adopts a Pod that has its label again. Returns whether one has changed, which brings another look.
    fn adopt_or_collect(&self, workload: &PodController) -> bool {
        let orphans = workload.orphans.iter().filter_map(|key| self.census.pods.get(key));
        let concerned: Vec<_> =
            orphans.filter(|pod| workload.is_deleted || pod["metadata"]["labels"][TEMPLATE_HASH].is_string()).collect();
        for pod in &concerned {
            let mut owners = pod["metadata"]["ownerReferences"].clone();
            owners[0]["controller"] = json!(true);
            let adoption = Verb::MergePatch(json!({"metadata": {"ownerReferences": owners}}));
            self.write(Kind::Pod, pod, if workload.is_deleted { Verb::Delete(json!({})) } else { adoption });
        }
        !concerned.is_empty()
    }

    /// A Pod is replaced as soon as it begins to terminate. Of too many, the unready go first, then the cheap, the
    /// crowded and the young.
    fn keep_size(&self, workload: &PodController) {
        let (wanted, active) = (workload.size as usize, workload.active.len());
        (active..wanted).for_each(|_| self.create_pod(workload, None, None));
        if active > wanted {
            let mut pods: Vec<_> = workload.active.iter().filter_map(|key| self.census.pods.get(key)).collect();
            let cost = |pod: &Value| text(&pod["metadata"]["annotations"][DELETION_COST]).parse::<i32>().unwrap_or(0);
            let crowd = |pod: &Value| {
                self.census
                    .pods_on(node_of(pod))
                    .iter()
                    .filter(|other| workload.active.contains(&key_of(other)))
                    .count()
            };
            pods.sort_by_cached_key(|pod| {
                let age = Reverse(text(&pod["metadata"]["creationTimestamp"]).to_owned());
                (!node_of(pod).is_empty(), is_healthy(pod), cost(pod), Reverse(crowd(pod)), age)
            });
            pods.iter().take(active - wanted).for_each(|pod| self.write(Kind::Pod, pod, Verb::Delete(json!({}))));
        }
    }

    /// A Pod is replaced, under the same name, only when it is gone.
    fn keep_numbered_pods(&self, workload: &PodController) {
        let WorkloadName { namespace, name, .. } = &workload.name;
        let mut surplus = workload.active.clone();
        for ordinal in 0..workload.size {
            let key = format!("{namespace}/{name}-{ordinal}");
            surplus.remove(&key);
            if !self.census.pods.contains_key(&key) {
                self.create_pod(workload, Some(format!("{name}-{ordinal}")), None);
            }
        }
        for pod in surplus.iter().filter_map(|key| self.census.pods.get(key)) {
            self.write(Kind::Pod, pod, Verb::Delete(json!({})));
        }
    }

    fn create_pod(&self, workload: &PodController, name: Option<String>, node: Option<&str>) {
        let model = &workload.template["metadata"];
        let mut pod = json!({
            "metadata": {
                "generateName": workload.name.name, "labels": model["labels"],
                "annotations": model["annotations"], "ownerReferences": model["ownerReferences"],
            },
            "spec": workload.template["spec"],
        });
        json_patch::merge(
            &mut pod,
            &json!({"metadata": {"name": name}, "spec": {"nodeName": node.unwrap_or_default()}}),
        );
        self.sandbox.apply(&Request::create(Kind::Pod, &workload.name.namespace, pod)).ok();
    }
}
