//! A guard among signals, crashes, outages, people and other guards.

use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::world::gardener::{CLEARS_PAUSED, CPU, PAUSED, Setting, Shoot, Z1, Z2};
use crate::world::{Client, annotation, secs, simulate};

const TWO_ZONES: Setting = Setting { zones: &[2, 2], ..Setting::WITH_POLICY };

/// Returns a guard that has replaced one machine of the first zone.
async fn in_mid_update(shoot: &Shoot) -> Client {
    let guard = shoot.guard("--check passes").await;
    shoot.update("v2");
    shoot.until(|| shoot.old_machines_lost() == 1).await;
    guard
}

async fn guard_in_status(shoot: &Shoot) -> Value {
    shoot.run(&format!("status {Z1} -o json")).await.document()["guard"].take()
}

#[test]
fn a_killed_guard_is_carried_on_by_the_next() {
    let settings = [TWO_ZONES, Setting { release: CLEARS_PAUSED, ..TWO_ZONES }];
    for setting in settings {
        simulate(async {
            let shoot = setting.shoot().await;
            in_mid_update(&shoot).await.kill();
            sleep(secs(60)).await;
            assert_eq!(shoot.old_machines_lost(), 1, "the update waits");
            shoot.run(&format!("guard {CPU} --once --check passes")).await.exits(0);
            shoot.assert_all_well("v2", &[2, 2]).await;
            assert_eq!((shoot.created().len(), shoot.fewest_running()), (4, vec![2, 2]));
        });
    }
}

#[test]
fn ctrl_c_pauses_the_zones_and_the_next_guard_carries_on() {
    simulate(async {
        let shoot = TWO_ZONES.shoot().await;
        let guard = in_mid_update(&shoot).await;
        guard.interrupt().await.exits(130).says("Shoot");
        assert_eq!(shoot.holds(), [PAUSED; 2]);
        shoot.assert_no_mark_of_a_guard();
        sleep(secs(30)).await;
        assert_eq!(shoot.running_on("v1")[1], 2);
        shoot.run(&format!("guard {CPU} --once --check passes")).await.exits(0);
        shoot.assert_all_well("v2", &[2, 2]).await;
        assert_eq!(shoot.fewest_running(), [2, 2]);
    });
}

#[test]
fn the_next_guard_does_not_retry_an_update_that_has_failed() {
    simulate(async {
        let shoot = TWO_ZONES.shoot().await;
        let guard = shoot.guard("--check refuses-v3").await;
        shoot.update("v3");
        sleep(secs(30)).await;
        guard.kill();
        let _next = shoot.guard("--check refuses-v3").await;
        sleep(secs(60)).await;
        assert_eq!(shoot.created(), [Z1]);
        shoot.update("v1");
        shoot.assert_all_well("v1", &[2, 2]).await;
    });
}

#[test]
fn a_living_guard_keeps_a_second_guard_and_release_away() {
    simulate(async {
        let shoot = TWO_ZONES.shoot().await;
        assert_eq!(guard_in_status(&shoot).await, Value::Null);
        let _guard = shoot.guard("").await;
        assert_eq!(guard_in_status(&shoot).await["alive"], true);
        shoot.run(&format!("guard {CPU}")).await.exits(6);
        shoot.run(&format!("release {Z1}")).await.exits(6);
        assert!(shoot.is_guarded());
    });
}

#[test]
fn an_update_waits_for_a_dead_guard_until_its_mark_is_released() {
    simulate(async {
        let shoot = TWO_ZONES.shoot().await;
        shoot.guard("").await.kill();
        shoot.update("v2");
        sleep(secs(30)).await;
        assert_eq!((shoot.created().len(), shoot.old_machines_lost()), (0, 0));
        assert_eq!(guard_in_status(&shoot).await["alive"], false);
        shoot.run(&format!("get {Z1} -o json")).await.says("\"alive\": false");
        shoot.run(&format!("status {Z1}")).await.says("guard").says("mcmctl release");
        for zone in [Z1, Z2] {
            shoot.run(&format!("release {zone}")).await.exits(0);
            assert_eq!(annotation(&shoot.zone(zone), keys::GUARD), None);
        }
        shoot.assert_content("v2", &[2, 2]).await;
    });
}

#[test]
fn a_guard_obeys_pause_and_resume() {
    simulate(async {
        let shoot = TWO_ZONES.shoot().await;
        let mut guard = in_mid_update(&shoot).await;
        shoot.run(&format!("pause {Z1}")).await.exits(0);
        sleep(secs(60)).await;
        assert_eq!((shoot.holds()[0], shoot.running_on("v1")[1], shoot.targets()[1]), (PAUSED, 2, Some(0)));
        shoot.run(&format!("resume {Z1}")).await.exits(0);
        assert_eq!(shoot.running_on("v2")[0], 2, "`resume` has followed the rollout to its end");
        shoot.assert_all_well("v2", &[2, 2]).await;
        assert!(guard.end_within(secs(1)).await.is_none());
    });
}

