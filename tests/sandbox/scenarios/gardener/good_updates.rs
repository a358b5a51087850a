//! `guard` at rest, and with updates that pass its gates.

use std::collections::BTreeSet;

use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::json;
use tokio::time::sleep;

use crate::world::gardener::{CLEARS_PAUSED, CPU, HELD_AND_PAUSED, RELEASED, Setting, Z1, Z2, Z3};
use crate::world::referee::class;
use crate::world::{secs, simulate};

#[test]
fn at_rest_gardener_is_content_and_the_zones_scale() {
    simulate(async {
        let shoot = Setting::WITH_POLICY.shoot().await;
        let guard = shoot.guard("").await;
        shoot.keep_reconciling();
        shoot.scale(Z1, 3);
        shoot.scale(Z3, 1);
        shoot.assert_all_well("v1", &[3, 2, 1]).await;
        assert_eq!(shoot.holds(), [RELEASED; 3]);
        guard.interrupt().await.exits(130).says("guarding");
        shoot.assert_no_mark_of_a_guard();
    });
}

#[test]
fn an_update_is_checked_machine_by_machine_and_one_zone_at_a_time() {
    let settings = [
        Setting { surge: 3, ..Setting::DEFAULT },
        Setting::WITH_POLICY,
        Setting { release: CLEARS_PAUSED, ..Setting::WITH_POLICY },
    ];
    for setting in settings {
        simulate(async {
            let shoot = setting.shoot().await;
            let guard = shoot.guard("--once --check passes -o json").await;
            shoot.update("v2");
            sleep(secs(1)).await;
            assert_eq!(shoot.holds(), [HELD_AND_PAUSED; 3]);
            assert_eq!(shoot.targets(), [Some(1), Some(0), Some(0)]);

            let run = guard.end().await.exits(0);
            shoot.assert_all_well("v2", &[2, 2, 2]).await;
            shoot.assert_no_mark_of_a_guard();
            assert_eq!(shoot.fewest_running(), [2, 2, 2]);
            let checks = run.all("check");
            let checked: BTreeSet<&str> = checks.iter().map(|check| check["machines"][0].as_str().unwrap()).collect();
            assert_eq!(Vec::from_iter(checked), shoot.names(Kind::Machine));
            let zones: Vec<&str> =
                checks.iter().map(|check| &check["pool"].as_str().unwrap()["mcd/".len()..]).collect();
            assert_eq!(zones, [Z1, Z1, Z2, Z2, Z3, Z3]);
        });
    }
}

#[test]
fn without_the_policy_no_zone_of_the_default_bounds_falls_below_its_floor() {
    simulate(async {
        let shoot = Setting::DEFAULT.shoot().await;
        let guard = shoot.guard("--once --check passes").await;
        shoot.update("v2");
        guard.end().await.exits(0);
        shoot.assert_all_well("v2", &[2, 2, 2]).await;
        let fewest = shoot.fewest_running();
        assert!(fewest[0] == 2 && fewest[1] >= 1 && fewest[2] >= 1, "{fewest:?}");
    });
}

#[test]
fn parallel_lets_that_many_zones_roll_at_once() {
    simulate(async {
        let shoot = Setting { surge: 3, ..Setting::WITH_POLICY }.shoot().await;
        let guard = shoot.guard("--once --parallel 2").await;
        shoot.update("v2");
        sleep(secs(2)).await;
        assert_eq!(shoot.targets(), [Some(1), Some(1), Some(0)]);
        guard.end().await.exits(0);
        shoot.assert_all_well("v2", &[2, 2, 2]).await;
    });
}

#[test]
fn a_canary_of_one_comes_first_whatever_the_surge() {
    simulate(async {
        let shoot = Setting { surge: 3, has_policy: true, ..Setting::ONE_ZONE }.shoot().await;
        let mut guard = shoot.guard("--once").await;
        shoot.update("v2");
        sleep(secs(2)).await;
        assert_eq!(shoot.targets(), [Some(1)]);
        // Gardener's `minReadySeconds` of 500 is not waited for.
        guard.end_within(secs(60)).await.unwrap().exits(0);
    });
}

#[test]
fn a_guard_goes_on_from_one_update_to_the_next_and_one_that_overtakes_it() {
    simulate(async {
        let shoot = Setting { zones: &[2, 1], ..Setting::WITH_POLICY }.shoot().await;
        let guard = shoot.guard("--check passes").await;
        shoot.update("v2");
        shoot.assert_all_well("v2", &[2, 1]).await;
        shoot.update("v3");
        shoot.until(|| shoot.running_on("v2") == [1, 1]).await;
        shoot.update("v0");
        shoot.assert_all_well("v0", &[2, 1]).await;
        assert_eq!(shoot.fewest_running(), [2, 1]);
        guard.interrupt().await.exits(130);
    });
}

#[test]
fn a_zone_that_appears_later_gets_its_first_machines_and_is_guarded() {
    simulate(async {
        let shoot = Setting { has_policy: true, ..Setting::ONE_ZONE }.shoot().await;
        let _guard = shoot.guard("--check refuses-v3").await;
        let mut zone = shoot.zone(Z1);
        zone["metadata"] = json!({"name": Z2, "labels": zone["metadata"]["labels"]});
        for labels in ["/metadata/labels", "/spec/selector/matchLabels", "/spec/template/metadata/labels"] {
            zone.pointer_mut(labels).unwrap()["name"] = json!(Z2);
        }
        let first_class = class(&zone).to_owned();
        shoot.create(Kind::Deployment, zone);
        shoot.until(|| shoot.running(&first_class) == 6 && shoot.is_guarded()).await;

        shoot.patch(Kind::Deployment, Z2, json!({"spec": {"template": {"spec": {"class": {"name": "v3"}}}}}));
        sleep(secs(60)).await;
        assert_eq!((shoot.running(&first_class), shoot.running("v3"), shoot.given_up().len()), (6, 0, 1));
    });
}

#[test]
fn a_dry_run_of_a_guard_writes_nothing() {
    simulate(async {
        let shoot = Setting::DEFAULT.shoot().await;
        shoot.run_idle(&format!("guard {CPU} --check passes --dry-run")).await.exits(0).says("fence");
    });
}

#[test]
fn an_update_that_overtakes_a_canary_gives_that_up_before_any_old_machine() {
    for drain in ["", " --no-drain"] {
        simulate(async {
            let shoot = Setting { has_policy: true, pods: 3, ..Setting::ONE_ZONE }.shoot().await;
            let _guard = shoot.guard(&format!("--soak 1m --timeout 20s{drain}")).await;
            shoot.update("v2");
            shoot.until(|| shoot.running_on("v2") == [1]).await;
            sleep(secs(10)).await;
            shoot.update("v0");
            shoot.until(|| shoot.running_on("v0") == [1]).await;
            assert_eq!((shoot.running_on("v1"), shoot.running_on("v2")), (vec![3], vec![0]));
            shoot.assert_all_well("v0", &[3]).await;
        });
    }
}

#[test]
fn a_zone_that_is_emptied_before_its_turn_takes_the_template_after_the_others() {
    simulate(async {
        let shoot = Setting { zones: &[2, 2], pods: 2, ..Setting::WITH_POLICY }.shoot().await;
        let guard = shoot.guard("--once --check passes").await;
        shoot.update("v2");
        sleep(secs(1)).await;
        shoot.scale(Z2, 0);
        guard.end().await.exits(0).says("no gate ran");
        shoot.assert_all_well("v2", &[2, 0]).await;
    });
}
