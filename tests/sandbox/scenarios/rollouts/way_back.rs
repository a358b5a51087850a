//! The way back leads to the last class that was proven, and never waits for a machine that was serving already.

use std::rc::Rc;

use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::world::{World, secs, simulate};

async fn at_a_canary_of_v2() -> Rc<World> {
    let world = World::deployment(8, 1, 0).await;
    world.run("rolling-update pool --class v2 --stop-after-canary").await.exits(0);
    world
}

/// A pool like Gardener's, whose machines have only just joined.
async fn young_pool(surge: u32, unavailable: u32) -> Rc<World> {
    let world = World::deployment(0, surge, unavailable).await;
    world.patch_pool(json!({"spec": {"minReadySeconds": 500}}));
    world.resize(4);
    world.until(|| world.running("v1") == 4).await;
    world
}

#[test]
fn asking_for_the_source_is_an_abort_which_has_no_gates() {
    simulate(async {
        let world = at_a_canary_of_v2().await;
        let run = world.run("rolling-update pool --class v1 --take-over --check fails").await;
        run.exits(0).says("is rolled back").says("going back has no gates");
        world.assert_settled("v1", 8).await;
        assert_eq!(world.seen().deleted, 1);
    });
}

#[test]
fn a_template_that_was_reverted_by_hand_is_the_way_back_too() {
    simulate(async {
        for command in ["rollback pool", "resume pool --check fails --on-failure=rollback", "release pool"] {
            let world = World::deployment(8, 1, 0).await;
            world.midway("", 2).await.interrupt().await.exits(130);
            world.patch_class("v1");
            world.run(command).await.exits(0);
            sleep(secs(30)).await;
            world.assert_settled("v1", 8).await;
        }
    });
}

#[test]
fn an_interrupted_return_to_the_source_does_not_make_the_canary_the_way_back() {
    simulate(async {
        let world = World::deployment(8, 1, 0).await;
        world.run("rolling-update pool --class v2 --canary 4 --stop-after-canary").await.exits(0);
        let client = world.start("rolling-update pool --class v1 --take-over");
        sleep(secs(2)).await;
        client.interrupt().await.exits(130);
        world.run("rolling-update pool --class v3 --take-over --check fails --on-failure=rollback").await.exits(4);
        world.assert_settled("v1", 8).await;
    });
}

#[test]
fn rollback_passes_over_a_revision_that_was_given_up() {
    simulate(async {
        let world = at_a_canary_of_v2().await;
        world.run("rolling-update pool --class v3 --take-over").await.exits(0);
        world.run("rollback pool").await.exits(0);
        world.assert_settled("v1", 8).await;
    });
}

#[test]
fn the_way_back_from_the_controllers_second_update_is_the_class_that_most_machines_run() {
    simulate(async {
        let world = World::deployment(8, 2, 0).await;
        world.patch_class("v2");
        world.until(|| world.running("v2") == 1).await;
        world.patch_class("never-ready");
        sleep(secs(30)).await;
        world.run("rollback pool").await.exits(0);
        world.assert_settled("v1", 8).await;
    });
}

#[test]
fn going_back_does_not_wait_for_min_ready_seconds() {
    simulate(async {
        for (surge, unavailable) in [(1, 0), (0, 1)] {
            let world = young_pool(surge, unavailable).await;
            world.run("rolling-update pool --class never-ready --timeout 10s").await.exits(3);
            let began = Instant::now();
            world.run("rollback pool").await.exits(0);
            assert!(began.elapsed() < secs(15), "{:?}", began.elapsed());
            world.assert_settled("v1", 4).await;
        }
    });
}

#[test]
fn an_abort_removes_a_serving_canary_without_waiting_for_the_young_source() {
    simulate(async {
        let world = young_pool(1, 0).await;
        world.midway("", 1).await.kill();
        let began = Instant::now();
        world.run("rollback pool --take-over").await.exits(0);
        assert!(began.elapsed() < secs(15), "{:?}", began.elapsed());
    });
}

#[test]
fn releasing_a_reverted_pool_takes_no_time() {
    simulate(async {
        for (command, settles_first) in [("release pool", true), ("release pool", false), ("resume pool", true)] {
            let world = young_pool(0, 1).await;
            world.patch_class("never-ready");
            sleep(secs(20)).await;
            world.run("pause pool").await.exits(0);
            world.patch_class("v1");
            sleep(secs(if settles_first { 20 } else { 0 })).await;
            if command == "resume pool" {
                world.run("rollback pool").await.exits(0);
            }
            let began = Instant::now();
            world.run(command).await.exits(0);
            assert!(began.elapsed() < secs(3), "{:?}", began.elapsed());
            world.assert_settled("v1", 4).await;
        }
    });
}

#[test]
fn every_way_of_asking_for_a_paused_abort_finishes_it() {
    simulate(async {
        for command in ["rollback pool", "rolling-update pool --rollback", "rollback pool --to-revision 1"] {
            for world in [World::deployment(6, 1, 0).await, World::bare(6).await] {
                world.midway("", 4).await.interrupt().await.exits(130);
                let abort = world.start("rollback pool");
                sleep(secs(2)).await;
                world.run("pause pool").await.exits(0);
                abort.end().await.exits(5);
                world.run(command).await.exits(0);
                world.assert_settled("v1", 6).await;
                assert_eq!(world.seen().floor, 6);
                assert!(world.held_leases().is_empty());
            }
        }
    });
}

#[test]
fn a_class_that_was_given_up_does_not_become_the_way_back_once_the_pool_is_released() {
    simulate(async {
        for (command, code) in
            [("rolling-update pool --rollback", 0), ("rolling-update pool --class v3 --check fails", 3)]
        {
            let world = World::deployment(4, 1, 0).await;
            world.run("rolling-update pool --class v3 --check fails").await.exits(3);
            world.run("release pool").await.exits(0);
            // A pool that is still filling looks as if it were in mid-rollout.
            world.resize(6);
            world.run(command).await.exits(code);
            sleep(secs(30)).await;
            world.run("rolling-update pool --rollback").await.exits(0);
            world.assert_settled("v1", 6).await;
        }
    });
}
