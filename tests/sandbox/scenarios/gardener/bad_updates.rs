//! `guard` with updates that fail its gates.

use tokio::time::sleep;

use crate::world::gardener::{CLEARS_PAUSED, DROPS_ANNOTATIONS, HELD_AND_PAUSED, PAUSED, Setting, Z1, Z2};
use crate::world::pod_referee::BAD_CLASS;
use crate::world::{secs, simulate};

const SURGE_IN_EACH_ZONE: Setting = Setting { zones: &[4, 4], surge: 2, ..Setting::DEFAULT };

#[test]
fn a_failed_check_costs_no_old_machine_and_a_revert_replaces_none() {
    let settings = [
        SURGE_IN_EACH_ZONE,
        Setting::WITH_POLICY,
        Setting { zones: &[1, 1], ..Setting::WITH_POLICY },
        Setting { release: CLEARS_PAUSED, ..Setting::WITH_POLICY },
        Setting { release: DROPS_ANNOTATIONS, zones: &[1, 1], ..Setting::WITH_POLICY },
    ];
    for setting in settings {
        simulate(async {
            let shoot = setting.shoot().await;
            let mut sizes = setting.sizes();
            let guard = shoot.guard("--check refuses-v3 -o json").await;
            shoot.update("v3");
            sleep(secs(41)).await;
            assert_eq!((shoot.old_machines_lost(), shoot.running_on("v1")), (0, sizes.clone()));
            assert_eq!(shoot.holds(), vec![HELD_AND_PAUSED; sizes.len()]);
            assert_eq!(shoot.targets(), vec![Some(0); sizes.len()]);

            for (index, zone) in [Z1, Z2].into_iter().enumerate() {
                sizes[index] += 2;
                shoot.scale(zone, sizes[index] as u32);
            }
            sleep(secs(20)).await;
            assert_eq!(shoot.running_on("v1"), sizes, "the zones grow on the old image");

            let built = shoot.created().len();
            shoot.update("v1");
            shoot.assert_all_well("v1", &sizes).await;
            assert_eq!((shoot.old_machines_lost(), shoot.created().len()), (0, built));
            let results = guard.interrupt().await.exits(130).all("result");
            assert_eq!(results.iter().filter(|result| result["exitCode"] == 3).count(), 1, "{results:?}");
        });
    }
}

#[test]
fn a_zone_that_stands_by_shrinks_too() {
    simulate(async {
        let shoot = Setting::WITH_POLICY.shoot().await;
        let _guard = shoot.guard("--check refuses-v3").await;
        shoot.update("v3");
        sleep(secs(20)).await;
        shoot.scale(Z1, 1);
        shoot.scale(Z2, 0);
        sleep(secs(10)).await;
        assert_eq!(shoot.running_on("v1"), [1, 0, 2]);
        shoot.scale(Z2, 2);
        sleep(secs(20)).await;
        assert_eq!((shoot.running_on("v1"), shoot.running_on("v3")), (vec![1, 2, 2], vec![0, 0, 0]));
    });
}

#[test]
fn without_the_policy_a_zone_with_no_surge_loses_one_machine_and_gets_it_back() {
    simulate(async {
        let shoot = Setting::DEFAULT.shoot().await;
        let _guard = shoot.guard("--check refuses-v3").await;
        shoot.update("v3");
        sleep(secs(90)).await;
        assert_eq!((shoot.old_machines_lost(), shoot.fewest_running()), (2, vec![2, 1, 1]));
        assert_eq!((shoot.running_on("v1"), shoot.targets()), (vec![2, 2, 2], vec![Some(0); 3]));
    });
}

#[test]
fn a_mended_template_is_rolled_out_after_a_failure() {
    simulate(async {
        let shoot = Setting { zones: &[2, 1], ..Setting::WITH_POLICY }.shoot().await;
        let _guard = shoot.guard("--check refuses-v3 --timeout 20s").await;
        for bad in ["v3", "never-ready"] {
            shoot.update(bad);
            sleep(secs(40)).await;
            assert_eq!((shoot.old_machines_lost(), shoot.targets()), (0, vec![Some(0); 2]), "{bad}");
        }
        shoot.update("v2");
        shoot.assert_all_well("v2", &[2, 1]).await;
        assert_eq!((shoot.created().len(), shoot.fewest_running()), (5, vec![2, 1]));
    });
}

#[test]
fn once_exits_3_and_leaves_every_zone_stopped_with_its_target_empty() {
    for (park, hold) in [("paused", PAUSED), ("held", HELD_AND_PAUSED)] {
        simulate(async {
            let shoot = Setting::WITH_POLICY.shoot().await;
            let guard = shoot.guard(&format!("--once --check refuses-v3 --park={park}")).await;
            shoot.update("v3");
            shoot.stop_reconciling();
            guard.end().await.exits(3).says("Shoot");
            assert_eq!(shoot.holds(), [hold; 3]);
            shoot.assert_no_mark_of_a_guard();
            shoot.keep_reconciling();
            sleep(secs(20)).await;
            assert_eq!((shoot.old_machines_lost(), shoot.targets()), (0, vec![Some(0); 3]));
        });
    }
}

#[test]
fn an_image_on_which_no_pod_starts_costs_a_workload_one_pod() {
    for setting in [SURGE_IN_EACH_ZONE, Setting::WITH_POLICY] {
        simulate(async {
            let shoot = Setting { pods: 12, ..setting }.shoot().await;
            let guard = shoot.guard("--once --timeout 30s").await;
            shoot.update(BAD_CLASS);
            guard.end().await.exits(3).says("web");
            sleep(secs(20)).await;
            assert_eq!((shoot.fewest_ready("web"), shoot.ready("web"), shoot.old_machines_lost()), (11, 12, 0));
            assert_eq!(shoot.our_cordons(), [""; 0]);
        });
    }
}

#[test]
fn a_revert_from_before_the_guards_time_puts_no_old_machine_through_a_gate() {
    simulate(async {
        let shoot = Setting::ONE_ZONE.shoot().await;
        shoot.update("v3");
        shoot.until(|| shoot.old_machines_lost() == 1).await;
        shoot.stop_reconciling();
        shoot.controllers.take();
        shoot.gardener.edit_shoot("v1");
        shoot.gardener.reconcile_with_mcm_stopped();

        let _guard = shoot.guard("--check fails").await;
        shoot.start_controllers().await;
        shoot.assert_content("v1", &[3]).await;
        assert_eq!(shoot.old_machines_lost(), 1);
    });
}
