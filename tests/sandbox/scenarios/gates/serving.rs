//! No write takes the Running machines below the floor, whatever the gates think of them.

use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::request::Verb;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::world::network::Weather;
use crate::world::referee::{name, replicas};
use crate::world::{World, annotation, secs, simulate};

#[test]
fn pausing_the_controllers_rollout_keeps_machines_younger_than_min_ready_seconds() {
    simulate(async {
        for command in ["pause pool", "pause pool --take-over"] {
            let world = World::deployment(8, 1, 0).await;
            world.patch_pool(json!({"spec": {"minReadySeconds": 500}}));
            world.patch_class("v2");
            world.until(|| world.running("v2") == 6).await;
            world.run(command).await.exits(0);
            sleep(secs(60)).await;
            assert_eq!((world.seen().floor, world.running("v2") >= 6), (8, true));
        }
    });
}

#[test]
fn a_check_that_is_added_late_and_fails_costs_no_serving_machine() {
    simulate(async {
        for on_failure in ["pause", "hold", "rollback"] {
            for world in [World::deployment(8, 1, 0).await, World::bare(8).await] {
                world.midway("", 6).await.interrupt().await.exits(130);
                let run = world.run(&format!("resume pool --check fails --on-failure={on_failure}")).await;
                run.exits(if on_failure == "rollback" { 4 } else { 3 });
                sleep(secs(60)).await;
                assert_eq!(world.seen().floor, 8);
            }
        }
    });
}

#[test]
fn min_ready_that_is_added_late_costs_no_serving_machine_at_a_stop() {
    simulate(async {
        for (flags, code) in [("", 130), (" --deadline 5s", 3)] {
            for world in [World::deployment(8, 1, 0).await, World::bare(8).await] {
                world.midway("", 6).await.interrupt().await.exits(130);
                let client = world.start("resume pool --min-ready 10m");
                sleep(secs(2)).await;
                client.kill();
                let client = world.start(&format!("resume pool --take-over{flags}"));
                sleep(secs(20)).await;
                client.interrupt().await.exits(code);
                sleep(secs(60)).await;
                assert_eq!(world.seen().floor, 8);
            }
        }
    });
}

#[test]
fn a_shrink_keeps_the_floor_with_machines_that_are_not_proven_yet() {
    simulate(async {
        let world = World::deployment(8, 1, 0).await;
        world.midway("", 7).await.interrupt().await.exits(130);
        let client = world.start("resume pool --min-ready 10m");
        sleep(secs(20)).await;
        world.resize(5);
        client.end().await.exits(0);
        assert_eq!(world.seen().floor, 5);
    });
}

#[test]
fn a_pause_takes_no_serving_machine_even_where_the_floor_would_allow_it() {
    simulate(async {
        let world = World::deployment(8, 0, 3).await;
        let client = world.midway("--min-ready 10m", 3).await;
        client.interrupt().await.exits(130);
        sleep(secs(60)).await;
        assert_eq!((world.running("v1"), world.running("v2")), (5, 3));
    });
}

#[test]
fn a_run_that_was_taken_over_lands_no_write_on_a_set_however_late_its_watch() {
    for seed in 0..20 {
        simulate(async {
            let world = World::deployment(8, 1, 0).await;
            let weather = Weather { seed, lag: secs(3), ..Weather::default() };
            let first = world.start_in(weather, "rolling-update pool --class v2");
            world.until(|| world.running("v2") == 2).await;
            let first_run = annotation(&world.set_of("v1"), keys::FENCE).unwrap().to_owned();
            // The Lease stays as it is, so only the fence can stop the first run.
            let mut record: serde_json::Value =
                serde_json::from_str(annotation(&world.pool(), keys::RECORD).unwrap()).unwrap();
            assert_eq!(record["run"], first_run);
            record["run"] = json!("second");
            world.patch_pool(json!({"metadata": {"annotations": {keys::RECORD: record.to_string()}}}));
            for set in world.names(Kind::Set) {
                world.patch(Kind::Set, &set, json!({"metadata": {"annotations": {keys::FENCE: "second"}}}));
            }
            let sets = || {
                let state = |set: &serde_json::Value| (replicas(set), annotation(set, keys::FENCE).map(str::to_owned));
                world.all(Kind::Set).iter().map(state).collect::<Vec<_>>()
            };
            let before = sets();
            first.end().await.exits(6);
            assert_eq!(sets(), before, "seed {seed}");
        });
    }
}

#[test]
fn a_deleted_target_is_made_again_once_while_its_machines_drain() {
    simulate(async {
        let world = World::deployment(4, 1, 0).await;
        let client = world.start("rolling-update pool --class stuck-drain");
        world.until(|| world.running("stuck-drain") == 1).await;
        let patches = || {
            let writes = world.writes.borrow();
            writes.iter().filter(|write| matches!(write.verb, Verb::JsonPatch(_))).count()
        };
        let before = patches();
        world.expect_failure();
        world.delete(Kind::Set, &name(&world.set_of("stuck-drain")));
        let began = Instant::now();
        world.until(|| began.elapsed() > secs(10) || patches() > before + 10).await;
        assert!(patches() <= before + 10, "{} patches", patches() - before);
        assert_eq!(annotation(&world.pool(), keys::REVISION), Some("3"));
        client.kill();
    });
}

#[test]
fn a_bare_pool_keeps_its_size_when_someone_deletes_one_of_its_sets() {
    simulate(async {
        for (deleted, command) in [("v2", "rolling-update pool --class v2"), ("v1", "get")] {
            let world = World::bare(6).await;
            let client = world.midway("", 3).await;
            world.terms.take();
            world.delete(Kind::Set, &name(&world.set_of(deleted)));
            client.end().await.exits(5);
            sleep(secs(30)).await;
            world.run(command).await.exits(0);
            assert_eq!(world.running("v2"), 6);
        }
    });
}
