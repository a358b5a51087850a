//! How Pods leave their machines, and in which order.

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::App;
use mcmctl::testkit::sandbox::pods::kubelet::RUNS_FOR;
use serde_json::json;
use tokio::time::sleep;

use crate::world::apps::{Layout, web};
use crate::world::{secs, simulate};

#[test]
fn every_pod_moves_once_and_before_its_machine_goes() {
    for layout in (Layout { size: 4, surge: 2, ..Layout::USUAL }).both_kinds() {
        simulate(async {
            let apps = [web(8), App::new("StatefulSet", "db", 3), App::new("DaemonSet", "logs", 0)];
            let world = layout.running(&apps, &[("web", 1)]).await;
            world.run(&layout.roll("v2", "")).await.exits(0);
            assert_eq!((world.ready("web"), world.ready("db")), (8, 3), "the run ends when the Pods are ready");
            world.assert_settled("v2", 4).await;
            assert_eq!((world.departures("web").len(), world.departures("db").len()), (8, 3));
            assert_eq!((world.fewest_ready("web"), world.ready("logs")), (7, 4));
        });
    }
}

#[test]
fn a_pod_that_selects_a_label_of_the_template_moves_once() {
    simulate(async {
        let layout = Layout { node_label: Some("gold"), ..Layout::USUAL };
        let app = web(6).with(&json!({"spec": {"nodeSelector": {"gold": "yes"}}}));
        let world = layout.running(&[app], &[]).await;
        world.run(&layout.roll("v2", "")).await.exits(0);
        assert_eq!((world.ready("web"), world.departures("web").len()), (6, 6));
    });
}

#[test]
fn the_first_pod_of_a_workload_moves_alone_and_the_rest_together() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            let world = layout.running(&[web(12)], &[]).await;
            world.run(&layout.roll("v2", "")).await.exits(0);
            let ready: Vec<usize> = world.departures("web").iter().map(|departure| departure.ready_after).collect();
            assert_eq!(ready[..4], [11, 11, 10, 9]);
        });
    }
}

#[test]
fn several_drains_at_once_cost_a_workload_no_more_than_one_would() {
    simulate(async {
        let layout = Layout { size: 4, surge: 4, ..Layout::USUAL };
        let world = layout.running(&[web(24)], &[]).await;
        world.run(&layout.roll("v2", "")).await.exits(0);
        assert_eq!(world.fewest_ready("web"), 18);
    });
}

#[test]
fn pods_with_volumes_leave_a_node_one_at_a_time() {
    simulate(async {
        let layout = Layout { size: 1, ..Layout::USUAL };
        let apps = ["db", "queue"].map(|name| App::new("StatefulSet", name, 1).with_volume());
        let world = layout.running(&apps, &[]).await;
        world.run(&layout.roll("v2", "")).await.exits(0);
        let (first, second) = (world.departures("db")[0].at, world.departures("queue")[0].at);
        assert!(second - first >= secs(3), "a Pod takes 1 s to stop and 2 s to start, not {:?}", second - first);
    });
}

#[test]
fn an_eviction_follows_as_soon_as_its_budget_allows() {
    simulate(async {
        let layout = Layout { size: 1, ..Layout::USUAL };
        let world = layout.running(&[web(5)], &[("web", 1)]).await;
        world.run(&layout.roll("v2", "")).await.exits(0);
        let departures = world.departures("web");
        let gaps: Vec<_> = departures.windows(2).map(|pair| pair[1].at - pair[0].at).collect();
        assert_eq!(gaps.iter().map(|gap| gap.as_secs()).collect::<Vec<_>>(), [2; 4], "a Pod starts in 2 s");
    });
}

