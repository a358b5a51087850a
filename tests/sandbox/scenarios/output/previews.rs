//! What `--dry-run` says of a rollout's waits and of its duration.

use std::rc::Rc;

use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::objects::meta::{items, text};
use mcmctl::testkit::model::values::time::Time;
use mcmctl::testkit::sandbox::cloud::phase_patch;
use mcmctl::testkit::sandbox::fleet::{Builder, NAMESPACE, rolling};
use serde_json::{Value, json};

use crate::world::referee::name;
use crate::world::referee::objects;
use crate::world::{World, epoch, secs, simulate, stage};

const PREVIEW: &str = "rolling-update pool --class v2 --dry-run";

/// A budget, and the Pods that it covers on each Node.
struct Workload {
    pods_a_node: u32,
    allowed: u32,
    owner: &'static str,
}

/// Four machines that booted in 6 s and go two at a time.
async fn quick_pool(workload: Option<Workload>) -> Rc<World> {
    let world = World::built(|builder| {
        builder.deployment("pool", 4, &rolling(json!(2), json!(0)), &[stage("v1", 4, 1)]);
        workload.iter().for_each(|workload| add_workload(builder, workload));
    })
    .await;
    for machine in world.all(Kind::Machine) {
        let created = Time::parse(text(&machine["metadata"]["creationTimestamp"])).unwrap();
        let joined = phase_patch("Running", "Create", "Successful", "", created + secs(6));
        world.patch(Kind::Machine, &name(&machine), joined);
    }
    world
}

fn add_workload(builder: &mut Builder, workload: &Workload) {
    let machines = objects(&builder.store, Kind::Machine);
    let nodes: Vec<Value> = machines.map(|machine| machine["metadata"]["labels"][keys::NODE].clone()).collect();
    for (node, number) in nodes.iter().flat_map(|node| (0..workload.pods_a_node).map(move |number| (node, number))) {
        let metadata = json!({
            "name": format!("web-{}-{number}", text(node)), "namespace": NAMESPACE, "labels": {"app": "web"},
            "ownerReferences": [{"kind": workload.owner, "name": "web", "controller": true}],
        });
        builder.store.load(Kind::Pod, json!({"metadata": metadata, "spec": {"nodeName": node}}), epoch());
    }
    let pods = 4 * workload.pods_a_node;
    let budget = json!({
        "metadata": {"name": "web", "namespace": NAMESPACE},
        "spec": {"selector": {"matchLabels": {"app": "web"}}},
        "status": {"expectedPods": pods, "desiredHealthy": pods - workload.allowed, "disruptionsAllowed": workload.allowed},
    });
    builder.store.load(Kind::Budget, budget, epoch());
}

async fn preview(world: &Rc<World>, flags: &str) -> Value {
    world.run_idle(format!("{PREVIEW} -o json {flags}").trim_end()).await.exits(0).result()
}

/// The estimate for MCM's own drains.
async fn estimate(workload: Option<Workload>) -> u64 {
    preview(&quick_pool(workload).await, "--no-drain").await["estimatedSeconds"].as_u64().unwrap()
}

#[test]
fn a_machine_that_boots_at_once_still_takes_35_seconds_to_go() {
    let seconds = simulate(estimate(None));
    let two_rounds = 2 * (6 + 35);
    assert!((two_rounds..two_rounds + 20).contains(&seconds), "{seconds}");
}

#[test]
fn a_budget_adds_its_eviction_retries_to_the_estimate() {
    simulate(async {
        let without = estimate(None).await;
        let world = quick_pool(Some(Workload { pods_a_node: 6, allowed: 1, owner: "ReplicaSet" })).await;
        let with = preview(&world, "--no-drain").await;
        // Each of the two rounds waits for five retries. At worst the 24 Pods leave one at a time.
        let added = with["estimatedSeconds"].as_u64().unwrap() - without;
        assert!((200..210).contains(&added), "{added}");
        assert!(with["slowEstimateSeconds"].as_u64().unwrap() >= without + 24 * 20, "{with}");
        assert_eq!(with["budgetsCounted"], true);
    });
}

#[test]
fn a_budget_that_allows_nothing_adds_the_drain_timeout() {
    let seconds = simulate(estimate(Some(Workload { pods_a_node: 1, allowed: 0, owner: "ReplicaSet" })));
    assert_eq!(seconds / 3600, 2 * 2, "two rounds of two hours");
}

#[test]
fn a_budget_that_refuses_no_eviction_adds_nothing() {
    simulate(async {
        let without = estimate(None).await;
        assert_eq!(estimate(Some(Workload { pods_a_node: 1, allowed: 0, owner: "DaemonSet" })).await, without);
        assert_eq!(estimate(Some(Workload { pods_a_node: 2, allowed: 4, owner: "ReplicaSet" })).await, without);
    });
}

#[test]
fn an_estimate_that_could_not_count_the_budgets_says_so() {
    simulate(async {
        let world = quick_pool(None).await;
        world.names(Kind::Node).iter().for_each(|node| world.delete(Kind::Node, node));
        assert_eq!(preview(&world, "").await["budgetsCounted"], false);
        world.run_idle(PREVIEW).await.exits(0).says("budgets, which could not be read");
    });
}

#[test]
fn the_gates_are_among_the_steps_in_the_order_in_which_they_run() {
    simulate(async {
        let world = quick_pool(None).await;
        let gates = "--canary 1 --min-ready 1m --check false --soak 10m";
        let shown = world.run_idle(&format!("{PREVIEW} {gates}")).await.exits(0).out;
        let mut rest = shown.as_str();
        let in_order =
            ["from 0 to 1", "healthy for 1m (1m)", "would check", "soak (10m)", "1 machine passed", "from 1 to 2"];
        for words in in_order {
            rest = rest.split_once(words).unwrap_or_else(|| panic!("{words:?} is not next in:\n{shown}")).1;
        }

        let result = preview(&world, gates).await;
        let of_kind = |kind: &'static str| items(&result["timeline"]).iter().filter(move |step| step["kind"] == kind);
        assert_eq!(of_kind("wait").filter(|wait| wait["seconds"] == 600).count(), 1);
        assert_eq!(of_kind("scale").count(), items(&result["steps"]).len());
        let schema: Value = serde_json::from_str(include_str!("../../../../docs/events.schema.json")).unwrap();
        jsonschema::validate(&schema, &result).unwrap();
    });
}

#[test]
fn a_rollout_of_many_months_is_not_taken_for_one_that_never_ends() {
    simulate(async {
        let world = quick_pool(None).await;
        let result = preview(&world, "--min-ready 35d").await;
        assert_eq!(result["estimatedSeconds"].as_u64().unwrap() / 86_400, 70);
    });
}

#[test]
fn a_long_replace_is_rehearsed_in_part_and_estimated_whole() {
    simulate(async {
        let preview_of = async |size| {
            let world = World::deployment(size, 1, 0).await;
            let run = world.run_idle("replace pool --older-than 1h --dry-run -o json").await.exits(0);
            run.all("result")[0].clone()
        };
        let (whole, in_part) = (preview_of(30).await, preview_of(90).await);
        assert_eq!((&in_part["machinesToReplace"], &in_part["peakMachines"]), (&json!(90), &json!(91)));
        let ratio = in_part["estimatedSeconds"].as_f64().unwrap() / whole["estimatedSeconds"].as_f64().unwrap();
        assert!((2.5..3.5).contains(&ratio), "{ratio}");
    });
}
