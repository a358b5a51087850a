//! A bad class costs no machine, however it is bad and whatever hides that.

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::App;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::world::apps::{Layout, web};
use crate::world::kinds::without_probe;
use crate::world::pod_referee::is_ready;
use crate::world::{secs, simulate};

#[test]
fn a_crash_loop_without_a_probe_costs_one_pod_and_no_machine() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            let world = layout.running(&[without_probe(web(9))], &[]).await;
            let machines = world.names(Kind::Machine);
            let run = world.run(&layout.roll("pods-crash", "--timeout 3m --on-failure=rollback")).await;
            run.exits(4).says("Deployment default/web has 8 of its 9 Pods ready").says("restart");
            world.assert_settled("v1", 3).await;
            assert_eq!((world.names(Kind::Machine), world.fewest_ready("web"), world.ready("web")), (machines, 8, 9));
        });
    }
}

#[test]
fn a_stop_removes_the_machine_on_which_a_workload_crashes() {
    simulate(async {
        let world = Layout::USUAL.running(&[without_probe(web(6))], &[]).await;
        world.run("rolling-update pool --class pods-crash --timeout 2m").await.exits(3);
        sleep(secs(30)).await;
        assert_eq!((world.running("v1"), world.running("pods-crash"), world.ready("web")), (3, 0, 6));
    });
}

#[test]
fn a_silent_watch_does_not_make_a_crashing_pod_steady() {
    simulate(async {
        let world = Layout::USUAL.running(&[without_probe(web(9))], &[]).await;
        let client = world.start("rolling-update pool --class pods-crash --timeout 3m");
        world.until(|| world.departures("web").len() == 1 && world.ready("web") == 9).await;
        sleep(secs(1)).await;
        client.network.pods_silent_until.set(Instant::now() + secs(60));
        client.end().await.exits(3);
        assert_eq!(world.evictions_asked().len(), 1);
    });
}

#[test]
fn a_taint_costs_a_full_pool_no_machine_whatever_may_be_unavailable() {
    simulate(async {
        let layout = Layout { unavailable: 1, processors: 2, ..Layout::USUAL };
        let world = layout.running(&[web(12)], &[]).await;
        world
            .run(&layout.roll("tainted", "--timeout 1m"))
            .await
            .exits(3)
            .says("does not tolerate the new Nodes' taint dedicated");
        assert_eq!((world.running("v1"), world.fewest_ready("web")), (3, 12));
    });
}

#[test]
fn a_class_that_turns_the_pods_away_fails_though_the_old_nodes_have_room() {
    for flags in ["", "--stop-after-canary"] {
        simulate(async {
            let world = Layout::USUAL.running(&[web(6)], &[]).await;
            let run = world.run(&Layout::USUAL.roll("tainted", flags)).await;
            run.exits(3).says("turn Deployment default/web away").says("taint dedicated").says("--allow-idle-canary");
            assert_eq!((world.running("v1"), world.fewest_ready("web")), (3, 5));
        });
    }
}

#[test]
fn a_template_that_is_meant_to_turn_the_pods_away_can_be_allowed_to() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        let run = world.run("rolling-update pool --class tainted --stop-after-canary --allow-idle-canary").await;
        run.exits(0).says("no Pod has run on the canary, since the moved Pods went to other Nodes");
    });
}

#[test]
fn a_label_that_never_comes_fails_the_class_after_a_wait() {
    simulate(async {
        let layout = Layout { node_label: Some("fast"), ..Layout::USUAL };
        let world = layout.running(&[web(6).with(&json!({"spec": {"nodeSelector": {"fast": "yes"}}}))], &[]).await;
        world.patch_pool(
            json!({"spec": {"paused": true, "template": {"spec": {"class": {"name": "v2"}, "nodeTemplate": null}}}}),
        );
        let began = Instant::now();
        world.run("resume pool").await.exits(3).says("do not match its node selector");
        assert!(began.elapsed() > secs(120));
        assert_eq!(world.running("v1"), 3);
    });
}

#[test]
fn a_pod_that_turns_ready_elsewhere_does_not_stand_in_for_the_one_on_trial() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        let client = world.start("rolling-update pool --class pods-never-ready --timeout 2m");
        world.until(|| world.departures("web").len() == 1).await;
        let is_idle = |pod: &Value| {
            pod["metadata"]["deletionTimestamp"].is_null()
                && !world.our_cordons().iter().any(|node| pod["spec"]["nodeName"] == *node)
        };
        let mut extra = world.all(Kind::Pod).into_iter().filter(is_ready).find(is_idle).unwrap();
        extra["metadata"] = json!({"name": "web-extra", "labels": extra["metadata"]["labels"], "ownerReferences": extra["metadata"]["ownerReferences"]});
        world.patch(Kind::AppDeployment, "web", json!({"spec": {"replicas": 7}}));
        world.create(Kind::Pod, extra);
        client.end().await.exits(3);
        assert_eq!(world.evictions_asked().len(), 1);
    });
}

