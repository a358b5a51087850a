//! What a Pod asks of a Node, as far as the forecast models the scheduler.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::model::objects::meta::{items, or_default, text};
use crate::model::values::Selector;
use crate::model::values::resources::Resources;

pub const HOSTNAME: &str = "kubernetes.io/hostname";
const OWN_SCHEDULER: &str = "another scheduler";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Needs {
    /// With its place among the Node's Pods.
    pub requests: Resources,
    pub node_selector: Selector,
    /// A Node has to match one of these, if there are any.
    pub node_affinity: Vec<Selector>,
    tolerations: Vec<Toleration>,
    /// It shares no Node with the Pods of its namespace that match one of these.
    pub avoids: Vec<Selector>,
    /// It is spread over the Nodes, strictly, and a cordoned Node counts for the skew.
    pub spreads_over_cordoned_nodes: bool,
    /// Something else that decides where it can run, in words.
    pub not_modelled: Option<&'static str>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

impl Needs {
    /// Whether the taint lets the Pod be scheduled.
    pub fn puts_up_with(&self, taint: &Value) -> bool {
        let (key, value, effect) = (text(&taint["key"]), text(&taint["value"]), text(&taint["effect"]));
        let covers = |toleration: &Toleration| {
            (toleration.effect.is_empty() || toleration.effect == effect)
                && (toleration.key.is_empty() || toleration.key == key)
                && (toleration.operator == "Exists" || toleration.value == value)
        };
        !matches!(effect, "NoSchedule" | "NoExecute") || self.tolerations.iter().any(covers)
    }

    pub fn selects_by(&self, label: &str) -> bool {
        self.node_affinity.iter().chain([&self.node_selector]).any(|selector| selector.mentions(label))
    }

    pub fn has_own_scheduler(&self) -> bool {
        self.not_modelled == Some(OWN_SCHEDULER)
    }
}

/// The fields in use of a Pod's `spec`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub node_name: String,
    #[serde(deserialize_with = "or_default")]
    pub volumes: Vec<Volume>,
    #[serde(deserialize_with = "or_default")]
    containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    init_containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    resources: Requirements,
    overhead: Resources,
    node_selector: Value,
    affinity: Value,
    #[serde(deserialize_with = "or_default")]
    tolerations: Vec<Toleration>,
    topology_spread_constraints: Value,
    scheduler_name: Option<String>,
    restart_policy: Option<String>,
    #[serde(deserialize_with = "or_default")]
    resource_claims: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Volume {
    persistent_volume_claim: Option<ClaimReference>,
    ephemeral: Option<IgnoredAny>,
    pub empty_dir: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimReference {
    claim_name: String,
}

impl Volume {
    pub fn claim(&self) -> Option<String> {
        self.persistent_volume_claim.as_ref().map(|reference| reference.claim_name.clone())
    }

    pub fn is_attached(&self) -> bool {
        self.persistent_volume_claim.is_some() || self.ephemeral.is_some()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    #[serde(deserialize_with = "or_default")]
    resources: Requirements,
    restart_policy: Option<String>,
    #[serde(deserialize_with = "or_default")]
    ports: Vec<Port>,
    readiness_probe: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    host_port: Option<u32>,
}

impl Spec {
    pub fn lacks_probe(&self) -> bool {
        self.containers.iter().any(|container| container.readiness_probe.is_none())
    }

    /// Whether its containers are left alone once they have succeeded.
    pub fn runs_to_its_end(&self) -> bool {
        matches!(self.restart_policy.as_deref(), Some("Never" | "OnFailure"))
    }

    /// A Pod that belongs to its Node only takes up room there. Its affinity names that Node, so keeping it would
    /// make each Pod of a DaemonSet differ from the others.
    pub fn needs(self, is_node_bound: bool) -> Needs {
        let requests = self.requests();
        if is_node_bound {
            return Needs { requests, ..Needs::default() };
        }
        let avoided = self.anti_affinity_terms().iter().filter(|term| is_per_node(term));
        let avoided = avoided.map(|term| &term["labelSelector"]).filter(|selector| !selector.is_null());
        let node_terms = if self.node_terms().iter().all(is_by_label) { self.node_terms() } else { &[] };
        Needs {
            requests,
            node_selector: Selector::from_value(&json!({"matchLabels": self.node_selector})),
            node_affinity: node_terms.iter().map(Selector::from_value).collect(),
            avoids: avoided.map(Selector::from_value).collect(),
            spreads_over_cordoned_nodes: items(&self.topology_spread_constraints).iter().any(counts_cordoned_nodes),
            not_modelled: self.not_modelled(),
            tolerations: self.tolerations,
        }
    }

    /// The containers run together, and with them the init containers that are sidecars. Any other init container
    /// runs by itself, beside the sidecars that come before it.
    fn requests(&self) -> Resources {
        let (mut total, mut peak_of_init) = (Resources::one_pod(), Resources::default());
        for container in &self.init_containers {
            if container.restart_policy.as_deref() == Some("Always") {
                total.add(&container.resources.requests);
            } else {
                let mut with_sidecars = total.clone();
                with_sidecars.add(&container.resources.requests);
                peak_of_init.raise_to(&with_sidecars);
            }
        }
        for container in &self.containers {
            total.add(&container.resources.requests);
        }
        total.raise_to(&peak_of_init);
        total.raise_to(&self.resources.requests);
        total.add(&self.overhead);
        total
    }

    fn node_terms(&self) -> &[Value] {
        items(&self.affinity["nodeAffinity"][REQUIRED]["nodeSelectorTerms"])
    }

    fn anti_affinity_terms(&self) -> &[Value] {
        items(&self.affinity["podAntiAffinity"][REQUIRED])
    }

    fn not_modelled(&self) -> Option<&'static str> {
        let mut spread = items(&self.topology_spread_constraints).iter();
        let mut ports = self.containers.iter().flat_map(|container| &container.ports);
        let constraints = [
            (self.scheduler_name.as_deref().is_some_and(|name| name != "default-scheduler"), OWN_SCHEDULER),
            (!self.node_terms().iter().all(is_by_label), "node affinity by field or by number"),
            (!items(&self.affinity["podAffinity"][REQUIRED]).is_empty(), "Pod affinity"),
            (!self.anti_affinity_terms().iter().all(is_per_node), "anti-affinity across Nodes or namespaces"),
            (spread.any(|constraint| constraint["whenUnsatisfiable"] == "DoNotSchedule"), "topology spread"),
            (!self.resource_claims.is_empty(), "resource claims"),
            (ports.any(|port| port.host_port.is_some_and(|number| number > 0)), "host ports"),
            (self.volumes.iter().any(Volume::is_attached), "persistent volumes"),
        ];
        constraints.into_iter().find_map(|(applies, words)| applies.then_some(words))
    }
}

/// Whether a term of a node affinity is an ordinary label selector.
fn is_by_label(term: &Value) -> bool {
    let compares_numbers = |expression: &Value| matches!(text(&expression["operator"]), "Gt" | "Lt");
    items(&term["matchFields"]).is_empty() && !items(&term["matchExpressions"]).iter().any(compares_numbers)
}

/// Whether a term of an anti-affinity is about one Node, and about the Pod's own namespace.
fn is_per_node(term: &Value) -> bool {
    term["topologyKey"] == HOSTNAME && items(&term["namespaces"]).is_empty() && term["namespaceSelector"].is_null()
}

/// Whether a topology spread keeps a Pod waiting for as long as an emptied Node exists.
fn counts_cordoned_nodes(spread: &Value) -> bool {
    spread["topologyKey"] == HOSTNAME
        && spread["whenUnsatisfiable"] == "DoNotSchedule"
        && spread["nodeTaintsPolicy"] != "Honor"
}
