//! What the forecast says of a pool and its Pods.

use std::time::Duration;

use serde_json::{Value, json};

use mcmctl::testkit::model::forecast::{CapacitySource, Forecast, RiskKind};
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::objects::meta::text;
use mcmctl::testkit::model::objects::object::Object;
use mcmctl::testkit::model::pool::id::{PoolId, PoolKind};
use mcmctl::testkit::model::pool::snapshot::Snapshot;
use mcmctl::testkit::model::pool::view::PoolView;
use mcmctl::testkit::model::stored::record::Record;
use mcmctl::testkit::model::values::time::Time;
use mcmctl::testkit::plan::forecast::{Question, forecast};
use mcmctl::testkit::sandbox::fleet::{Builder, Stage, rolling};

/// A pool of three machines of the class `v1`. Each Node has 4 processors, of which the kubelet reserves a half.
struct Cluster {
    snapshot: Snapshot,
    nodes: Vec<String>,
    pod_count: usize,
    /// The `nodeTemplate` of the class `v2`, and that of the pool's new template.
    class: Value,
    node_template: Value,
    drain: bool,
}

fn now() -> Time {
    Time::default() + Duration::from_secs(1_000_000)
}

fn requesting(cpu: &str) -> Value {
    json!({"spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}})
}

fn owned_by(kind: &str) -> Value {
    json!({"metadata": {"ownerReferences": [{"kind": kind, "name": "owner", "controller": true}]}})
}

impl Cluster {
    fn new() -> Self {
        let mut builder = Builder::new(now());
        let running = Stage { class: "v1", replicas: 3, cause: None, age: Duration::from_secs(9000) };
        builder.deployment("pool", 3, &rolling(json!(1), json!(0)), &[running]);
        let mut cluster = Self {
            snapshot: Snapshot::default(),
            nodes: Vec::new(),
            pod_count: 0,
            class: json!({"capacity": {"cpu": 4}, "instanceType": "large"}),
            node_template: Value::Null,
            drain: false,
        };
        cluster.snapshot.pods.knows_budgets = true;
        for kind in [Kind::Deployment, Kind::Set, Kind::Machine] {
            builder.store.shared(kind).for_each(|object| cluster.add(kind, object));
        }
        for node in builder.store.shared(Kind::Node) {
            cluster.nodes.push(text(&node["metadata"]["name"]).to_owned());
            cluster.node(Value::clone(node));
        }
        cluster
    }

    fn add(&mut self, kind: Kind, object: &Value) {
        assert!(self.snapshot.update(kind, Object::decode(kind, object).unwrap(), now()));
    }

    fn node(&mut self, mut node: Value) {
        node["metadata"]["labels"] = json!({"disk": "fast", "node.kubernetes.io/instance-type": "small"});
        node["status"] = json!({"capacity": {"cpu": "4", "pods": "9"}, "allocatable": {"cpu": "3500m", "pods": "9"}});
        self.add(Kind::Node, &node);
    }

    /// A StatefulSet with a ready Pod on each of these Nodes. `extra` is merged into each.
    fn app(&mut self, name: &str, nodes: &[usize], extra: &Value) -> &mut Self {
        for node in nodes {
            self.pod_count += 1;
            let mut pod = json!({
                "metadata": {
                    "name": format!("{name}-{}", self.pod_count), "namespace": "shop", "labels": {"app": name},
                    "ownerReferences": [{"kind": "StatefulSet", "name": name, "controller": true}],
                },
                "spec": {"nodeName": self.nodes[*node]},
                "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
            });
            json_patch::merge(&mut pod, extra);
            self.add(Kind::Pod, &pod);
        }
        self
    }

    fn budget(&mut self, name: &str, app: &str, status: Value) -> &mut Self {
        let spec = json!({"selector": {"matchLabels": {"app": app}}});
        self.add(
            Kind::Budget,
            &json!({"metadata": {"name": name, "namespace": "shop"}, "spec": spec, "status": status}),
        );
        self
    }

    /// With no class, it is what `status` shows of the pool at rest.
    fn forecast_for(&self, class: Option<&str>) -> Forecast {
        let id = PoolId::new(PoolKind::Deployment, "pool");
        let view = PoolView::of(&self.snapshot, &id).unwrap();
        let record = class.map(|class| {
            let mut target = view.template().with_class(class).json().clone();
            target["spec"]["nodeTemplate"] = self.node_template.clone();
            let record = json!({
                "run": "test", "purpose": {"kind": "update"}, "options": {"drain": self.drain},
                "source": {"template": view.template()}, "target": {"template": target},
            });
            serde_json::from_value::<Record>(record).unwrap()
        });
        forecast(
            &Question {
                view: &view,
                record: record.as_ref(),
                class: &json!({"nodeTemplate": self.class}),
                nodes: &self.snapshot,
                pods: &self.snapshot.pods,

                now: now(),
            },
            &Default::default(),
        )
    }

    /// The kind and the number of Pods of each risk of a rollout to `v2`.
    fn risks(&self) -> Vec<(RiskKind, usize)> {
        self.forecast_for(Some("v2")).risks.iter().map(|risk| (risk.kind, risk.pod_count)).collect()
    }

    #[track_caller]
    fn assert_says(&self, words: &str) {
        let messages: Vec<String> = self.forecast_for(Some("v2")).risks.into_iter().map(|risk| risk.message).collect();
        assert!(messages.iter().any(|message| message.contains(words)), "{words:?} is not in {messages:#?}");
    }
}

const EVERYWHERE: &[usize] = &[0, 1, 2];

fn allowing(disruptions: u32) -> Value {
    json!({"expectedPods": 3, "desiredHealthy": 3 - disruptions, "disruptionsAllowed": disruptions})
}

#[test]
fn a_spread_workload_is_at_no_risk_and_pods_that_stay_or_have_ended_do_not_move() {
    let mut cluster = Cluster::new();
    cluster.app("web", EVERYWHERE, &requesting("1")).budget("web", "web", allowing(1));
    cluster.app("agent", EVERYWHERE, &owned_by("DaemonSet")).app(
        "done",
        &[0],
        &json!({"status": {"phase": "Succeeded"}}),
    );
    let forecast = cluster.forecast_for(Some("v2"));
    assert_eq!((forecast.machines_to_replace, forecast.pods_to_move), (3, 3));
    assert_eq!(cluster.risks(), []);
}

#[test]
fn a_budget_that_allows_nothing_is_forced_by_mcm_and_never_by_a_drain() {
    let mut cluster = Cluster::new();
    cluster.app("db", &[1], &json!({})).budget("db", "db", allowing(0));
    assert_eq!(cluster.risks(), [(RiskKind::BlockedByBudget, 1), (RiskKind::SingleReplica, 1)]);
    cluster.assert_says("shop/db allows no eviction of shop/db-1, so MCM would force the drain");
    cluster.drain = true;
    assert_eq!(cluster.risks(), [(RiskKind::BlockedByBudget, 1)]);
    cluster.assert_says(&format!("so replacing {} depends on the budget", cluster.nodes[1]));
}

#[test]
fn a_budget_that_waits_for_a_pod_blocks_only_when_that_has_taken_long() {
    for (seconds, expected) in [(10, vec![]), (600, vec![(RiskKind::BlockedByBudget, 3)])] {
        let condition =
            json!({"type": "DisruptionAllowed", "lastTransitionTime": now() - Duration::from_secs(seconds)});
        let status =
            json!({"expectedPods": 4, "desiredHealthy": 3, "disruptionsAllowed": 0, "conditions": [condition]});
        assert_eq!(Cluster::new().app("web", EVERYWHERE, &json!({})).budget("web", "web", status).risks(), expected);
    }
}

#[test]
fn two_budgets_on_one_pod_block_whatever_they_allow() {
    let mut cluster = Cluster::new();
    cluster.app("web", EVERYWHERE, &json!({})).budget("one", "web", allowing(1)).budget("two", "web", allowing(1));
    cluster.assert_says("shop/two overlaps another budget");
}

#[test]
fn a_workload_with_one_replica_or_on_one_node_would_go_down() {
    let mut cluster = Cluster::new();
    cluster.app("solo", &[0], &json!({})).app("heap", &[1, 1], &json!({})).app("pair", &[0, 1], &json!({}));
    assert_eq!(cluster.risks(), [(RiskKind::SingleReplica, 1), (RiskKind::SingleNode, 2)]);
    cluster.assert_says("would be down while they move");
    cluster.drain = true;
    cluster.assert_says("relies on the first to be ready elsewhere");
}

#[test]
fn bare_pods_running_jobs_and_empty_dirs_would_be_lost() {
    let mut cluster = Cluster::new();
    cluster.app("bare", &[0], &json!({"metadata": {"ownerReferences": null}})).app("batch", &[1], &owned_by("Job"));
    cluster.app("cache", EVERYWHERE, &json!({"spec": {"volumes": [{"emptyDir": {}}]}}));
    assert_eq!(cluster.risks(), [(RiskKind::NoController, 1), (RiskKind::RunningJob, 1), (RiskKind::EmptyDir, 3)]);
}

#[test]
fn a_smaller_class_has_room_for_what_the_kubelet_and_the_daemon_sets_leave() {
    let mut cluster = Cluster::new();
    cluster.class["capacity"]["cpu"] = json!(3);
    cluster.app("web", &[0, 0, 1, 1, 2, 2], &requesting("1"));
    assert_eq!(cluster.risks(), []);
    let mut agent = requesting("600m");
    json_patch::merge(&mut agent, &owned_by("DaemonSet"));
    assert_eq!(cluster.app("agent", EVERYWHERE, &agent).risks(), [(RiskKind::NoRoom, 3)]);
    cluster.assert_says("too little cpu left");

    cluster.node(json!({"metadata": {"name": "cordoned"}, "spec": {"unschedulable": true}}));
    assert_eq!(cluster.risks(), [(RiskKind::NoRoom, 3)]);
    cluster.node(json!({"metadata": {"name": "of-another-pool"}}));
    assert_eq!(cluster.risks(), []);
}

#[test]
fn a_full_pool_fits_on_machines_of_the_same_size() {
    let mut cluster = Cluster::new();
    // Placing the largest first would put two of these on one Node, and leave no room for the last small one.
    cluster.app("large", EVERYWHERE, &requesting("1500m")).app("small", &[0, 0, 1, 1, 2, 2], &requesting("1"));
    assert_eq!(cluster.risks(), []);
    let at_rest = cluster.forecast_for(None);
    assert_eq!((at_rest.capacity_from, at_rest.pods_to_move, at_rest.risks.len()), (CapacitySource::Node, 9, 0));
}

#[test]
fn an_init_container_counts_by_itself_and_a_sidecar_adds_up() {
    let with_init = |policy: Value| {
        let mut pod = requesting("2");
        pod["spec"]["initContainers"] = json!([{"restartPolicy": policy, "resources": {"requests": {"cpu": "3"}}}]);
        Cluster::new().app("web", EVERYWHERE, &pod).risks()
    };
    assert_eq!(with_init(Value::Null), []);
    assert_eq!(with_init(json!("Always")), [(RiskKind::NoRoom, 3)]);
}

#[test]
fn selectors_see_the_labels_that_the_class_and_the_template_give_a_new_node() {
    let selecting = |labels: Value| json!({"spec": {"nodeSelector": labels}});
    let mut cluster = Cluster::new();
    assert_eq!(cluster.app("web", EVERYWHERE, &selecting(json!({"disk": "fast"}))).risks(), []);
    cluster.node_template = json!({"metadata": {"labels": {"disk": "slow"}}});
    assert_eq!(cluster.risks(), [(RiskKind::NoRoom, 3)]);

    let term = json!({"matchExpressions": [{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["small"]}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    let mut cluster = Cluster::new();
    assert_eq!(
        cluster.app("web", EVERYWHERE, &json!({"spec": {"affinity": affinity}})).risks(),
        [(RiskKind::NoRoom, 3)]
    );
    cluster.class = Value::Null;
    assert_eq!(cluster.risks(), [(RiskKind::Unknown, 3)]);
}

#[test]
fn a_new_taint_keeps_off_the_pods_that_do_not_tolerate_it() {
    let mut cluster = Cluster::new();
    cluster.node_template = json!({"spec": {"taints": [{"key": "team", "value": "a", "effect": "NoSchedule"}]}});
    cluster.app("ours", EVERYWHERE, &json!({"spec": {"tolerations": [{"key": "team", "value": "a"}]}}));
    cluster.app("any", EVERYWHERE, &json!({"spec": {"tolerations": [{"operator": "Exists"}]}}));
    cluster.app("theirs", &[0, 1], &json!({"spec": {"tolerations": [{"key": "team", "value": "b"}]}}));
    assert_eq!(cluster.risks(), [(RiskKind::NoRoom, 2)]);
    cluster.assert_says("shop/theirs would find no Node for 2 Pods: it does not tolerate the new Nodes' taint team");
}

#[test]
fn anti_affinity_is_modelled_for_one_node_and_unknown_for_a_zone() {
    let apart = |topology: &str| {
        let term = json!({"topologyKey": topology, "labelSelector": {"matchLabels": {"app": "web"}}});
        let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        Cluster::new().app("web", &[0, 1, 2, 2], &json!({"spec": {"affinity": affinity}})).risks()
    };
    assert_eq!(apart("kubernetes.io/hostname"), [(RiskKind::NoRoom, 1)]);
    assert_eq!(apart("topology.kubernetes.io/zone"), [(RiskKind::Unknown, 4)]);
}

#[test]
fn with_no_capacity_to_go_by_the_fit_is_unknown() {
    let mut cluster = Cluster::new();
    cluster.class = Value::Null;
    cluster.app("web", EVERYWHERE, &requesting("1"));
    assert_eq!(cluster.forecast_for(Some("v2")).capacity_from, CapacitySource::Unknown);
    cluster.assert_says("whether 3 Pods would fit, which depends on a new Node's capacity");
}
