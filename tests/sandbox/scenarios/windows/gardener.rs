//! The Shoot's own window, and windows under a guard.

use tokio::time::sleep;

use crate::world::gardener::{Setting, Z1};
use crate::world::{World, secs, simulate};

#[test]
fn a_run_follows_a_change_of_the_shoots_window() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        world
            .run_idle("rolling-update pool --class v2 --window shoot")
            .await
            .exits(1)
            .says("Cluster default, and there is none");
        world.set_maintenance_window("220000+0100", "230000+0100");
        let mut run = world.start("rolling-update pool --class v2 --window shoot");
        sleep(secs(300)).await;
        assert_eq!(*world.writes.borrow(), []);
        world.set_maintenance_window("010000+0100", "020000+0100");
        run.end_within(secs(300)).await.unwrap().exits(0).says("opens at 2026-01-01T21:00:00Z");
    });
}

#[test]
fn a_guard_keeps_an_update_for_its_window() {
    simulate(async {
        let shoot = Setting::WITH_POLICY.shoot().await;
        let _guard = shoot.guard("--window 0:15-13:00_UTC --notify notes").await;
        shoot.update("v2");
        sleep(secs(800)).await;
        assert_eq!((shoot.created(), shoot.running_on("v1")), (vec![], vec![2, 2, 2]));
        assert!(
            shoot.notices().iter().all(|notice| notice["notice"] == "awaiting-window") && !shoot.notices().is_empty()
        );
        shoot.run(&format!("status {Z1}")).await.says("opens at 2026-01-01T00:15:00Z");
        shoot.run("get --problems").await.exits(0);
        shoot.assert_all_well("v2", &[2, 2, 2]).await;
    });
}

#[test]
fn under_a_guard_the_shoots_window_only_decides_when_an_update_begins() {
    simulate(async {
        let shoot = Setting::WITH_POLICY.shoot().await;
        shoot.set_maintenance_window("000500+0000", "000515+0000");
        let _guard = shoot.guard("--window shoot").await;
        shoot.update("v2");
        sleep(secs(280)).await;
        assert_eq!(shoot.created(), Vec::<String>::new());
        sleep(secs(400)).await;
        assert_eq!(shoot.running_on("v2"), [2, 2, 2]);
    });
}

#[test]
fn a_guard_is_warned_of_a_gap_that_gardener_will_not_sit_out() {
    simulate(async {
        let shoot = Setting::WITH_POLICY.shoot().await;
        shoot.guard("--window Sat_2:00-6:00_UTC").await.interrupt().await.says("gives it up after 12h");
    });
}

#[test]
fn a_pool_of_gardeners_that_stops_for_a_window_stays_held() {
    simulate(async {
        let shoot = Setting { zones: &[6], ..Setting::WITH_POLICY }.shoot().await;
        let command = format!("rolling-update {Z1} --restart --window 0:00-0:00:20_UTC --when-closed=stop");
        shoot.run(&command).await.exits(7);
        sleep(secs(20)).await;
        let created = shoot.created();
        sleep(secs(300)).await;
        assert_eq!((shoot.holds()[0].0, shoot.created()), (true, created));
        shoot.run(&format!("resume {Z1} --window any")).await.exits(0);
    });
}