#[test]
fn a_node_that_flickers_in_mid_drain_keeps_its_machine_and_its_pods() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(9)], &[]).await;
        let client = world.start("rolling-update pool --class v2 --timeout 1m");
        world.until(|| world.departures("web").len() == 1).await;
        let node = world.our_cordons().remove(0);
        world.flicker(&node).await;
        assert_eq!(world.departures("web").len(), 1);
        client.end().await.exits(0);
        world.assert_settled("v2", 3).await;
    });
}

#[test]
fn a_node_is_left_to_mcm_when_it_has_not_been_ready_for_five_minutes() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        let dead = world.names(Kind::Machine).remove(0);
        world.set_node_ready(&dead, false);
        let client = world.start("rolling-update pool --class v2 --timeout 1m");
        sleep(secs(290)).await;
        assert!(world.find(Kind::Machine, &dead).unwrap()["metadata"]["deletionTimestamp"].is_null());
        sleep(secs(30)).await;
        assert_eq!(world.find(Kind::Machine, &dead), None);
        client.end().await.exits(0);
    });
}

#[test]
fn local_data_pins_its_machine_at_any_surge_and_with_or_without_its_pod() {
    for (surge, unavailable, has_pod) in [(0, 1, true), (1, 0, true), (1, 0, false)] {
        simulate(async {
            let layout = Layout { surge, unavailable, ..Layout::USUAL };
            let world =
                layout.running(&[App::new("StatefulSet", "db", usize::from(has_pod)).with_volume(), web(3)], &[]).await;
            let pinned = world.names(Kind::Machine).remove(0);
            world.put_data_on(&pinned);
            world
                .run_idle(&layout.roll("v2", "--dry-run"))
                .await
                .exits(3)
                .says("PersistentVolumeClaim default/data has its data on");
            world.run_idle("scale pool --replicas 0").await.exits(1).says("the claim default/data");
            world
                .run(&layout.roll("v2", "--drain-timeout 1m"))
                .await
                .exits(3)
                .says("the claim default/data is on a volume of this Node");
            assert_eq!(world.machines_of("v1"), [pinned]);
            world.delete(Kind::Claim, "data");
            world.run("resume pool").await.exits(0);
        });
    }
}

#[test]
fn a_machine_is_not_deleted_on_a_stale_view_of_its_pods() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(3)], &[]).await;
        let client = world.start("rolling-update pool --class v2 --keep-drained 10s --drain-timeout 1m");
        world.until(|| world.departures("web").len() == 1 && world.ready("web") == 3).await;
        sleep(secs(1)).await;
        client.network.pods_silent_until.set(Instant::now() + secs(20));
        let node = world.our_cordons().remove(0);
        world.create(
            Kind::Pod,
            json!({"metadata": {"name": "debug"}, "spec": {"nodeName": node, "containers": [{"name": "shell"}]}}),
        );
        client.end().await.exits(3).says("no controller would replace default/debug");
        assert_eq!(world.machines_of("v1"), [node]);
    });
}

#[test]
fn an_application_that_breaks_beside_kept_machines_is_back_within_a_minute() {
    simulate(async {
        let world = Layout { surge: 3, ..Layout::USUAL }.running(&[web(4)], &[("web", 1)]).await;
        let client = world.start("rolling-update pool --class v2 --keep-drained 60s --on-failure=rollback");
        world.until(|| world.departures("web").len() == 4 && world.ready("web") == 4).await;
        sleep(secs(2)).await;
        world.break_pods_on("v2");
        sleep(secs(2)).await;
        let broken = "Deployment default/web has 0 of its 4 Pods ready";
        assert!(!world.run("status pool").await.says(broken).out.contains("no budget blocks a drain"));
        world.run("get --problems").await.says("workload-not-ready");
        sleep(secs(45)).await;
        assert_eq!(world.ready("web"), 4);
        client.end().await.exits(4).says(broken);
        world.assert_settled("v1", 3).await;
    });
}

#[test]
fn pods_that_break_on_a_canary_are_shown_and_go_back() {
    simulate(async {
        let world = Layout { size: 4, surge: 2, ..Layout::USUAL }.running(&[web(4)], &[("web", 1)]).await;
        world.run("rolling-update pool --class v2 --canary 2 --stop-after-canary").await.exits(0);
        sleep(secs(10)).await;
        world.break_pods_on("v2");
        sleep(secs(2)).await;
        let broken = "Deployment default/web has 2 of its 4 Pods ready";
        assert!(!world.run("status pool").await.says(broken).out.contains("no budget blocks a drain"));
        world.run("get --problems -o json").await.says(broken).says("workload-not-ready");
        world.run("rollback pool --drain-timeout 20s").await.exits(0);
        world.assert_settled("v1", 4).await;
        assert_eq!(world.ready("web"), 4);
    });
}
