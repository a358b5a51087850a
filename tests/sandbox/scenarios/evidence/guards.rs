//! A lasting guard stays at its post, and gives no class up without evidence.

use mcmctl::testkit::model::objects::kind::Kind;
use tokio::time::{Instant, sleep};

use crate::world::gardener::{Setting, Z1, Z2};
use crate::world::pod_referee::BAD_FOR_PODS;
use crate::world::{secs, simulate};

const WITH_PODS: Setting = Setting { zones: &[2], pods: 4, ..Setting::WITH_POLICY };

#[test]
fn a_guard_outlasts_a_failed_login_and_a_missing_right() {
    for code in [401, 403] {
        for seconds_in in [0, 6] {
            simulate(async {
                let shoot = WITH_PODS.shoot().await;
                let mut guard = shoot.guard("").await;
                shoot.update("v2");
                sleep(secs(seconds_in)).await;
                guard.network.refuses_until.set(Some((code, Instant::now() + secs(90))));
                assert!(guard.end_within(secs(150)).await.is_none() && shoot.is_guarded());
                shoot.assert_content("v2", &[2]).await;
            });
        }
    }
}

#[test]
fn no_bad_class_gets_past_a_guard_whose_shoot_goes_away_and_comes_back() {
    for image in BAD_FOR_PODS {
        for seconds_in in [0, 5, 9, 14] {
            simulate(async {
                let shoot = WITH_PODS.shoot().await;
                shoot.move_nodes_to_shoot();
                let guard = shoot.guard("--timeout 1m --target-context shoot").await;
                shoot.update(image);
                shoot.reconcile_every(secs(60));
                sleep(secs(seconds_in)).await;
                shoot.cut_off_shoot(100);
                sleep(secs(400)).await;
                assert_eq!((shoot.old_machines_lost(), shoot.ready("web")), (0, 4));
                guard.interrupt().await.says("has failed");
            });
        }
    }
}

#[test]
fn a_guard_tries_again_when_a_budget_no_longer_blocks_the_drain() {
    simulate(async {
        let shoot = WITH_PODS.shoot().await;
        shoot.add_budget("web", "web", 0);
        let guard = shoot.guard("--drain-timeout 20s").await;
        shoot.update("v2");
        shoot.reconcile_every(secs(120));
        sleep(secs(120)).await;
        let built = shoot.created().len();
        sleep(secs(700)).await;
        assert_eq!((shoot.created().len(), shoot.old_machines_lost()), (built, 0));
        shoot.run(&format!("status {Z1}")).await.says("its class unjudged").says("tries again");
        shoot.delete(Kind::Budget, "web");
        shoot.assert_content("v2", &[2]).await;
        guard.interrupt().await;
    });
}

#[test]
fn an_empty_zone_wakes_on_the_old_image_however_many_have_failed_since() {
    for images in [&["tainted", "pods-never-ready"][..], &["tainted", "pods-never-ready", "tainted"]] {
        simulate(async {
            let shoot = Setting { zones: &[1, 0], pods: 2, ..WITH_PODS }.shoot().await;
            let _guard = shoot.guard("--timeout 20s").await;
            for image in images {
                shoot.update(image);
                shoot.reconcile_every(secs(20));
                sleep(secs(80)).await;
            }
            shoot.scale(Z2, 1);
            sleep(secs(30)).await;
            assert_eq!(shoot.running_on("v1"), [1, 1]);
        });
    }
}
