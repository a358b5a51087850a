//! One command after another's unfinished or finished work. None may carry on with a target that it did not ask for.

use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::pool_spec;
use serde_json::json;
use tokio::time::sleep;

use crate::world::referee::class;
use crate::world::{World, file, secs, simulate};

const FAIL: &str = "rolling-update pool --class never-ready --timeout 10s";

#[test]
fn a_restart_does_not_build_on_a_failed_template() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        world.run("rolling-update pool --restart=a").await.exits(0);
        world.run(FAIL).await.exits(3);
        world.run_idle("rolling-update pool --restart=a").await.exits(0).says("has had the restart a");
        for flag in ["--restart", "--restart=b"] {
            world.run_idle(&format!("rolling-update pool {flag}")).await.exits(1).says("unfinished rollout");
        }
    });
}

#[test]
fn an_interrupted_restart_is_continued() {
    simulate(async {
        for flag in ["--restart", "--restart=a"] {
            let (world, command) = (World::deployment(3, 1, 0).await, format!("rolling-update pool {flag}"));
            let client = world.start(&command);
            world.until(|| world.seen().deleted == 1).await;
            client.interrupt().await.exits(130);
            world.run(&command).await.exits(0);
            assert_eq!(world.seen().created, 3);
        }
    });
}

#[test]
fn a_manifest_is_still_applied_after_a_restart() {
    simulate(async {
        for (world, kind) in
            [(World::deployment(2, 1, 0).await, "MachineDeployment"), (World::bare(2).await, "MachineSet")]
        {
            let path = file(
                json!({"apiVersion": keys::API_VERSION, "kind": kind, "metadata": {"name": "pool"}, "spec": pool_spec("pool", 2, "v1")}),
            );
            world.run("rolling-update pool --restart").await.exits(0);
            world.run_idle(&format!("rolling-update -f {}", path.display())).await.exits(0).says("up to date");
        }
    });
}

#[test]
fn a_bare_rollback_reverses_a_rollback_to_a_given_revision() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        world.run("rolling-update pool --class v2").await.exits(0);
        world.run("rollback pool --to-revision 1 --stop-after-canary").await.exits(0);
        world.run("rollback pool").await.exits(0);
        world.assert_settled("v2", 3).await;
    });
}

#[test]
fn asking_for_the_source_of_a_failed_rollout_aborts_it() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        world.run(FAIL).await.exits(3);
        world.run("rolling-update pool --class v1").await.exits(0).says("is rolled back");
        world.run_idle("rollback pool").await.exits(1).says("was a rollback");
    });
}

#[test]
fn a_gate_given_on_resume_is_not_ignored() {
    simulate(async {
        let world = World::deployment(4, 1, 0).await;
        world.midway("", 1).await.interrupt().await.exits(130);
        world.run("resume pool --stop-after-canary").await.exits(0).says("stopped after its canary");
        assert_eq!((world.running("v1"), world.running("v2")), (4, 1));
    });
}

#[test]
fn pause_stale_keeps_a_persons_pause() {
    simulate(async {
        let world = World::deployment(4, 1, 0).await;
        world.midway("", 1).await.kill();
        world.patch_pool(json!({"spec": {"paused": true}}));
        world.run("pause --stale").await.exits(0);
        world.run_idle("rolling-update pool --class v2").await.exits(5);
    });
}

#[test]
fn a_leftover_record_is_no_rollout_to_pause_and_the_next_run_removes_it() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        world.midway("--update-period 1h", 1).await.interrupt().await.exits(130);
        world.patch_pool(json!({"spec": {"paused": null}}));
        world.run_idle("status pool --watch").await.exits(0);
        world.run_idle("pause pool").await.exits(0).says("no unfinished rollout");
        world.run("rolling-update pool --class v2").await.exits(0);
        world.assert_settled("v2", 2).await;
    });
}

#[test]
fn an_edit_while_paused_is_kept_and_the_pauses_surge_is_not() {
    simulate(async {
        let world = World::deployment(8, 1, 0).await.judged(8, 5, 1);
        world.run("rolling-update pool --class v2 --max-surge 5 --canary 5 --stop-after-canary").await.exits(0);
        world.patch_pool(json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}}));
        world.run("resume pool").await.exits(0);
        assert_eq!(world.pool()["spec"]["strategy"]["rollingUpdate"], json!({"maxSurge": 1, "maxUnavailable": 1}));
    });
}

#[test]
fn scaling_a_paused_bare_pool_drops_unready_machines_before_healthy_ones() {
    simulate(async {
        for size in [3, 6, 7] {
            let world = World::bare(6).await.judged(6, 3, 0);
            let client = world.start("rolling-update pool --class never-ready --max-surge 3");
            sleep(secs(10)).await;
            client.interrupt().await.exits(130);
            world.expect_size(size as u32);
            world.run(&format!("scale pool --replicas {size}")).await.exits(0);
            sleep(secs(30)).await;
            assert_eq!(world.running("v1"), size);
        }
    });
}

#[test]
fn a_deadline_does_not_cut_a_rename_short() {
    simulate(async {
        let world = World::bare(1).await;
        let client = world.start("rolling-update pool --class v2");
        world.until(|| world.all(Kind::Set).iter().any(|set| class(set).is_empty())).await;
        client.kill();
        world.run("resume pool --deadline 1ms").await.exits(0);
        world.assert_settled("v2", 1).await;
    });
}
