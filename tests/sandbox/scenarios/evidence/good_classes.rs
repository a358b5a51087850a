//! Workloads that are slow or particular do not stop a good class.

use mcmctl::testkit::cluster::Cluster;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::App;
use serde_json::json;
use tokio::time::sleep;

use crate::world::apps::{Layout, web};
use crate::world::kinds::{ending_in, spread, task_of, tolerating_everything, without_probe};
use crate::world::referee::class;
use crate::world::{secs, simulate};

#[test]
fn a_strict_spread_lets_the_emptied_machine_go_first() {
    simulate(async {
        let layout = Layout { size: 2, ..Layout::USUAL };
        let world = layout.running(&[spread(web(4))], &[]).await;
        world.run(&layout.roll("v2", "--timeout 45s")).await.exits(0);
        world.assert_settled("v2", 2).await;
        assert!(world.fewest_ready("web") >= 2);
        assert_eq!((world.departures("web").len(), world.ready("web")), (4, 4));
    });
}

#[test]
fn a_spread_excuses_no_bad_class() {
    simulate(async {
        let layout = Layout { size: 2, ..Layout::USUAL };
        let world = layout.running(&[spread(web(4))], &[]).await;
        world.run(&layout.roll("pods-never-ready", "--timeout 45s")).await.exits(3);
        assert_eq!((world.running("v1"), world.fewest_ready("web")), (2, 3));
    });
}

#[test]
fn a_pod_gets_its_grace_period_before_any_clock_runs() {
    simulate(async {
        let world =
            Layout::USUAL.running(&[ending_in(App::new("StatefulSet", "db", 6).with_volume(), 70, 600)], &[]).await;
        world.run("rolling-update pool --class v2 --timeout 45s --drain-timeout 20s").await.exits(0);
        assert_eq!((world.departures("db").len(), world.fewest_ready("db")), (6, 5));
    });
}

#[test]
fn staying_ready_counts_against_no_timeout() {
    simulate(async {
        let world = Layout::USUAL.running(&[without_probe(web(6))], &[]).await;
        world.run("rolling-update pool --class v2 --timeout 10s").await.exits(0);
        let departures = world.departures("web");
        assert!(departures[1].at - departures[0].at >= secs(15));
    });
}

#[test]
fn a_pod_that_is_stuck_terminating_holds_up_only_its_own_machine() {
    simulate(async {
        let stuck = ending_in(App::new("StatefulSet", "db", 1), 900, 30);
        let world = Layout::USUAL.running(&[stuck, App::new("Deployment", "idle", 0), web(5)], &[]).await;
        let client = world.start("rolling-update pool --class v2 --timeout 1m");
        sleep(secs(200)).await;
        assert_eq!((world.running("v1"), world.running("v2")), (1, 3));
        client.end().await.exits(0).says("default/db-0, which is stuck Terminating");
    });
}

#[test]
fn a_pod_that_keeps_coming_back_to_the_cordoned_node_is_named_after_a_few_tries() {
    simulate(async {
        let typha = tolerating_everything(App::new("Deployment", "typha", 1));
        let world = Layout { size: 1, ..Layout::USUAL }.running(&[typha], &[]).await;
        let home = world.nodes_of("typha").remove(0);
        let client = world.start("rolling-update pool --class v2");
        // The scheduler prefers the emptier Node, so the new one is given a Pod of its own.
        world.until(|| world.names(Kind::Machine).len() == 2).await;
        let new_node = world.all(Kind::Machine).into_iter().find(|machine| class(machine) == "v2").unwrap()["metadata"]
            ["name"]
            .clone();
        let busy = json!({"nodeName": new_node, "containers": [{"resources": {"requests": {"cpu": "4"}}}]});
        world.create(Kind::Pod, json!({"metadata": {"name": "busy"}, "spec": busy}));
        client.end().await.exits(3).says("Deployment default/typha tolerates the cordon");
        assert_eq!((world.departures("typha").len(), world.machines_of("v1")), (3, vec![home]));
    });
}

#[test]
fn a_pod_under_two_budgets_keeps_its_neighbours_in_place() {
    simulate(async {
        let world = Layout { size: 1, ..Layout::USUAL }
            .running(&[web(2), App::new("Deployment", "api", 2)], &[("web", 1)])
            .await;
        world.add_budget("second", "web", 1);
        let run = world.run("rolling-update pool --class v2 --drain-timeout 30s").await;
        run.exits(3).says("the PodDisruptionBudgets default/second and default/web overlap");
        assert_eq!(world.evictions_asked(), [""; 0]);
    });
}

#[test]
fn a_cluster_with_every_kind_of_workload_rolls_and_no_pod_moves_twice() {
    simulate(async {
        let apps = [
            App::new("StatefulSet", "db", 3).with_volume(),
            spread(web(3)),
            task_of(App::new("Job", "report", 1), 40),
            App::new("DaemonSet", "logs", 3),
            ending_in(App::new("Deployment", "slow", 2), 70, 600),
            without_probe(App::new("Deployment", "tight", 4)),
        ];
        let world = Layout::USUAL.running(&apps, &[("tight", 1)]).await;
        world.run("rolling-update pool --class v2 --timeout 45s").await.exits(0);
        assert_eq!(["db", "web", "report", "slow", "tight"].map(|app| world.departures(app).len()), [3, 3, 0, 2, 4]);
    });
}

/// Kubernetes adds and lifts this taint some seconds behind the Node's condition.
#[test]
fn a_new_nodes_not_ready_taint_speaks_against_no_class() {
    for comes_late in [false, true] {
        simulate(async {
            let world = Layout::USUAL.running(&[web(6)], &[]).await;
            let old_nodes = world.names(Kind::Node);
            let new_node = || world.names(Kind::Node).into_iter().find(|name| !old_nodes.contains(name));
            let client = world.start("rolling-update pool --class v2 --min-ready 3s");
            world.until(|| new_node().is_some()).await;
            if comes_late {
                world.until(|| !world.departures("web").is_empty()).await;
            }
            let node = new_node().unwrap();
            let taint = json!({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"});
            world.patch(Kind::Node, &node, json!({"spec": {"taints": [taint]}}));
            sleep(secs(12)).await;
            assert!(comes_late || world.departures("web").is_empty());
            world.patch(Kind::Node, &node, json!({"spec": {"taints": null}}));
            client.end().await.exits(0);
        });
    }
}

#[test]
fn the_first_pod_moves_only_when_the_new_nodes_taints_have_had_time_to_follow() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        let old_nodes = world.names(Kind::Node);
        let new_node = || world.names(Kind::Node).into_iter().find(|name| !old_nodes.contains(name));
        let client = world.start("rolling-update pool --class v2 --min-ready 3s");
        world.until(|| new_node().is_some()).await;
        // This Node's clock is ahead, which makes the lag long enough to see.
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": world.sandbox.now() + secs(8)});
        world.patch(Kind::Node, &new_node().unwrap(), json!({"status": {"conditions": [ready]}}));
        sleep(secs(8)).await;
        assert!(world.departures("web").is_empty());
        client.end().await.exits(0);
    });
}
