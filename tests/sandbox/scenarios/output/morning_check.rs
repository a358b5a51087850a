//! What `get` makes of each state that a night can leave a pool in, once and under `--watch`.

use std::rc::Rc;

use mcmctl::testkit::cluster::Cluster;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::objects::meta::text;
use mcmctl::testkit::model::values::time::Time;
use mcmctl::testkit::sandbox::fleet::built_in;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::statuses::copy_to_namespace;
use crate::world::gardener::{Setting, Z1, Z2};
use crate::world::network::{Trouble, Weather};
use crate::world::{World, epoch, secs, simulate};

async fn row(world: &Rc<World>, pool: &str) -> Value {
    world.run(&format!("get {pool} -o json")).await.exits(0).document()["items"][0].take()
}

/// Asserts the reason, and that `--problems` lists the pool and exits 3 exactly if it needs someone.
async fn assert_reason(world: &Rc<World>, pool: &str, reason: &str, needs_someone: bool) -> Value {
    let row = row(world, pool).await;
    assert_eq!((text(&row["reason"]), &row["problem"]), (reason, &json!(needs_someone)), "{row}");
    let check = world.run("get -A --problems -o name").await;
    assert_eq!(check.out.contains(&format!("/{pool}\n")), needs_someone, "{}", check.out);
    assert_eq!(check.code, Some(if check.out.is_empty() { 0 } else { 3 }));
    row
}

fn minutes_ago(world: &World, time: &Value) -> u64 {
    world.sandbox.now().since(Time::parse(text(time)).unwrap()).as_secs() / 60
}

#[test]
fn a_sick_pool_is_told_from_a_well_one() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        let well = assert_reason(&world, "pool", "", false).await;
        assert_eq!((&well["unhealthy"], minutes_ago(&world, &well["oldestMachine"]["created"])), (&json!(0), 24 * 60));
        world.run_idle("get --problems").await.exits(0).says("No problems found in 1 pool");

        world.cloud.take();
        world.set_phase(&world.names(Kind::Machine)[0], "Unknown");
        sleep(secs(4 * 60)).await;
        let sick = assert_reason(&world, "pool", "unhealthy", true).await;
        assert_eq!((&sick["unhealthy"], minutes_ago(&world, &sick["since"])), (&json!(1), 4));
    });
}

#[test]
fn a_healthy_update_is_no_problem_at_any_moment() {
    for is_ours in [false, true] {
        simulate(async {
            let world = World::deployment(3, 1, 0).await;
            let run = is_ours.then(|| world.start("rolling-update pool --class v2 --canary 1 --soak 20s"));
            if !is_ours {
                world.patch_class("v2");
            }
            let mut looks_in_mid_rollout = 0;
            for _ in 0..180 {
                world.run("get --problems").await.exits(0);
                looks_in_mid_rollout += usize::from(!row(&world, "pool").await["reason"].is_null());
                sleep(secs(1) / 3).await;
            }
            assert!(looks_in_mid_rollout > 20, "{looks_in_mid_rollout}");
            drop(run);
            world.assert_settled("v2", 3).await;
        });
    }
}

#[test]
fn an_update_whose_machines_never_join_stays_a_problem_when_mcm_replaces_them() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        let old = world.names(Kind::Machine);
        world.patch_class("never-ready");
        sleep(secs(60)).await;
        assert_reason(&world, "pool", "not-joined", false).await;
        sleep(secs(10 * 60)).await;
        assert_reason(&world, "pool", "not-joined", true).await;

        world.delete(Kind::Machine, world.names(Kind::Machine).iter().find(|name| !old.contains(name)).unwrap());
        sleep(secs(60)).await;
        assert_eq!(minutes_ago(&world, &assert_reason(&world, "pool", "not-joined", true).await["since"]), 12);
    });
}

#[test]
fn each_way_of_stopping_has_its_own_reason_and_its_time() {
    let cases = [
        ("rolling-update pool --class quota --timeout 1m", "failed"),
        ("rolling-update pool --class v2 --check fails --check-timeout 20s", "failed"),
        ("rolling-update pool --class v2 --stop-after-canary --soak 2m", "approval"),
    ];
    for (command, reason) in cases {
        simulate(async {
            let world = World::deployment(3, 1, 0).await;
            world.run(command).await;
            sleep(secs(130)).await;
            assert_eq!(minutes_ago(&world, &assert_reason(&world, "pool", reason, true).await["since"]), 2);
        });
    }
    for reason in ["paused", "interrupted", "abandoned"] {
        simulate(async {
            let world = World::deployment(3, 1, 0).await;
            let run = world.midway("", 1).await;
            match reason {
                "paused" => drop((world.run("pause pool").await.exits(0), run.end().await)),
                "interrupted" => drop(run.interrupt().await),
                _ => run.kill(),
            }
            sleep(secs(150)).await;
            assert_eq!(minutes_ago(&world, &assert_reason(&world, "pool", reason, true).await["since"]), 2);
        });
    }
}

#[test]
fn a_stopped_controller_is_a_problem_and_a_slow_one_is_not() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        world.controllers.take();
        world.resize(3);
        assert_reason(&world, "pool", "controller-down", true).await;

        let check = world.start("get --problems");
        sleep(secs(6)).await;
        world.start_controllers().await;
        check.end().await.exits(0);
    });
}