#[test]
fn resume_has_the_guard_try_a_failed_update_again() {
    simulate(async {
        let shoot = TWO_ZONES.shoot().await;
        let _guard = shoot.guard("--check refuses-v3").await;
        shoot.update("v3");
        sleep(secs(30)).await;
        shoot.run(&format!("resume {Z1}")).await.exits(3);
        sleep(secs(10)).await;
        assert_eq!((shoot.created(), shoot.old_machines_lost()), (vec![Z1.to_owned(); 2], 0));
    });
}

#[test]
fn a_rollout_that_a_person_began_is_left_alone() {
    simulate(async {
        let shoot = TWO_ZONES.shoot().await;
        let guard = shoot.guard("--check fails -o json").await;
        shoot.keep_reconciling();
        shoot.run(&format!("rolling-update {Z1} --restart=a --min-ready 0 --stop-after-canary")).await.exits(0);
        sleep(secs(30)).await;
        assert_eq!((shoot.holds()[0], shoot.created().len()), (PAUSED, 1));
        shoot.run(&format!("resume {Z1}")).await.exits(0);
        shoot.assert_all_well("v1", &[2, 2]).await;
        assert!(guard.interrupt().await.all("check").is_empty());
    });
}

#[test]
fn a_guard_outlasts_a_long_outage_at_rest_and_in_mid_update() {
    simulate(async {
        let shoot = TWO_ZONES.shoot().await;
        let mut guard = shoot.guard("--check passes").await;
        let network = guard.network.clone();
        let outage = async || {
            shoot.reconcile_every(secs(300));
            network.down_until.set(Instant::now() + secs(1800));
            sleep(secs(1800)).await;
        };
        shoot.gardener.edit_shoot("v2");
        outage().await;
        assert_eq!(shoot.old_machines_lost(), 0);
        shoot.until(|| shoot.old_machines_lost() == 1).await;
        outage().await;
        shoot.assert_content("v2", &[2, 2]).await;
        assert!(guard.end_within(secs(1)).await.is_none());
        assert_eq!(shoot.fewest_running(), [2, 2]);
    });
}

#[test]
fn a_guard_goes_on_when_a_zone_is_deleted_at_rest() {
    simulate(async {
        let shoot = TWO_ZONES.shoot().await;
        let guard = shoot.guard("--once --check passes").await;
        shoot.delete(Kind::Deployment, Z2);
        shoot.until(|| shoot.names(Kind::Deployment) == [Z1]).await;
        shoot.update("v2");
        guard.end().await.exits(0);
        assert_eq!(shoot.running_on("v2"), [2]);
        shoot.assert_no_mark_of_a_guard();
    });
}

#[test]
fn take_over_displaces_a_guard_that_stands_by() {
    simulate(async {
        let shoot = TWO_ZONES.shoot().await;
        let first = shoot.guard("--check fails").await;
        shoot.update("v3");
        sleep(secs(30)).await;
        let _second = shoot.guard("--check passes --take-over").await;
        first.end().await.exits(6);
        shoot.update("v2");
        shoot.assert_all_well("v2", &[2, 2]).await;
        assert!(shoot.is_guarded());
    });
}

#[test]
fn a_pause_that_a_reconcile_has_lifted_once_is_kept_from_then_on() {
    simulate(async {
        let shoot = Setting { zones: &[6], release: CLEARS_PAUSED, ..Setting::WITH_POLICY }.shoot().await;
        let _guard = in_mid_update(&shoot).await;
        shoot.run(&format!("pause {Z1}")).await.exits(0);
        sleep(secs(120)).await;
        // The controller has had the pool for one moment, in which it can only use the surge.
        assert!(shoot.old_machines_lost() <= 2, "{} old machines are lost", shoot.old_machines_lost());
        shoot.run(&format!("resume {Z1}")).await.exits(0);
        shoot.assert_all_well("v2", &[6]).await;
    });
}

#[test]
fn a_long_outage_does_not_flood_the_log() {
    simulate(async {
        let shoot = TWO_ZONES.shoot().await;
        let guard = shoot.guard("-o json").await;
        guard.network.down_until.set(Instant::now() + secs(3 * 3600));
        sleep(secs(3 * 3600)).await;
        let retries = guard.interrupt().await.all("retry");
        let of_nodes = retries.iter().filter(|retry| retry["message"].as_str().unwrap().contains("watch nodes"));
        // The watch is tried about 1,800 times.
        let reported = of_nodes.count();
        assert!((120..150).contains(&reported), "{reported} retries were reported");
    });
}
