//! mcmctl finds the fence policy, and leaves it nothing to deny on a pool that it has let go.

use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::json;
use tokio::time::sleep;

use crate::world::gardener::{PAUSED, Setting, Shoot, Z1, Z2};
use crate::world::{annotation, secs, simulate};

const RESTART: &str = "rolling-update default-cpu-z1 --restart=cve --min-ready 0";

fn held_sets(shoot: &Shoot) -> usize {
    shoot.all(Kind::Set).iter().filter(|set| annotation(set, keys::HELD).is_some()).count()
}

#[test]
fn the_sets_are_marked_as_held_only_where_the_policy_is() {
    for (has_policy, marked) in [(false, 0), (true, 2)] {
        simulate(async {
            let shoot = Setting { has_policy, ..Setting::ONE_ZONE }.shoot().await;
            let client = shoot.start(&shoot.gated(&format!("{RESTART} --check passes")));
            shoot.until(|| !shoot.created().is_empty()).await;
            assert_eq!(held_sets(&shoot), marked);
            client.end().await.exits(0);
            assert_eq!(held_sets(&shoot), 0);
        });
    }
}

#[test]
fn preflight_names_the_policy_where_it_would_prevent_harm() {
    for has_policy in [false, true] {
        simulate(async {
            let shoot = Setting { has_policy, ..Setting::DEFAULT }.shoot().await;
            let run = shoot.run_idle(&format!("{RESTART} --check passes --dry-run")).await.exits(0);
            assert_eq!(format!("{}{}", run.out, run.err).contains("mcmctl manifest fence-policy"), !has_policy);
        });
    }
}

#[test]
fn a_pool_that_was_left_paused_follows_its_replicas() {
    for how in ["fails", "interrupted", "paused"] {
        simulate(async {
            let shoot = Setting::WITH_POLICY.shoot().await;
            let client = shoot.start(&format!("{RESTART} --check fails"));
            shoot.until(|| !shoot.created().is_empty()).await;
            match how {
                "fails" => client.end().await.exits(3),
                "interrupted" => client.interrupt().await.exits(130),
                _ => {
                    client.kill();
                    shoot.run(&format!("pause {Z1}")).await.exits(0)
                }
            };
            assert_eq!((shoot.holds()[0], held_sets(&shoot)), (PAUSED, 0), "{how}");
            shoot.scale(Z1, 4);
            sleep(secs(20)).await;
            assert_eq!(shoot.running_on("v1"), [4, 2, 2], "{how}");
        });
    }
}

#[test]
fn a_pool_beside_a_guarded_one_rolls_and_scales_as_before() {
    simulate(async {
        let shoot = Setting { zones: &[2, 2], surge: 2, ..Setting::WITH_POLICY }.shoot().await;
        let _guard = shoot.start(&format!("guard {Z1} --check refuses-v3"));
        sleep(secs(5)).await;
        shoot.update("v3");
        shoot.scale(Z2, 3);
        sleep(secs(60)).await;
        assert_eq!((shoot.running_on("v1"), shoot.running_on("v3")), (vec![2, 0], vec![0, 3]));
    });
}

#[test]
fn status_blames_neither_the_controller_nor_the_floor_for_what_the_policy_holds_up() {
    let waits_for =
        async |shoot: &Shoot| shoot.run(&format!("status {Z1} -o json")).await.exits(0).document()["waitingFor"].take();
    simulate(async {
        let shoot = Setting { zones: &[1], ..Setting::WITH_POLICY }.shoot().await;
        let _guard = shoot.guard("--stop-after-canary --soak 5s").await;
        shoot.update("v2");
        sleep(secs(30)).await;
        let zone = shoot.zone(Z1);
        assert_ne!(zone["status"]["observedGeneration"], zone["metadata"]["generation"], "MCM is being denied");
        assert_eq!(waits_for(&shoot).await, json!([]));
    });
    simulate(async {
        let shoot = Setting::WITH_POLICY.shoot().await;
        shoot.guard("").await.kill();
        shoot.update("v2");
        sleep(secs(30)).await;
        assert_eq!(waits_for(&shoot).await, json!([]));
    });
    simulate(async {
        let shoot = Setting::WITH_POLICY.shoot().await;
        let _guard = shoot.guard("--check refuses-v3").await;
        shoot.update("v2");
        shoot.until(|| shoot.old_machines_lost() == 1).await;
        shoot.update("v3");
        sleep(secs(60)).await;
        assert_eq!(waits_for(&shoot).await, json!([]));
    });
}
