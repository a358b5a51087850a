//! A `replace` that fails, is stopped, is given up or is overtaken.

use serde_json::json;
use tokio::time::sleep;

use crate::world::replacing::Watched;
use crate::world::{World, secs, simulate};

async fn pool_of_4(surge: u32) -> Watched {
    Watched::of(&World::deployment(4, surge, 0).await).await
}

#[test]
fn a_failed_check_costs_only_the_new_machine() {
    for (on_failure, code) in [("pause", 3), ("rollback", 4)] {
        simulate(async {
            let pool = pool_of_4(2).await;
            pool.run(&pool.command(&[2, 3], &format!("--check fails --on-failure={on_failure}"))).await.exits(code);
            sleep(secs(30)).await;
            assert_eq!((pool.lost(), pool.running("v1"), pool.created()), (vec![], 4, 1));
            pool.run(&pool.command(&[2, 3], "--check passes")).await.exits(0);
            pool.assert_replaced(&[2, 3]).await;
            assert_eq!(pool.peak_and_fewest().1, 4);
        });
    }
}

#[test]
fn a_canary_waits_beside_a_paused_controller_which_still_follows_the_replicas() {
    simulate(async {
        let pool = pool_of_4(1).await;
        pool.run(&pool.command(&[0, 3], "--stop-after-canary")).await.exits(0).says("paused");
        pool.resize(5);
        sleep(secs(60)).await;
        assert_eq!((pool.lost(), pool.running("v1")), (vec![], 6));
        pool.run("resume pool").await.exits(0);
        pool.assert_replaced(&[0, 3]).await;
    });
}

#[test]
fn an_abort_keeps_the_machines_that_are_left() {
    for has_run in [0, 10] {
        simulate(async {
            let pool = pool_of_4(2).await;
            let client = pool.start(&pool.command(&[0, 1, 2], "--min-ready 1m"));
            pool.until(|| pool.created() == 2).await;
            sleep(secs(has_run)).await;
            client.interrupt().await.exits(130);
            pool.run("rolling-update pool --rollback").await.exits(0).says("given up");
            pool.assert_replaced(&[]).await;
            assert_eq!(pool.peak_and_fewest(), (6, 4));
        });
    }
}

#[test]
fn another_template_gets_the_detached_machines_back_and_rolls_them_too() {
    simulate(async {
        let pool = pool_of_4(1).await;
        let client = pool.start(&pool.command(&[3], "--soak 5m"));
        pool.until(|| pool.running("v1") == 5).await;
        pool.patch_class("v2");
        client.end().await.exits(5);
        sleep(secs(60)).await;
        pool.assert_settled("v2", 4).await;
        assert_eq!(pool.peak_and_fewest().1, 4);
    });
}

#[test]
fn release_returns_a_machine_whose_record_was_removed_by_hand() {
    simulate(async {
        let pool = pool_of_4(1).await;
        let client = pool.start(&pool.command(&[3], "--soak 5m"));
        pool.until(|| pool.running("v1") == 5).await;
        client.kill();
        pool.patch_pool(json!({"metadata": {"annotations": {"mcmctl/rollout": null}}, "spec": {"strategy": {"type": "RollingUpdate"}}}));
        pool.run("status pool").await.says(&pool.first[3]).says("mcmctl release");
        pool.run("release pool").await.exits(0);
        pool.assert_replaced(&[3]).await;
    });
}
