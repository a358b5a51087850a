//! Until a machine is deleted, its drain can be undone.

use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::json;
use tokio::time::sleep;

use crate::world::apps::{Layout, web};
use crate::world::{secs, simulate};

const BLUE_GREEN: Layout = Layout { surge: 3, ..Layout::USUAL };

#[test]
fn going_back_to_kept_machines_creates_none() {
    for layout in BLUE_GREEN.both_kinds() {
        simulate(async {
            let world = layout.running(&[web(6)], &[("web", 2)]).await;
            let old_machines = world.names(Kind::Machine);
            let client = world.start(&layout.roll("v2", "--keep-drained 10m"));
            let have_moved = || world.nodes_of("web").iter().all(|node| !old_machines.contains(node));
            world.until(|| have_moved() && world.ready("web") == 6).await;
            client.kill();

            world.run("rollback pool").await.exits(0);
            world.assert_settled("v1", 3).await;
            assert_eq!((world.names(Kind::Machine), world.seen().created), (old_machines, 3));
            assert_eq!((world.ready("web"), world.fewest_ready("web")), (6, 4));
        });
    }
}

#[test]
fn kept_machines_go_when_their_time_is_up() {
    for layout in BLUE_GREEN.both_kinds() {
        simulate(async {
            let world = layout.running(&[web(6)], &[]).await;
            let client = world.start(&layout.roll("v2", "--keep-drained 10m --timeout 1m"));
            sleep(secs(9 * 60)).await;
            assert_eq!((world.running("v1"), world.running("v2"), world.our_cordons().len()), (3, 3, 3));
            client.end().await.exits(0);
            world.assert_settled("v2", 3).await;
        });
    }
}

#[test]
fn a_kept_machine_counts_for_the_ceiling() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        let client = world.start(&Layout::USUAL.roll("v2", "--keep-drained 10m"));
        sleep(secs(9 * 60)).await;
        assert_eq!((world.running("v1"), world.running("v2")), (3, 1));
        client.end().await.exits(0);
        assert_eq!(world.seen().peak, 4);
    });
}

#[test]
fn a_stop_in_mid_drain_lifts_our_cordons() {
    for layout in Layout::USUAL.both_kinds() {
        for way in ["Ctrl-C", "pause", "kill -9 and pause"] {
            simulate(async {
                let world = layout.running(&[web(9)], &[("web", 1)]).await;
                let client = world.start(&layout.roll("v2", ""));
                world.until(|| !world.departures("web").is_empty()).await;
                assert_eq!(world.our_cordons().len(), 1);
                match way {
                    "Ctrl-C" => drop(client.interrupt().await.exits(130)),
                    "pause" => drop(tokio::join!(world.run("pause pool"), client.end())),
                    _ => {
                        client.kill();
                        world.run("pause pool").await.exits(0);
                    }
                }
                assert_eq!(world.our_cordons(), [""; 0], "after {way}");
                sleep(secs(120)).await;
                assert_eq!((world.running("v1"), world.ready("web")), (3, 9), "after {way}");
                world.run("resume pool").await.exits(0);
                world.assert_settled("v2", 3).await;
            });
        }
    }
}

#[test]
fn a_rerun_that_does_not_drain_leaves_no_cordon_of_a_crashed_run() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            let world = layout.running(&[web(9)], &[("web", 1)]).await;
            let client = world.start(&layout.roll("v2", ""));
            world.until(|| !world.departures("web").is_empty()).await;
            client.kill();
            world.run("rolling-update pool --rollback --no-drain").await.exits(0);
            world.assert_settled("v1", 3).await;
        });
    }
}

#[test]
fn a_persons_cordon_outlasts_a_drain_that_is_undone() {
    for layout in BLUE_GREEN.both_kinds() {
        simulate(async {
            let world = layout.running(&[web(6)], &[]).await;
            let theirs = world.names(Kind::Node).remove(0);
            world.patch(Kind::Node, &theirs, json!({"spec": {"unschedulable": true}}));
            let client = world.start(&layout.roll("v2", "--keep-drained 10m"));
            world.until(|| world.departures("web").len() == 6).await;
            client.interrupt().await.exits(130);
            world.run("rollback pool").await.exits(0);
            world.assert_settled("v1", 3).await;
            assert_eq!(world.find(Kind::Node, &theirs).unwrap()["spec"]["unschedulable"], true);
        });
    }
}
