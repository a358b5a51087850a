//! The gate: Pods that have been moved have to become ready again.

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::{App, built_in};
use mcmctl::testkit::sandbox::pods::kubelet::BAD_IMAGE;
use serde_json::json;
use tokio::time::sleep;

use crate::world::apps::{Layout, web};
use crate::world::pod_referee::BAD_CLASS;
use crate::world::{World, epoch, secs, simulate};

#[test]
fn a_bad_image_costs_one_pod_and_the_pool_no_machine() {
    let layouts = [1, 2, 4].into_iter().flat_map(|surge| Layout { size: 4, surge, ..Layout::USUAL }.both_kinds());
    for (layout, budgets) in layouts.flat_map(|layout| [(layout, vec![]), (layout, vec![("web", 2)])]) {
        simulate(async {
            let world = layout.running(&[web(8), App::new("StatefulSet", "db", 4)], &budgets).await;
            let machines = world.names(Kind::Machine);
            let run = world.run(&layout.roll(BAD_CLASS, "--on-failure=rollback --timeout 1m")).await.exits(4);
            assert!(run.err.contains("Deployment default/web") || run.err.contains("StatefulSet default/db"));
            run.says("CrashLoopBackOff");
            world.assert_settled("v1", 4).await;
            assert_eq!(world.names(Kind::Machine), machines);
            assert_eq!((world.fewest_ready("web"), world.fewest_ready("db")), (7, 4));
            assert_eq!((world.ready("web"), world.ready("db")), (8, 4));
        });
    }
}

#[test]
fn the_error_names_the_workload_the_pod_its_node_and_the_reason() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            let world = layout.running(&[web(6)], &[]).await;
            let client = world.start(&layout.roll(BAD_CLASS, "--timeout 1m"));
            let is_crashing = |pod: &serde_json::Value| pod["status"]["containerStatuses"].is_array();
            world.until(|| world.all(Kind::Pod).iter().any(is_crashing)).await;
            let pod = world.all(Kind::Pod).into_iter().find(is_crashing).unwrap();

            let run = client.end().await.exits(3);
            let error = &run.err[run.err.find("error:").unwrap()..];
            let (name, node) = (pod["metadata"]["name"].as_str().unwrap(), pod["spec"]["nodeName"].as_str().unwrap());
            for part in ["Deployment default/web", name, node, "CrashLoopBackOff"] {
                assert!(error.contains(part), "{part} is not in: {error}");
            }
            assert_eq!(world.our_cordons(), [""; 0]);
            sleep(secs(120)).await;
            assert_eq!((world.running("v1"), world.ready("web")), (3, 6));
        });
    }
}

#[test]
fn a_workload_that_was_unready_is_held_only_to_what_it_had() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            let crashes = json!({"spec": {"containers": [{"image": BAD_IMAGE}]}, "status": {"conditions": []}});
            let world = layout.running(&[web(3), App::new("Deployment", "broken", 3).with(&crashes)], &[]).await;
            world.run(&layout.roll("v2", "--timeout 1m")).await.exits(0);
            world.assert_settled("v2", 3).await;
            assert_eq!((world.ready("web"), world.ready("broken"), world.departures("broken").len()), (3, 0, 3));
        });
    }
}

#[test]
fn a_canary_carries_pods_and_its_old_machine_stays_through_the_soak() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            let world = layout.running(&[web(6)], &[]).await;
            let old_nodes = world.names(Kind::Node);
            let client = world.start(&layout.roll("v2", "--canary 1 --soak 5m"));
            sleep(secs(4 * 60)).await;
            let moved = world.nodes_of("web").into_iter().filter(|node| !old_nodes.contains(node)).count();
            assert_eq!((moved, world.our_cordons().len(), world.running("v1"), world.running("v2")), (2, 1, 3, 1));
            client.end().await.exits(0);
            world.assert_settled("v2", 3).await;
        });
    }
}

#[test]
fn a_bad_image_does_not_pass_a_canary() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            let world = layout.running(&[web(6)], &[]).await;
            let flags = "--canary 1 --soak 20s --timeout 1m --on-failure=rollback";
            world.run(&layout.roll(BAD_CLASS, flags)).await.exits(4);
            world.assert_settled("v1", 3).await;
            assert_eq!((world.seen().created, world.fewest_ready("web")), (1, 5));
        });
    }
}

#[test]
fn the_built_in_fleet_shows_a_bad_image_caught_and_a_good_one_rolled_out() {
    simulate(async {
        let world = World::with_pods(built_in(epoch()), 1).await;
        let machines = world.names(Kind::Machine);
        let bad = "rolling-update workers --class pods-never-ready --on-failure=rollback";
        world.run(bad).await.exits(4).says("CrashLoopBackOff");
        let is_worker = |name: &String| name.starts_with("workers");
        let workers = |names: Vec<String>| names.into_iter().filter(is_worker).collect::<Vec<_>>();
        sleep(secs(30)).await;
        assert_eq!(workers(world.names(Kind::Machine)), workers(machines));

        world.run("rolling-update workers --class v2").await.exits(0);
        assert_eq!(["web", "api", "db"].map(|app| world.ready(app)), [12, 5, 3]);
    });
}
