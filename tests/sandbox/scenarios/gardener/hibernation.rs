//! A guard while MCM is not running: Gardener stops it in a hibernated shoot, and whenever the shoot is out of reach.

use tokio::time::sleep;

use crate::world::gardener::{RELEASED, Setting, Shoot, Z1, Z2};
use crate::world::{secs, simulate};

const TWO_ZONES: Setting = Setting { zones: &[2, 2], ..Setting::WITH_POLICY };

fn update_with_mcm_stopped(shoot: &Shoot, image: &str) {
    shoot.gardener.edit_shoot(image);
    shoot.gardener.reconcile_with_mcm_stopped();
}

#[test]
fn an_update_of_a_hibernated_shoot_is_done_before_it_wakes() {
    simulate(async {
        let shoot = TWO_ZONES.shoot().await;
        let guard = shoot.guard("--check passes --timeout 30s -o json").await;
        for zone in [Z1, Z2] {
            shoot.scale(zone, 0);
        }
        shoot.assert_all_well("v1", &[0, 0]).await;
        shoot.controllers.take();
        update_with_mcm_stopped(&shoot, "v2");
        sleep(secs(120)).await;
        assert_eq!(shoot.holds(), [RELEASED; 2]);

        shoot.start_controllers().await;
        for zone in [Z1, Z2] {
            shoot.scale(zone, 2);
        }
        shoot.keep_reconciling();
        shoot.assert_all_well("v2", &[2, 2]).await;
        assert_eq!(shoot.created().len(), 4);
        let results = guard.interrupt().await.all("result");
        assert_eq!(results.iter().filter(|result| result["exitCode"] == 0).count(), 2, "{results:?}");
    });
}

#[test]
fn a_stopped_controller_is_no_failure_of_the_image() {
    simulate(async {
        let shoot = TWO_ZONES.shoot().await;
        let _guard = shoot.guard("--check passes --timeout 30s").await;
        shoot.controllers.take();
        update_with_mcm_stopped(&shoot, "v2");
        sleep(secs(120)).await;
        shoot.start_controllers().await;
        shoot.keep_reconciling();
        shoot.assert_content("v2", &[2, 2]).await;
        assert_eq!(shoot.fewest_running(), [2, 2]);
    });
}

#[test]
fn a_pipeline_does_not_wait_for_a_stopped_controller_for_ever() {
    simulate(async {
        let shoot = TWO_ZONES.shoot().await;
        let guard = shoot.guard("--once --timeout 30s").await;
        shoot.controllers.take();
        update_with_mcm_stopped(&shoot, "v2");
        guard.end().await.exits(3).says("seems not to be running");
    });
}
