//! `lock` and `unlock`.

use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::json;
use tokio::time::sleep;

use crate::world::apps::{Layout, web};
use crate::world::gardener::{CPU, Setting, Z1};
use crate::world::{World, secs, simulate};

#[test]
fn a_locked_pool_is_refused_if_it_is_named_and_left_out_if_it_is_selected() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            let world = layout.running(&[web(3)], &[]).await;
            world.run("lock pool --reason incident_42").await.exits(0);
            world.run_idle("rolling-update pool --class v2").await.exits(1).says("locked by operator: incident 42");
            let selected = world.run_idle("rolling-update --all --restart -o json").await.exits(0).says("incident 42");
            assert_eq!(selected.result()["result"], "skipped");
            assert_eq!(world.run("get -o json").await.document()["items"][0]["lock"]["reason"], "incident 42");
            world.run("status pool").await.says("Lock:     locked by operator");
            world.run("get --problems").await.exits(0);

            world.expect_size(4);
            world.run("scale pool --replicas 4 --wait").await.exits(0);
            world.run("unlock pool").await.exits(0);
            world.run_idle("unlock pool").await.exits(0).says("is not locked");
            assert!(!json!(world.all(Kind::Set)).to_string().contains("mcmctl/lock"));
            world.run("rolling-update pool --class v2").await.exits(0);
        });
    }
}

#[test]
fn going_back_ignores_a_lock_and_leaves_it_in_place() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            let world = layout.running(&[web(3)], &[]).await;
            world.run("rolling-update pool --class v2").await.exits(0);
            world.run("lock pool --reason incident").await.exits(0);
            world.run("rollback pool").await.exits(0);
            world.assert_settled("v1", 3).await;
            world.run_idle("rolling-update pool --class v2").await.exits(1).says("locked");
        });
    }
}

#[test]
fn a_rollout_that_is_locked_midway_waits_until_the_lock_is_over() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        let run = world.midway("--timeout 1m --on-failure=rollback", 1).await;
        world.run("lock pool --reason incident --for 10m").await.exits(0);
        sleep(secs(60)).await;
        let old_machines = world.running("v1");
        sleep(secs(500)).await;
        assert!(old_machines >= 2 && world.running("v1") == old_machines && world.our_cordons().is_empty());
        run.end().await.exits(0).says("locked by operator until");
        world.assert_settled("v2", 3).await;
    });
}

#[test]
fn a_guard_keeps_a_locked_zones_update_until_it_is_unlocked() {
    simulate(async {
        let shoot = Setting::WITH_POLICY.shoot().await;
        let _guard = shoot.guard("").await;
        shoot.run(&format!("lock {Z1} --reason incident")).await.exits(0);
        shoot.update("v2");
        sleep(secs(600)).await;
        assert_eq!((shoot.running_on("v1"), shoot.running_on("v2")), (vec![2, 0, 0], vec![0, 2, 2]));
        shoot.run(&format!("get {Z1}")).await.says("locked");
        shoot.run(&format!("resume {Z1}")).await.exits(1).says("incident");
        shoot.run(&format!("unlock {CPU}")).await.exits(0);
        shoot.assert_all_well("v2", &[2, 2, 2]).await;
    });
}

#[test]
fn a_lock_that_cannot_be_read_holds_and_no_release_gets_past_it() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        world.run("rolling-update pool --class v2 --stop-after-canary").await.exits(0);
        world.patch_pool(json!({"metadata": {"annotations": {"mcmctl/lock": "hands off"}}}));
        world.run_idle("resume pool").await.exits(1).says("is damaged");
        world.run_idle("release pool --finish").await.exits(1).says("locked");
        world.run("status pool").await.says("`mcmctl unlock mcd/pool`, and then `mcmctl resume");
    });
}
