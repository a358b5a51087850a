//! Evidence that needs no timeout.

use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::world::apps::{Layout, web};
use crate::world::kinds::without_probe;
use crate::world::referee::name;
use crate::world::{secs, simulate};

#[test]
fn a_crash_loop_fails_the_class_at_its_fifth_restart() {
    for web in [web(6), without_probe(web(6))] {
        simulate(async {
            let world = Layout::USUAL.running(&[web], &[]).await;
            let began = Instant::now();
            let run = world.run("rolling-update pool --class pods-crash --on-failure=rollback").await.exits(4);
            run.says("a workload keeps crashing on the new class").says("after 5 restarts");
            assert!(began.elapsed() < secs(8 * 60));
            world.assert_settled("v1", 3).await;
        });
    }
}

#[test]
fn a_pod_of_a_template_that_never_ran_on_the_old_nodes_gets_the_whole_timeout() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        let client = world.start("rolling-update pool --class pods-crash");
        let is_crashing = |pod: &Value| pod["status"]["containerStatuses"].is_array();
        world.until(|| world.all(Kind::Pod).iter().any(is_crashing)).await;
        let pod = name(&world.all(Kind::Pod).into_iter().find(is_crashing).unwrap());
        let owner = json!({"kind": "ReplicaSet", "name": "web-2", "uid": "web-2", "controller": true});
        let metadata = json!({"labels": {"pod-template-hash": "2"}, "ownerReferences": [owner]});
        world.patch(Kind::Pod, &pod, json!({"metadata": metadata}));
        client.end().await.exits(3).says("no progress for 30m");
    });
}

#[test]
fn three_rejections_fail_the_class() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        let mut client = world.start("rolling-update pool --class pods-never-ready");
        let is_placed = |pod: &Value| pod["status"].is_null() && pod["spec"]["nodeName"] != "";
        for _ in 0..3 {
            world.until(|| world.all(Kind::Pod).iter().any(is_placed)).await;
            assert!(client.end_within(secs(1)).await.is_none());
            let pod = name(&world.all(Kind::Pod).into_iter().find(is_placed).unwrap());
            world.patch(Kind::Pod, &pod, json!({"status": {"phase": "Failed", "reason": "OutOfcpu"}}));
        }
        let run = client.end_within(secs(20)).await.unwrap();
        run.exits(3).says("the new Nodes keep rejecting a workload").says("OutOfcpu");
    });
}
