//! A workload: the top controller of a Pod.

use std::fmt;

use crate::model::objects::template::stable_hash;
use crate::model::objects::{Kind, Meta, keys};
use crate::model::request::Request;

/// The label by which a Deployment's ReplicaSet knows its Pods.
pub const TEMPLATE_HASH: &str = "pod-template-hash";

/// A hash of a workload's name. It is what the record keeps, as thousands of whole names would not fit.
pub type WorkloadId = u32;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WorkloadName {
    pub namespace: String,
    /// Whether the kind is one of Kubernetes' own. Kruise has a StatefulSet too, in another API group.
    pub is_built_in: bool,
    pub kind: String,
    pub name: String,
}

impl WorkloadName {
    /// A Deployment names each of its ReplicaSets `NAME-HASH`, and gives the Pods that hash as a label. So the top
    /// controller is known without reading any ReplicaSet.
    pub fn of(pod: &Meta) -> Option<Self> {
        let hash = pod.labels.get(TEMPLATE_HASH).or(pod.labels.get(keys::SURGED));
        // A Pod that has been taken out of its ReplicaSet, or has yet to be adopted again, still is its Deployment's.
        let former_controller = || pod.owners.iter().find(|owner| owner.kind == "ReplicaSet" && hash.is_some());
        let owner = pod.controller().or_else(former_controller)?;
        let hash = hash.filter(|_| owner.kind == "ReplicaSet");
        let deployment = hash.and_then(|hash| owner.name.strip_suffix(hash.as_str())?.strip_suffix('-'));
        let (kind, name) = deployment.map_or((owner.kind.as_str(), owner.name.as_str()), |name| ("Deployment", name));
        let is_built_in = owner.api_version.split_once('/').is_none_or(|(group, _)| matches!(group, "apps" | "batch"));
        Some(Self { namespace: pod.namespace.clone(), is_built_in, kind: kind.to_owned(), name: name.to_owned() })
    }

    /// Records in clusters depend on this hash, so it must not change.
    pub fn id(&self) -> WorkloadId {
        stable_hash(&[&self.namespace, "/", &self.kind, "/", &self.name])
    }

    /// Whether the controller is known to make another Pod for each that it loses.
    pub fn keeps_replicas(&self) -> bool {
        self.is_built_in && matches!(&*self.kind, "Deployment" | "ReplicaSet" | "StatefulSet" | "ReplicationController")
    }

    /// A StatefulSet makes the next Pod only when the last has gone.
    pub fn replaces_terminating_pods(&self) -> bool {
        self.keeps_replicas() && self.kind != "StatefulSet"
    }

    /// KubeVirt's Pods are never restarted, and are no tasks: each is replaced by a migration.
    pub fn is_virtual_machine(&self) -> bool {
        self.kind == "VirtualMachineInstance"
    }

    /// The request for the controller itself, if it is of a kind whose `spec.replicas` mcmctl can read.
    pub fn read(&self) -> Option<Request> {
        let readable = [Kind::AppDeployment, Kind::StatefulSet, Kind::ReplicaSet];
        let kind = readable.into_iter().find(|kind| self.is_built_in && kind.name() == self.kind)?;
        Some(Request::get(kind, &self.namespace, &self.name))
    }
}

impl fmt::Display for WorkloadName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}
