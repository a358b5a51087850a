//! How Machines and Nodes belong together on the public clouds, and the marks that depend on it.

use serde_json::{Value, json};
use tokio::time::sleep;

use super::world::{World, annotation, secs, simulate};
use crate::model::keys;
use crate::model::kind::Kind;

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
