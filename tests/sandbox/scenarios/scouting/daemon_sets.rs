//! DaemonSets try the image before any Pod moves.

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::App;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::world::apps::{Layout, web};
use crate::world::kinds::without_probe;
use crate::world::pod_referee::app;
use crate::world::referee::name;
use crate::world::{secs, simulate};

fn csi() -> App<'static> {
    App::new("DaemonSet", "csi", 0)
}

#[test]
fn an_image_that_breaks_a_daemon_set_costs_no_pod_and_no_machine() {
    for (layout, csi) in Layout::USUAL.both_kinds().into_iter().zip([csi(), without_probe(csi())]) {
        simulate(async {
            let world = layout.running(&[web(6), csi], &[]).await;
            let (machines, began) = (world.names(Kind::Machine), Instant::now());
            let run = world.run(&layout.roll("daemons-crash", "--on-failure=rollback")).await.exits(4);
            run.says("a DaemonSet keeps crashing on the new class: DaemonSet default/csi");
            assert!(began.elapsed() < secs(10 * 60), "it waited for the timeout");
            world.assert_settled("v1", 3).await;
            assert_eq!((world.evictions_asked().len(), world.names(Kind::Machine)), (0, machines));
        });
    }
}

#[test]
fn the_timeout_status_and_get_name_the_daemon_set_and_the_stop_removes_its_machine() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6), csi()], &[]).await;
        let client = world.start("rolling-update pool --class daemons-crash --timeout 2m");
        sleep(secs(60)).await;
        world.run("status pool").await.says("DaemonSet default/csi was Ready on the old Nodes");
        world.run("get --problems -o json").await.says("DaemonSet default/csi");
        let run = client.end().await.exits(3).says("no progress for 2m: DaemonSet default/csi");
        assert!(!run.err.contains("unjudged"), "{}", run.err);
        sleep(secs(30)).await;
        assert_eq!((world.running("v1"), world.running("daemons-crash"), world.evictions_asked().len()), (3, 0, 0));
    });
}

#[test]
fn a_pool_with_nothing_but_daemon_sets_is_gated_too() {
    simulate(async {
        let world = Layout::USUAL.running(&[without_probe(csi())], &[]).await;
        world.run("rolling-update pool --class daemons-crash --canary 1").await.exits(3).says("DaemonSet default/csi");
        assert_eq!(world.running("v1"), 3);
    });
}

#[test]
fn one_that_was_not_ready_on_an_old_node_does_not_count() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6), csi()], &[]).await;
        let pod = world.all(Kind::Pod).into_iter().find(|pod| app(pod) == "csi").unwrap();
        world.patch(Kind::Pod, &name(&pod), json!({"status": {"conditions": []}}));
        world.only_drains_move_pods.set(false);
        world.run("rolling-update pool --class daemons-crash").await.exits(0);
    });
}

#[test]
fn what_counted_at_the_start_counts_after_a_kill() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6), csi()], &[]).await;
        let old_pod = world.all(Kind::Pod).into_iter().find(|pod| app(pod) == "csi").unwrap();
        let client = world.start("rolling-update pool --class daemons-crash");
        world.until(|| world.running("daemons-crash") == 1).await;
        client.kill();
        world.patch(Kind::Pod, &name(&old_pod), json!({"status": {"conditions": []}}));
        world.run("resume pool --timeout 2m").await.exits(3).says("DaemonSet default/csi");
        assert_eq!(world.evictions_asked(), [""; 0]);
    });
}

#[test]
fn a_missing_pod_is_awaited_once_for_two_minutes_and_then_warned_of() {
    simulate(async {
        let picky = csi().with(&json!({"spec": {"nodeSelector": {"picked": "by hand"}}}));
        let world = Layout::USUAL.running(&[web(6), picky], &[]).await;
        let began = Instant::now();
        let run = world.run("rolling-update pool --class v2 --timeout 1m").await.exits(0);
        assert_eq!(run.err.matches("DaemonSet default/csi runs on the old Nodes, and has no Pod").count(), 1);
        assert!(world.departures("web")[0].at - began >= secs(120));
        assert!(began.elapsed() < secs(240));
    });
}
