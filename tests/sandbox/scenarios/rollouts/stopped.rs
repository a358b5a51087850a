//! A pool whose rollout has stopped: how it grows, shrinks and is unpaused.

use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::json;
use std::rc::Rc;
use tokio::time::sleep;

use crate::world::annotation;
use crate::world::referee::{class, name};
use crate::world::{World, secs, simulate};

const FAIL: &str = "rolling-update pool --class never-ready --timeout 10s";

#[test]
fn a_failed_pool_grows_on_the_source_from_zero_too() {
    simulate(async {
        for limit in [json!(null), json!(0)] {
            for by_autoscaler in [true, false] {
                let world = World::deployment(4, 1, 0).await;
                world.patch_pool(json!({"spec": {"revisionHistoryLimit": limit}}));
                world.run(FAIL).await.exits(3);
                for size in [0, 4] {
                    if by_autoscaler {
                        world.resize(size);
                    } else {
                        world.expect_size(size);
                        world.run(&format!("scale pool --replicas {size}")).await.exits(0);
                    }
                    sleep(secs(30)).await;
                    assert_eq!((world.running("v1"), world.all(Kind::Machine).len()), (size as usize, size as usize));
                    if size == 0 {
                        world.run_idle(FAIL).await.exits(3).says("is unproven");
                    }
                }
                let status = world.run_idle("status pool -o json").await.document();
                assert_eq!((&status["class"], &status["revision"]), (&json!("never-ready"), &json!(2)));
            }
        }
    });
}

#[test]
fn a_failed_pool_of_one_without_a_surge_gets_its_old_class_back() {
    simulate(async {
        let world = World::deployment(1, 0, 1).await;
        world.run(FAIL).await.exits(3);
        sleep(secs(30)).await;
        assert_eq!((world.running("v1"), world.all(Kind::Machine).len()), (1, 1));
    });
}

#[test]
fn a_failed_pool_keeps_its_bounds_when_kubectl_unpauses_it() {
    simulate(async {
        let world = World::deployment(6, 1, 0).await;
        world.run(FAIL).await.exits(3);
        sleep(secs(10)).await;
        world.patch_pool(json!({"spec": {"paused": false, "template": {"spec": {"class": {"name": "v2"}}}}}));
        world.until(|| world.running("v2") == 6).await;
        assert_eq!(world.seen().floor, 6);
    });
}

#[test]
fn a_rollout_that_stopped_before_any_machine_served_can_be_resumed_by_its_revision() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        let client = world.start("rolling-update pool --class v2 -o json");
        sleep(secs(1)).await;
        assert_eq!(client.interrupt().await.exits(130).result()["revision"], 2);
        sleep(secs(30)).await;
        assert!(world.all(Kind::Node).iter().all(|node| node["spec"]["taints"].is_null()));
        for _ in 0..2 {
            world.run("resume pool --revision 2").await.exits(0);
        }
        world.assert_settled("v2", 3).await;
    });
}

#[test]
fn a_managed_pool_keeps_the_template_that_its_manager_wants() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        world.patch_pool(json!({"metadata": {"labels": {keys::GARDENER_POOL: "cpu"}}}));
        world.patch_class("never-ready");
        sleep(secs(10)).await;
        world.run("pause pool").await.exits(0).says("scaled to 0 and up again");
        assert_eq!(class(&world.pool()), "never-ready");
    });
}

#[test]
fn scale_grows_the_source_of_a_pool_at_its_canary_and_keeps_the_stop() {
    simulate(async {
        for world in [World::deployment(6, 1, 0).await, World::bare(6).await] {
            let command = "rolling-update pool --class v2 --stop-after-canary";
            world.run(command).await.exits(0);
            for (size, old) in [(18, 17), (6, 6), (2, 2)] {
                world.expect_size(size);
                world.run(&format!("scale pool --replicas {size} --wait")).await.exits(0);
                sleep(secs(30)).await;
                assert_eq!((world.running("v1"), world.running("v2")), (old, 1));
                world.run_idle(command).await.exits(0).says("stays at its canary");
            }
            world.run("rollback pool").await.exits(0);
            world.assert_settled("v1", 2).await;
        }
    });
}

/// A pool of 6 that is paused with its canary's template on the deployment, as a record of version 2 may have it.
async fn paused_on_its_canary() -> Rc<World> {
    let world = World::deployment(6, 1, 0).await;
    world.run("rolling-update pool --class v2 --stop-after-canary --park=held").await.exits(0);
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    let mut record: serde_json::Value = serde_json::from_str(annotation(&world.pool(), keys::RECORD).unwrap()).unwrap();
    let as_version_2 = json!({
        "version": 2, "purpose": "update", "stop": "canary", "pausedWith": 1, "pausedStrategy": strategy,
        "options": {"park": null, "drain": null},
    });
    json_patch::merge(&mut record, &as_version_2);
    let annotations = json!({keys::RECORD: record.to_string()});
    world.patch_pool(json!({"metadata": {"annotations": annotations}, "spec": {"paused": true, "strategy": strategy}}));
    sleep(secs(5)).await;
    world
}

#[test]
fn pause_makes_a_pool_that_is_paused_on_its_canary_grow_on_the_source() {
    simulate(async {
        let world = paused_on_its_canary().await;
        world.run_idle("status pool").await.says("`mcmctl pause mcd/pool` prevents that");
        world.run("pause pool").await.exits(0);
        world.resize(9);
        sleep(secs(30)).await;
        assert_eq!((world.running("v1"), world.running("v2")), (9, 1));
    });
}

#[test]
fn scale_removes_what_the_paused_controller_gave_to_the_canary_before_any_old_machine() {
    simulate(async {
        let world = paused_on_its_canary().await;
        let canary = world.all(Kind::Machine).iter().find(|machine| class(machine) == "v2").map(name).unwrap();
        world.resize(18);
        sleep(secs(30)).await;
        world.run_idle("status pool").await.says("has grown the target from 1 to 13 machines");
        for machine in world.all(Kind::Machine).iter().filter(|machine| class(machine) == "v2").map(name) {
            if machine != canary {
                world.set_phase(&machine, "Unknown");
            }
        }
        sleep(secs(1)).await;
        world.expect_size(6);
        world.run("scale pool --replicas 6").await.exits(0);
        sleep(secs(30)).await;
        assert_eq!((world.running("v1"), world.running("v2"), world.all(Kind::Machine).len()), (6, 1, 7));
    });
}

#[test]
fn a_pool_that_is_parked_held_changes_only_through_mcmctl() {
    simulate(async {
        for commands in [
            &["rolling-update pool --class v2 --stop-after-canary --park=held"][..],
            &["rolling-update pool --class v2 --stop-after-canary", "pause pool --park=held"],
        ] {
            let world = World::deployment(4, 1, 0).await;
            for command in commands {
                world.run(command).await.exits(0);
            }
            world.resize(9);
            sleep(secs(60)).await;
            world.run_idle("pause --stale").await.exits(0);
            assert_eq!((world.running("v1"), world.running("v2")), (4, 1));
            world.run("scale pool --replicas 9 --wait").await.exits(0);
            assert_eq!((world.running("v1"), world.running("v2")), (8, 1));

            let client = world.start("resume pool");
            world.until(|| world.running("v2") == 3).await;
            client.interrupt().await.exits(130).says("stays held");
            world.run("pause pool --park=paused").await.exits(0).says("the pool is paused");
        }
    });
}