#[test]
fn an_update_that_the_controller_has_dropped_is_a_problem_after_half_an_hour() {
    simulate(async {
        let world = World::deployment(4, 1, 0).await;
        world.patch_class("v2");
        world.until(|| world.names(Kind::Machine).len() == 5).await;
        sleep(secs(1)).await;
        world.controllers.take();
        sleep(secs(5 * 60)).await;
        assert_reason(&world, "pool", "rolling", false).await;
        sleep(secs(30 * 60)).await;
        assert_reason(&world, "pool", "stalled", true).await;
    });
}

#[test]
fn a_damaged_record_and_the_machine_that_it_leaves_behind_are_problems() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        let run = world.start(&format!("replace {} --soak 5m", world.names(Kind::Machine)[0]));
        world.until(|| world.running("v1") == 4).await;
        run.kill();
        world.patch_pool(json!({"metadata": {"annotations": {"mcmctl/rollout": "{"}}}));
        assert_reason(&world, "pool", "unreadable", true).await;

        let strategy = json!({"type": "RollingUpdate"});
        world
            .patch_pool(json!({"metadata": {"annotations": {"mcmctl/rollout": null}}, "spec": {"strategy": strategy}}));
        sleep(secs(30)).await;
        assert_reason(&world, "pool", "detached", true).await;
    });
}

#[test]
fn under_a_guard_only_the_failed_zone_needs_someone_until_the_guard_dies() {
    simulate(async {
        let shoot = Setting::WITH_POLICY.shoot().await;
        let guard = shoot.guard("--check fails --check-timeout 20s").await;
        shoot.run("get --problems").await.exits(0);
        shoot.update("v2");
        sleep(secs(60)).await;
        assert_reason(&shoot, Z1, "failed", true).await;
        assert_reason(&shoot, Z2, "queued", false).await;
        guard.kill();
        sleep(secs(130)).await;
        assert_eq!(minutes_ago(&shoot, &assert_reason(&shoot, Z2, "guard-dead", true).await["since"]), 2);
    });
}

#[test]
fn a_list_of_all_namespaces_has_the_rows_that_each_pool_has_by_name() {
    simulate(async {
        let world = World::of(built_in(epoch()), 1).await;
        world.run("rolling-update edge --class v2 --stop-after-canary").await.exits(0);
        sleep(secs(30)).await;
        copy_to_namespace(&world, "other");
        let items = world.run_idle("get -A -o json").await.document()["items"].take();
        let (here, there) = items.as_array().unwrap().split_at(7);
        assert_eq!(there.len(), 7);
        for (listed, copy) in here.iter().zip(there) {
            assert_eq!(*listed, row(&world, text(&listed["pool"])).await);
            for field in ["pool", "state", "updated", "available", "reason", "unhealthy"] {
                assert_eq!(copy[field], listed[field], "{field} of {copy}");
            }
        }
    });
}

#[test]
fn a_watch_prints_what_changes_through_a_bad_network_and_nothing_at_rest() {
    simulate(async {
        let world = World::of(built_in(epoch()), 1).await;
        let troubles = vec![Trouble::Expired, Trouble::Reset];
        let watch = world.start_in(Weather { seed: 1, troubles, rate: 0.2, ..Weather::default() }, "get -A -w -o json");
        sleep(secs(30)).await;
        world.run("rolling-update system --class v2").await.exits(0);
        copy_to_namespace(&world, "other");
        world.delete(Kind::Set, "edge");
        sleep(secs(60)).await;
        let rows = watch.interrupt().await.exits(130).events();
        let of = |namespace: &str, pool: &str| -> Vec<&Value> {
            rows.iter().filter(|row| row["namespace"] == namespace && row["pool"] == pool).collect()
        };
        assert_eq!((of("default", "mcd/workers").len(), of("other", "mcd/workers").len()), (1, 1));
        assert_eq!(of("default", "mcs/edge").last().unwrap()["deleted"], true);
        let system = of("default", "mcd/system");
        assert!(system.iter().any(|row| row["state"] == "held") && system.iter().all(|row| row["problem"] == false));
        let last = system.last().unwrap();
        assert_eq!((&last["class"], &last["updated"], &last["reason"]), (&json!("v2"), &json!(3), &Value::Null));
    });
}

#[test]
fn a_watch_for_problems_shows_a_run_die_and_the_pool_recover() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        let watch = world.start("get --problems -w");
        world.midway("", 1).await.kill();
        sleep(secs(60)).await;
        world.run("resume pool").await.exits(0);
        sleep(secs(60)).await;
        let run = watch.interrupt().await;
        let lines: Vec<&str> = run.out.lines().collect();
        let [header, troubled @ .., recovered] = lines.as_slice() else { panic!("{}", run.out) };
        assert!(header.starts_with("NAME") && !recovered.contains("abandoned"), "{}", run.out);
        assert!(!troubled.is_empty() && troubled.iter().all(|line| line.contains("  abandoned  ")), "{}", run.out);
        assert!(!run.err.contains("error"), "{}", run.err);
    });
}
