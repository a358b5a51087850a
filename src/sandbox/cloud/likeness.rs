//! What a new Node has in common with the Nodes that its pool has already.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use crate::model::objects::meta::text;
use crate::model::objects::{Kind, keys};
use crate::sandbox::server::store::Store;

/// The labels and the size of a Node, by the `name` label that all the Machines of a pool share.
pub type Likenesses = BTreeMap<String, Value>;

pub const POOL_NAME: &str = "name";

pub fn of_pools(store: &Store) -> Likenesses {
    let nodes: HashMap<&str, &Value> =
        store.shared(Kind::Node).map(|node| (text(&node["metadata"]["name"]), &**node)).collect();
    let mut likenesses = Likenesses::new();
    for machine in store.shared(Kind::Machine) {
        let labels = &machine["metadata"]["labels"];
        if let Some(node) = nodes.get(text(&labels[keys::NODE])) {
            likenesses.entry(text(&labels[POOL_NAME]).to_owned()).or_insert_with(|| likeness(machine, node));
        }
    }
    likenesses
}

/// The labels of the `nodeTemplate` are left out, as the machine controller copies them only after the Node has joined.
fn likeness(machine: &Value, node: &Value) -> Value {
    let mut labels = node["metadata"]["labels"].as_object().cloned().unwrap_or_default();
    let of_template = &machine["spec"]["nodeTemplate"]["metadata"]["labels"];
    labels.retain(|key, _| key != keys::MACHINE_NAME && key != "kubernetes.io/hostname" && of_template[key].is_null());
    json!({"metadata": {"labels": labels}, "status": {"allocatable": node["status"]["allocatable"]}})
}
