//! Every patch to a Pod. Each lands only on the Pod as it was seen.

use std::time::Duration;

use serde_json::{Value, json};

use crate::model::event::DrainStage;
use crate::model::objects::meta::Owner;
use crate::model::objects::{Kind, Machine, Meta, keys};
use crate::model::pods::Pod;
use crate::model::pods::owner::TEMPLATE_HASH;
use crate::model::pods::surge::{DELETION_COST, LoweredCost, TakenOut};
use crate::model::request::Request;
use crate::model::values::Time;
use crate::plan::run::Memory;
use crate::plan::step::PodPatch;

const RETRY_AFTER: Duration = Duration::from_secs(5);

/// When a patch that has failed is worth sending again.
pub fn next_try(memory: &Memory, pod: &Pod) -> Option<Time> {
    memory.course.drains.surge.failures.get(pod.name()).map(|(_, last, _)| *last + RETRY_AFTER)
}

/// The owner stays, so that the Pod is collected with its Deployment. As a controller it would disown the Pod.
pub fn take_out(pod: &Pod, machine: &Machine, note: &TakenOut) -> Option<PodPatch> {
    let owner = Owner { controller: false, ..*pod.shape.replica_set.clone()? };
    let metadata = json!({
        "labels": {TEMPLATE_HASH: null, keys::SURGED: pod.shape.labels.get(TEMPLATE_HASH)?},
        "annotations": {keys::SURGE: json!(note).to_string()},
        "ownerReferences": [owner],
    });
    Some(patch(pod, metadata, Some((DrainStage::Surged, machine.name().to_owned()))))
}

/// The ReplicaSet adopts the Pod by its label.
pub fn put_back(pod: &Pod, machine: &Machine, taken_out: &TakenOut) -> PodPatch {
    let mut metadata = json!({"labels": {keys::SURGED: null}, "annotations": {keys::SURGE: null}});
    if !taken_out.is_back {
        metadata["labels"][TEMPLATE_HASH] = json!(taken_out.hash);
    }
    patch(pod, metadata, (!taken_out.is_back).then(|| (DrainStage::Returned, machine.name().to_owned())))
}

pub fn lower_cost(pod: &Pod, pool: String) -> PodPatch {
    let note = LoweredCost { pool, before: pod.marks.as_ref().and_then(|marks| marks.deletion_cost.clone()) };
    let annotations = json!({DELETION_COST: i32::MIN.to_string(), keys::COST_BEFORE: json!(note).to_string()});
    patch(pod, json!({"annotations": annotations}), None)
}

pub fn restore_cost(pod: &Pod, note: &LoweredCost) -> PodPatch {
    patch(pod, json!({"annotations": {DELETION_COST: note.before, keys::COST_BEFORE: null}}), None)
}

fn patch(pod: &Pod, metadata: Value, news: Option<(DrainStage, String)>) -> PodPatch {
    let (namespace, name) = pod.namespace_and_name();
    let meta = Meta { namespace: namespace.to_owned(), name: name.to_owned(), ..pod.meta.clone() };
    let request = Request::merge_if_unchanged(Kind::Pod, &meta, json!({"metadata": metadata}));
    PodPatch { pod: pod.name().to_owned(), workload: pod.replica_of(), news, request }
}
