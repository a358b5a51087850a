//! Claims and persistent volumes, as far as they tell which data cannot leave its Node.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::objects::meta::{items, text};
use crate::model::objects::{Kind, Meta, Node};
use crate::model::values::Selector;

#[derive(Debug, Deserialize)]
#[serde(from = "Value")]
pub struct Claim {
    pub meta: Meta,
    /// Empty until it is bound.
    volume: String,
    /// An ephemeral claim goes with its Pod, and a deleted one has been given up by its owner.
    is_meant_to_last: bool,
}

#[derive(Debug, Deserialize)]
#[serde(from = "Value")]
pub struct PersistentVolume {
    pub meta: Meta,
    /// If no new Node could use it: the terms of its node affinity, which a `hostPath` volume may lack.
    local_to: Option<Vec<NodeTerm>>,
}

#[derive(Debug)]
struct NodeTerm {
    labels: Selector,
    /// The only field that a term can ask for is the Node's name.
    fields: Selector,
}

#[derive(Clone, Debug, Default)]
pub struct Storage {
    /// False if the volumes could not be listed.
    pub is_known: bool,
    /// By `NAMESPACE/NAME`.
    pub claims: BTreeMap<String, Rc<Claim>>,
    pub volumes: BTreeMap<String, Rc<PersistentVolume>>,
    claims_by_volume: HashMap<String, Rc<Claim>>,
    local_volumes: BTreeSet<String>,
}

impl Storage {
    pub fn has_local_volumes(&self) -> bool {
        !self.local_volumes.is_empty()
    }

    /// The `NAMESPACE/NAME` of the claim, if its data cannot leave the Node that it is on.
    pub fn local_claim(&self, namespace: &str, name: &str) -> Option<&str> {
        let claim = self.claims.get(&format!("{namespace}/{name}"))?;
        (claim.is_meant_to_last && self.local_volumes.contains(&claim.volume)).then_some(&claim.meta.name)
    }

    /// The claims whose data is on this Node, whether a Pod is using them or not.
    pub fn claims_on<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a str> {
        let claims = self.local_volumes.iter().filter_map(|volume| self.claims_by_volume.get(volume));
        let lasting = claims.filter(|claim| claim.is_meant_to_last);
        lasting.filter(|claim| self.volumes[&claim.volume].is_on(node)).map(|claim| claim.meta.name.as_str())
    }

    pub fn put_claim(&mut self, claim: Rc<Claim>) {
        self.remove_claim(&claim.meta.name);
        self.claims_by_volume.insert(claim.volume.clone(), claim.clone());
        self.claims.insert(claim.meta.name.clone(), claim);
    }

    pub fn remove_claim(&mut self, name: &str) {
        let Some(claim) = self.claims.remove(name) else { return };
        if self.claims_by_volume.get(&claim.volume).is_some_and(|known| Rc::ptr_eq(known, &claim)) {
            self.claims_by_volume.remove(&claim.volume);
        }
    }

    pub fn put_volume(&mut self, volume: Rc<PersistentVolume>) {
        self.remove_volume(&volume.meta.name);
        self.local_volumes.extend(volume.local_to.is_some().then(|| volume.meta.name.clone()));
        self.volumes.insert(volume.meta.name.clone(), volume);
    }

    pub fn remove_volume(&mut self, name: &str) {
        self.local_volumes.remove(name);
        self.volumes.remove(name);
    }
}

impl PersistentVolume {
    fn is_on(&self, node: &Node) -> bool {
        let matches = |term: &NodeTerm| {
            node.labels.may_match(&term.labels, &[]) && term.fields.matches_with(|_| Some(&node.meta.name))
        };
        self.local_to.iter().flatten().any(matches)
    }
}

impl From<Value> for Claim {
    fn from(json: Value) -> Self {
        let meta = Meta::deserialize(&json["metadata"]).unwrap_or_default();
        let is_ephemeral = meta.controller().is_some_and(|owner| owner.kind == Kind::Pod.name());
        Self {
            is_meant_to_last: !is_ephemeral && meta.deleted.is_none(),
            volume: text(&json["spec"]["volumeName"]).to_owned(),
            meta: meta.across_namespaces(),
        }
    }
}

impl From<Value> for PersistentVolume {
    fn from(json: Value) -> Self {
        let Meta { name, uid, version, .. } = Meta::deserialize(&json["metadata"]).unwrap_or_default();
        let spec = &json["spec"];
        let terms = items(&spec["nodeAffinity"]["required"]["nodeSelectorTerms"]);
        let is_on_a_disk = spec["local"].is_object() || spec["hostPath"].is_object();
        let is_local = is_on_a_disk || !terms.is_empty() && terms.iter().all(names_nodes);
        let read = |term: &Value| NodeTerm {
            labels: Selector::from_value(term),
            fields: Selector::from_value(&json!({"matchExpressions": term["matchFields"]})),
        };
        Self {
            meta: Meta { name, uid, version, ..Meta::default() },
            local_to: is_local.then(|| terms.iter().map(read).collect()),
        }
    }
}

/// Whether a term admits single Nodes, and not a zone. A CSI driver has a label of its own for that, such as
/// `topology.topolvm.io/node` or `openebs.io/nodename`.
fn names_nodes(term: &Value) -> bool {
    const ENDINGS: [&str; 5] = ["hostname", "node", "nodename", "nodeid", "metadata.name"];
    let mut requirements = items(&term["matchExpressions"]).iter().chain(items(&term["matchFields"]));
    requirements.any(|requirement| {
        let key = text(&requirement["key"]).to_lowercase().replace(['-', '_'], "");
        requirement["operator"] == "In" && ENDINGS.iter().any(|ending| key.ends_with(ending))
    })
}
