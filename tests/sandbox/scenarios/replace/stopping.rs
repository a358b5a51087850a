//! A `replace` that fails, is stopped, is given up or is overtaken.

use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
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

/// Returns a pool of 4 whose last machine is detached, and whose replacement is booting beside a paused controller.
async fn stopped_while_booting(flags: &str) -> Watched {
    let pool = pool_of_4(1).await;
    let client = pool.start(&pool.command(&[3], flags));
    pool.until(|| pool.created() == 1).await;
    client.interrupt().await.exits(130);
    pool
}

#[test]
fn an_abort_keeps_the_floor_after_a_shrink_has_taken_the_replacement() {
    simulate(async {
        let pool = stopped_while_booting("").await;
        pool.resize(3);
        sleep(secs(10)).await;
        pool.set_phase(&pool.first[0], "Unknown");
        pool.run("rolling-update pool --rollback").await.exits(0);
        pool.assert_replaced(&[0]).await;
    });
}

#[test]
fn a_take_over_gives_up_the_replacement_and_keeps_the_machine_that_it_was_for() {
    simulate(async {
        let pool = stopped_while_booting("--check fails").await;
        sleep(secs(10)).await;
        pool.patch(Kind::Machine, &pool.first[0], json!({"metadata": {"annotations": {keys::PRIORITY: "1"}}}));
        pool.run("rolling-update pool --class never-ready --take-over --timeout 20s").await.exits(3);
        assert_eq!((pool.lost(), pool.running("v1")), (vec![], 4));
    });
}

#[test]
fn another_replace_does_not_go_on_with_a_failed_one() {
    simulate(async {
        let pool = pool_of_4(1).await;
        pool.run(&pool.command(&[0], "")).await.exits(0);
        pool.run(&pool.command(&[2, 3], "--check fails")).await.exits(3);
        pool.run_idle("replace pool --unhealthy --skip-check").await.exits(0).says("no machine to replace");
        pool.run_idle(&pool.command(&[0], "--skip-check")).await.exits(0).says("have been replaced");
        pool.run_idle(&pool.command(&[2], "--skip-check")).await.exits(1).says("unfinished replacement");
        pool.run_idle("replace pool --older-than 1h --skip-check").await.exits(1).says("unfinished replacement");
    });
}

#[test]
fn a_stopped_replace_counts_as_paused_even_if_someone_unpauses_the_pool() {
    simulate(async {
        let pool = stopped_while_booting("").await;
        pool.patch_pool(json!({"spec": {"paused": null}}));
        pool.run("status pool").await.says("mcmctl resume").says("outside its set");
        pool.run("get --problems").await.exits(3);
    });
}

#[test]
fn scale_brings_a_stopped_replace_to_its_size_and_takes_the_chosen_machines_first() {
    for (size, lost) in [(0, 4), (1, 3)] {
        simulate(async {
            let pool = pool_of_4(1).await;
            pool.run(&pool.command(&[1, 3], "--stop-after-canary --park=held")).await.exits(0);
            pool.run(&format!("scale pool --replicas {size}")).await.exits(0);
            sleep(secs(20)).await;
            assert!(pool.running("v1") <= 2 * size, "{} are running", pool.running("v1"));
            assert!(pool.lost().len() >= lost && [1, 3].iter().all(|chosen| pool.lost().contains(chosen)));
        });
    }
}
