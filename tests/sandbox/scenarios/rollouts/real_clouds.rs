//! How Machines and Nodes belong together on the public clouds, and the marks and checks that depend on it.

use std::rc::Rc;

use mcmctl::testkit::cluster::error::{ApiError, Fault};
use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::rolling;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::world::referee::{class, name};
use crate::world::{Run, World, annotation, file, secs, simulate, stage};

fn is_tainted(node: &Value) -> bool {
    node["spec"]["taints"].as_array().is_some_and(|taints| taints.iter().any(|taint| taint["key"] == keys::TAINT))
}

/// Whether a rollout taints and shields the one Node of a pool, given the Machine's ID and a patch to the Node.
fn is_marked(machine_id: &str, node_patch: impl Fn(&str) -> Value) -> bool {
    simulate(async {
        let world = World::deployment(1, 1, 0).await;
        let name = &world.names(Kind::Machine)[0];
        world.patch(Kind::Machine, name, json!({"spec": {"providerID": machine_id}}));
        world.patch(Kind::Node, name, node_patch(name));
        let _rollout = world.start("rolling-update pool --class never-ready");
        sleep(secs(5)).await;
        let node = world.find(Kind::Node, name).unwrap();
        is_tainted(&node) && annotation(&node, keys::SHIELD).is_some()
    })
}

#[test]
fn a_node_matches_its_machine_on_each_public_cloud() {
    let azure_node = "azure:///subscriptions/1/resourceGroups/g/providers/Microsoft.Compute/virtualMachines/vm-a";
    for (machine_id, node_id) in [
        ("aws:///eu-west-1/i-0abc", "aws:///eu-west-1a/i-0abc"),
        ("gce:///shop/europe-west1-b/vm-a", "gce://shop/europe-west1-b/vm-a"),
        ("azure:///westeurope/VM-A", azure_node),
        ("openstack:///eu-de-1/7c1f", "openstack:///7c1f"),
        ("eu-central-1.i-gw8", "eu-central-1.i-gw8"),
    ] {
        assert!(is_marked(machine_id, |_| json!({"spec": {"providerID": node_id}})), "{machine_id} and {node_id}");
    }
}

#[test]
fn a_namesake_in_another_cluster_is_never_marked() {
    for (machine_id, node_id) in [
        ("aws:///eu-west-1/i-0abc", "aws:///eu-west-1a/i-0def"),
        ("gce:///shop/europe-west1-b/vm-a", "gce://bank/europe-west1-b/vm-a"),
        ("aws:///eu-west-1/i-0abc", ""),
        ("aws:///", "aws:///"),
    ] {
        assert!(!is_marked(machine_id, |_| json!({"spec": {"providerID": node_id}})), "{machine_id} and {node_id}");
    }
}

#[test]
fn a_node_without_an_id_matches_by_the_machine_name_label() {
    let labelled = |machine: &str| json!({"spec": {"providerID": null}, "metadata": {"labels": {"node.gardener.cloud/machine-name": machine}}});
    assert!(is_marked("aws:///eu-west-1/i-0abc", labelled));
    assert!(!is_marked("aws:///eu-west-1/i-0abc", |_| labelled("another")));
}

/// Makes the Nodes look like those of another cluster.
fn disguise_nodes(world: &World) {
    for node in world.names(Kind::Node) {
        world.patch(Kind::Node, &node, json!({"spec": {"providerID": "elsewhere:///vm"}}));
    }
}

/// A pool that the controller is rolling to a class that never joins, with its taint on the old Nodes.
async fn tainted_by_the_controller() -> Rc<World> {
    let world = World::deployment(2, 1, 0).await;
    world.patch_class("never-ready");
    world.until(|| annotation(&world.set_of("v1"), keys::TAINT).is_some()).await;
    let taint = json!({"key": keys::TAINT, "value": "True", "effect": "PreferNoSchedule"});
    for node in world.names(Kind::Node) {
        world.patch(Kind::Node, &node, json!({"spec": {"taints": [taint]}}));
    }
    world
}

