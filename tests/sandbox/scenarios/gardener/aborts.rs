//! Only the Shoot can take back an update that Gardener began.

use tokio::time::sleep;

use crate::world::gardener::{PAUSED, Setting, Shoot, Z1};
use crate::world::{secs, simulate};

/// The pool stays on its old machines until the Shoot is reverted and the pool released.
async fn assert_waits_for_the_shoot(shoot: &Shoot) {
    sleep(secs(30)).await;
    assert_eq!((shoot.holds(), shoot.targets()), (vec![PAUSED], vec![Some(0)]));
    assert_eq!((shoot.images(), shoot.running_on("v1")), (vec!["v3".to_owned()], vec![3]));
    assert!(!shoot.gardener.is_content());

    let built = shoot.created().len();
    shoot.update("v1");
    shoot.run(&format!("release {Z1}")).await.exits(0);
    shoot.assert_all_well("v1", &[3]).await;
    assert_eq!(shoot.created().len(), built);
}

#[test]
fn an_abort_brings_the_machines_back_and_leaves_the_template_to_the_shoot() {
    for has_policy in [false, true] {
        simulate(async {
            let shoot = Setting { has_policy, ..Setting::ONE_ZONE }.shoot().await;
            shoot.update("v3");
            shoot.until(|| shoot.old_machines_lost() == 1).await;
            let abort = format!("rolling-update {Z1} --rollback --take-over");
            shoot.run(&abort).await.exits(0).says("revert").says("Shoot").says("mcmctl release");
            assert_eq!(shoot.fewest_running(), [3]);
            assert_waits_for_the_shoot(&shoot).await;
        });
    }
}

#[test]
fn so_does_a_rollback_on_failure() {
    simulate(async {
        let shoot = Setting::ONE_ZONE.shoot().await;
        shoot.update("v3");
        let resume = format!("resume {Z1} --take-over --min-ready 0 --check refuses-v3 --on-failure=rollback");
        shoot.run(&shoot.gated(&resume)).await.exits(4).says("Shoot");
        assert_eq!(shoot.old_machines_lost(), 0);
        assert_waits_for_the_shoot(&shoot).await;
    });
}

#[test]
fn with_the_flag_an_abort_puts_the_old_template_back() {
    simulate(async {
        let shoot = Setting::ONE_ZONE.shoot().await;
        shoot.update("v3");
        shoot.stop_reconciling();
        shoot.run(&format!("rolling-update {Z1} --rollback --take-over --allow-managed")).await.exits(0);
        assert_eq!((shoot.images(), shoot.old_machines_lost()), (vec!["v1".to_owned()], 0));
        shoot.assert_no_mark_of_a_rollout();
    });
}

#[test]
fn a_shoot_that_is_reverted_in_mid_abort_keeps_its_template() {
    for command in ["resume", "release --finish"] {
        simulate(async {
            let shoot = Setting { has_policy: true, ..Setting::ONE_ZONE }.shoot().await;
            shoot.update("v3");
            shoot.until(|| shoot.old_machines_lost() == 1).await;
            let abort = shoot.start(&format!("rolling-update {Z1} --rollback --take-over"));
            sleep(secs(1)).await;
            abort.interrupt().await.exits(130);
            shoot.update("v1");
            shoot.stop_reconciling();
            shoot.run(&format!("{command} {Z1}")).await.exits(0);
            assert_eq!(shoot.images(), ["v1"]);
            shoot.assert_content("v1", &[3]).await;
        });
    }
}
