//! A Shoot is hibernated, deleted and migrated around its guard.

use mcmctl::testkit::model::objects::Kind;
use mcmctl::testkit::sandbox::images::gardener_class;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::world::gardener::{RELEASED, Setting, Z1};
use crate::world::{World, annotation, secs, simulate};

const TWO_ZONES: Setting = Setting { zones: &[2, 2], ..Setting::WITH_POLICY };

#[test]
fn a_hibernation_at_any_moment_of_an_update_gets_the_pool_at_once() {
    for flags in ["--soak 10s", "--stop-after-canary", "--check fails"] {
        for seconds in [0, 1, 4, 9, 14, 22, 30] {
            simulate(async {
                println!("{flags}, after {seconds} s");
                let shoot = Setting { pods: 3, ..TWO_ZONES }.shoot().await;
                let _guard = shoot.guard(&format!("{flags} --timeout 20s --notify notes")).await;
                shoot.update("v2");
                sleep(secs(seconds)).await;
                let was_held = shoot.holds() != [RELEASED; 2];
                shoot.leave_unjudged("a hibernation takes every machine, with its Pods");
                let sizes = shoot.gardener.begin_hibernation();
                timeout(secs(20), shoot.gardener.finish_hibernation()).await.expect("the hibernation hangs");
                sleep(secs(90)).await;
                let notices = shoot.kinds_of_notices();
                assert!(notices.ends_with("unjudged") || !was_held, "{notices}");
                assert!(!notices.contains("failed") || flags == "--check fails", "{notices}");
                shoot.gardener.wake(&sizes);
                shoot.assert_content("v2", &[2, 2]).await;
                assert!(shoot.is_guarded());
            });
        }
    }
}

#[test]
fn a_persons_rollout_gives_way_to_a_hibernation_too() {
    simulate(async {
        let shoot = TWO_ZONES.shoot().await;
        let client = shoot.start(&format!("rolling-update {Z1} --restart=a --soak 10m"));
        sleep(secs(20)).await;
        shoot.gardener.begin_hibernation();
        client.end().await.exits(5).says("the Shoot is being hibernated");
        timeout(secs(20), shoot.gardener.finish_hibernation()).await.unwrap();
    });
}

#[test]
fn a_forced_deletion_of_one_machine_is_no_hibernation() {
    simulate(async {
        let shoot = TWO_ZONES.shoot().await;
        let _guard = shoot.guard("--check refuses-v3").await;
        shoot.update("v3");
        sleep(secs(40)).await;
        shoot.patch(
            Kind::Machine,
            &shoot.names(Kind::Machine)[0],
            json!({"metadata": {"labels": {"force-deletion": "True"}}}),
        );
        shoot.scale(Z1, 0);
        sleep(secs(40)).await;
        shoot.scale(Z1, 2);
        sleep(secs(40)).await;
        assert_eq!((shoot.running_on("v1"), shoot.running_on("v3")), (vec![2, 2], vec![0, 0]));
    });
}

#[test]
fn a_guard_does_not_stand_by_on_a_class_that_is_gone() {
    simulate(async {
        let shoot = Setting { zones: &[2], ..TWO_ZONES }.shoot().await;
        let _guard = shoot.guard("--soak 10m --notify notes").await;
        shoot.update("v2");
        sleep(secs(20)).await;
        shoot.scale(Z1, 0);
        sleep(secs(30)).await;
        shoot.delete(Kind::Class, &gardener_class(Z1, "v1"));
        sleep(secs(70)).await;
        assert_eq!(shoot.kinds_of_notices(), "started unjudged");
        shoot.scale(Z1, 2);
        shoot.assert_content("v2", &[2]).await;
    });
}

#[test]
fn a_shoot_is_deleted_whether_its_update_rolls_has_failed_or_awaits_approval() {
    for flags in ["--soak 10m", "--check fails", "--stop-after-canary --park=held"] {
        simulate(async {
            let shoot = TWO_ZONES.shoot().await;
            let guard = shoot.guard(flags).await;
            shoot.update("v2");
            sleep(secs(40)).await;
            shoot.stop_reconciling();
            shoot.gardener.delete_shoot();
            sleep(secs(20)).await;
            assert_eq!((shoot.names(Kind::Deployment), shoot.names(Kind::Machine)), (vec![], vec![]), "{flags}");
            guard.terminate().await.exits(143);
            assert_eq!(shoot.held_leases(), [""; 0]);
        });
    }
}

#[test]
fn after_a_migration_the_next_guard_carries_on_through_the_gates() {
    for (image, seconds) in [("v2", 2), ("v2", 12), ("v2", 25), ("v3", 2), ("v3", 25)] {
        simulate(async {
            let shoot = TWO_ZONES.shoot().await;
            let guard = shoot.guard("--check refuses-v3").await;
            shoot.update(image);
            sleep(secs(seconds)).await;
            guard.kill();
            shoot.gardener.migrate().unwrap();
            sleep(secs(20)).await;
            let _next = shoot.guard("--check refuses-v3").await;
            if image == "v2" {
                shoot.assert_content("v2", &[2, 2]).await;
            } else {
                sleep(secs(90)).await;
                assert_eq!((shoot.old_machines_lost(), shoot.running_on("v3")), (0, vec![0, 0]));
            }
        });
    }
}

#[test]
fn a_zone_that_stands_by_is_shielded_until_it_is_released() {
    simulate(async {
        let shoot = TWO_ZONES.shoot().await;
        let guard = shoot.guard("--check fails").await;
        let shielded = || {
            let nodes = shoot.all(Kind::Node);
            nodes
                .iter()
                .filter(|node| annotation(node, "cluster-autoscaler.kubernetes.io/scale-down-disabled").is_some())
                .count()
        };
        shoot.update("v2");
        sleep(secs(60)).await;
        assert_eq!(shielded(), 4);
        guard.interrupt().await;
        shoot.update("v1");
        sleep(secs(60)).await;
        shoot.run("release --all").await.exits(0);
        assert_eq!(shielded(), 0);
    });
}

#[test]
fn a_guard_of_twelve_pools_at_rest_writes_at_most_once_a_second_and_its_death_shows() {
    simulate(async {
        let shoot = Setting { zones: &[1; 12], ..TWO_ZONES }.shoot().await;
        let guard = shoot.guard("").await;
        sleep(secs(5)).await;
        let before = shoot.writes.borrow().len();
        sleep(secs(60)).await;
        let writes = shoot.writes.borrow().len() - before;
        assert!(writes <= 60, "{writes}");
        shoot.run("get --problems").await.exits(0);
        guard.kill();
        sleep(secs(10)).await;
        assert_eq!(shoot.run("get --problems").await.exits(3).out.matches("guard-dead").count(), 12);
    });
}

#[test]
fn a_manual_update_in_place_waits_for_a_person() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        world.controllers.take();
        let strategy = json!({"type": "InPlaceUpdate", "inPlaceUpdate": {"orchestrationType": "Manual", "maxSurge": 0, "maxUnavailable": 1}});
        world.patch_pool(json!({"spec": {"strategy": strategy}}));
        world.patch_class("v2");
        world.patch_pool(json!({"status": {"observedGeneration": world.pool()["metadata"]["generation"]}}));
        sleep(secs(3600)).await;
        world.run("get --problems").await.exits(3).says("manual-update");
    });
}