#[test]
fn an_abort_that_cannot_lift_the_taint_leaves_the_note_by_which_the_controller_does() {
    let forbid_nodes = |world: &World| {
        world.refuse.replace(Some(Box::new(|request| {
            (request.kind == Kind::Node).then(|| ApiError::new(Fault::Forbidden, "nodes is forbidden"))
        })));
    };
    for obstacle in [disguise_nodes, forbid_nodes] {
        simulate(async {
            let world = tainted_by_the_controller().await;
            obstacle(&world);
            world.run("rolling-update pool --rollback --take-over").await.exits(0);
            assert!(world.all(Kind::Node).iter().all(is_tainted));
            assert_eq!(annotation(&world.set_of("v1"), keys::TAINT), Some("True"));
        });
    }
}

#[test]
fn an_abort_that_lifts_the_taint_removes_the_note() {
    simulate(async {
        let world = tainted_by_the_controller().await;
        world.run("rolling-update pool --rollback --take-over").await.exits(0);
        world.assert_settled("v1", 2).await;
        assert_eq!(annotation(&world.set_of("v1"), keys::TAINT), None);
    });
}

#[test]
fn an_abort_without_the_nodes_notes_the_taint_of_an_earlier_run() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        let rollout = world.start("rolling-update pool --class never-ready");
        world.until(|| world.all(Kind::Node).iter().all(is_tainted)).await;
        rollout.interrupt().await.exits(130);
        disguise_nodes(&world);
        world.run("rolling-update pool --rollback").await.exits(0);
        assert_eq!(annotation(&world.set_of("v1"), keys::TAINT), Some("True"));
    });
}

fn node_templates() -> [Value; 3] {
    [
        json!({"metadata": {"labels": {"tier": "gold"}}}),
        json!({"metadata": {"annotations": {"tier": "gold"}}}),
        json!({"spec": {"taints": [{"key": "tier", "value": "gold", "effect": "NoSchedule"}]}}),
    ]
}

async fn pool_with(node_template: &Value) -> Rc<World> {
    let mut spec = rolling(json!(1), json!(0));
    spec["template"] = json!({"spec": {"nodeTemplate": node_template}});
    World::built(|builder| builder.deployment("pool", 1, &spec, &[stage("v1", 1, 1)])).await
}

/// Rolls to `v2` with a check that fails unless the new Node carries its `nodeTemplate` by then.
async fn roll_with_a_check_of_the_node(world: &Rc<World>, flags: &str) -> Run {
    // The check is a real process, so it learns of the simulated Node through a file.
    let evidence = Rc::new(file(""));
    let (path, old_nodes) = (evidence.clone(), world.names(Kind::Node));
    world.sandbox.observe(move |entry| {
        let is_new_node = entry.kind == Kind::Node && !old_nodes.contains(&name(&entry.after));
        if is_new_node && entry.after.to_string().contains("gold") {
            std::fs::write(&*path, "in step").unwrap();
        }
    });
    let script = file(format!("test -s {}", evidence.display()));
    let check = format!(".\t{}", script.display());
    world.run(&format!("rolling-update pool --class v2 --check {check}{flags}")).await
}

#[test]
fn the_check_waits_until_the_node_carries_its_template() {
    for node_template in node_templates() {
        simulate(async {
            let world = pool_with(&node_template).await;
            roll_with_a_check_of_the_node(&world, "").await.exits(0);
        });
    }
}

#[test]
fn without_the_nodes_the_check_gives_the_controller_time_to_copy_the_template() {
    simulate(async {
        let world = pool_with(&node_templates()[0]).await;
        disguise_nodes(&world);
        roll_with_a_check_of_the_node(&world, " --no-drain").await.exits(0).says("going on without Node");
    });
}

#[test]
fn a_node_that_never_gets_its_template_is_named_and_is_no_pass() {
    simulate(async {
        let world = pool_with(&node_templates()[0]).await;
        let rollout = world.midway("--check true --timeout 2m", 1).await;
        world.cloud.take();
        rollout.end().await.exits(3).says("lacks the label tier=gold");
        let old = world.all(Kind::Machine).into_iter().find(|machine| class(machine) == "v1").unwrap();
        assert!(old["metadata"]["deletionTimestamp"].is_null());
    });
}