#[test]
fn a_machine_whose_node_is_dead_goes_first_and_straight_to_mcm() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            let world = layout.running(&[web(6)], &[]).await;
            let dead = world.names(Kind::Node).remove(1);
            world.patch(Kind::Node, &dead, json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}));
            world.set_phase(&dead, "Unknown");
            let on_dead_node = world.all(Kind::Pod).into_iter().filter(|pod| pod["spec"]["nodeName"] == dead);
            let stranded: Vec<_> = on_dead_node.map(|pod| pod["metadata"]["name"].clone()).collect();
            sleep(secs(1)).await;

            world.run(&layout.roll("v2", "")).await.exits(0);
            world.assert_settled("v2", 3).await;
            assert_eq!(world.departures("web")[0].node, dead);
            assert!(world.writes.borrow().iter().all(|write| !stranded.contains(&json!(write.name))));
            assert_eq!(world.ready("web"), 6);
        });
    }
}

#[test]
fn the_emptiest_machine_goes_first_and_one_whose_pod_asks_to_stay_goes_last() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            let stays =
                json!({"metadata": {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}});
            // The Pods are dealt out in turn, so the Nodes get 2, 2 and 1 of them.
            let world = layout.running(&[App::new("Deployment", "cache", 1).with(&stays), web(4)], &[]).await;
            let nodes = world.names(Kind::Node);
            world.run(&layout.roll("v2", "")).await.exits(0);
            let mut order: Vec<String> = world.departures("web").into_iter().map(|departure| departure.node).collect();
            order.dedup();
            assert_eq!(order, [2, 1, 0].map(|index| nodes[index].clone()));
        });
    }
}

#[test]
fn a_job_gets_the_drain_timeout_to_finish() {
    for (runs_for, evictions) in [("100", 0), ("1000", 1)] {
        simulate(async {
            let layout = Layout::USUAL;
            let job = App::new("Job", "report", 1).with(&json!({"metadata": {"annotations": {RUNS_FOR: runs_for}}}));
            let world = layout.running(&[job, web(3)], &[]).await;
            let (began, its_node) = (tokio::time::Instant::now(), world.nodes_of("report").remove(0));
            world.run(&layout.roll("v2", "--drain-timeout 2m")).await.exits(0);
            assert_eq!(world.departures("web").last().unwrap().node, its_node);
            let departures = world.departures("report");
            assert_eq!(departures.len(), evictions);
            assert!(departures.iter().all(|departure| departure.at - began >= secs(120)));
        });
    }
}

#[test]
fn a_full_pool_with_no_surge_finishes_one_machine_at_a_time() {
    for layout in (Layout { surge: 0, unavailable: 1, processors: 1, ..Layout::USUAL }).both_kinds() {
        simulate(async {
            let world = layout.running(&[web(6)], &[]).await;
            world.run(&layout.roll("v2", "")).await.exits(0);
            world.assert_settled("v2", 3).await;
            assert_eq!((world.ready("web"), world.fewest_ready("web"), world.seen().peak), (6, 4, 3));
        });
    }
}

#[test]
fn a_pool_with_no_surge_and_room_to_spare_finishes() {
    for layout in (Layout { surge: 0, unavailable: 1, ..Layout::USUAL }).both_kinds() {
        simulate(async {
            let world = layout.running(&[web(6)], &[("web", 1)]).await;
            world.run(&layout.roll("v2", "")).await.exits(0);
            world.assert_settled("v2", 3).await;
            assert_eq!((world.ready("web"), world.fewest_ready("web"), world.seen().peak), (6, 5, 3));
        });
    }
}

#[test]
fn a_workload_that_shrinks_during_a_drain_is_held_to_its_new_size() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        let client = world.start(&Layout::USUAL.roll("v2", ""));
        world.until(|| !world.departures("web").is_empty()).await;
        world.patch(Kind::AppDeployment, "web", json!({"spec": {"replicas": 3}}));
        client.end().await.exits(0);
        assert_eq!(world.ready("web"), 3);
    });
}

#[test]
fn under_no_drain_the_pods_are_left_to_mcm() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[("web", 1)]).await;
        world.run("rolling-update pool --class v2 --no-drain").await.exits(0);
        world.assert_settled("v2", 3).await;
        assert!(world.writes.borrow().iter().all(|write| write.kind != Kind::Pod));
        assert_eq!((world.ready("web"), world.fewest_ready("web")), (6, 5));
    });
}
