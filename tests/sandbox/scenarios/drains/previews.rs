//! `--dry-run` rehearses the drains on a copy of the Nodes, the Pods and the budgets.

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::App;
use serde_json::json;

use crate::world::apps::{Layout, web};
use crate::world::simulate;

#[test]
fn a_dry_run_drains_the_machines_in_the_order_of_the_real_run() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            let world = layout.running(&[web(5), App::new("DaemonSet", "logs", 0)], &[("web", 1)]).await;
            let result = world.run_idle(&layout.roll("v2", "--dry-run -o json")).await.exits(0).result();
            world.run(&layout.roll("v2", "")).await.exits(0);
            let mut order: Vec<String> = world.departures("web").into_iter().map(|departure| departure.node).collect();
            order.dedup();
            assert_eq!(result["firstToGo"], json!(order), "{result}");
        });
    }
}

#[test]
fn a_dry_run_says_which_budget_would_block_a_drain() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            let world = layout.running(&[App::new("StatefulSet", "db", 1), web(6)], &[("db", 0)]).await;
            let run = world.run_idle(&layout.roll("v2", "--dry-run")).await.exits(3);
            run.says("PodDisruptionBudget default/db allows no eviction of default/db-0");
        });
    }
}

#[test]
fn a_dry_run_knows_which_taints_the_pods_tolerate() {
    simulate(async {
        let tolerant = web(6).with(&json!({"spec": {"tolerations": [{"key": "dedicated", "operator": "Exists"}]}}));
        // With no surge, the first Pod has to go to another old Node.
        let layout = Layout { surge: 0, unavailable: 1, ..Layout::USUAL };
        let world = layout.running(&[tolerant], &[("web", 1)]).await;
        for node in world.names(Kind::Node) {
            world.patch(Kind::Node, &node, json!({"spec": {"taints": [{"key": "dedicated", "effect": "NoSchedule"}]}}));
        }
        world.run_idle(&layout.roll("v2", "--dry-run")).await.exits(0);
        world.run(&layout.roll("v2", "")).await.exits(0);
    });
}

#[test]
fn a_dry_run_fails_as_the_real_run_would_when_the_pods_find_no_room() {
    simulate(async {
        // The Nodes are full, and a budget keeps the first machine from being emptied while a Pod waits for room.
        let layout = Layout { surge: 0, unavailable: 1, processors: 1, ..Layout::USUAL };
        let world = layout.running(&[web(6)], &[("web", 1)]).await;
        world.run_idle(&layout.roll("v2", "--dry-run")).await.exits(3).says("Unschedulable");
        world.run(&layout.roll("v2", "")).await.exits(3).says("Unschedulable");
    });
}
