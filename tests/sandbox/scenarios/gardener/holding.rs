//! A rollout that a person has begun holds on through Gardener's reconciles.

use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::json;
use tokio::time::sleep;

use crate::world::gardener::{
    CLEARS_PAUSED, DROPS_ANNOTATIONS, HELD, HELD_AND_PAUSED, PAUSED, RELEASED, Setting, Shoot, Z1,
};
use crate::world::{Client, secs, simulate};

const RESTART: &str = "rolling-update default-cpu-z1 --restart=cve --min-ready 0";

/// Returns a restart whose canary is Running, and has a minute to soak.
async fn soaking(shoot: &Shoot) -> Client {
    let client = shoot.start(&shoot.gated(&format!("{RESTART} --soak 1m")));
    shoot.until(|| shoot.running_on("v1") == [4]).await;
    client
}

#[test]
fn a_reconcile_is_no_rival_to_a_restart_with_gates_or_without() {
    for gate in ["", " --check passes --soak 10s"] {
        simulate(async {
            let shoot = Setting::ONE_ZONE.shoot().await;
            shoot.keep_reconciling();
            shoot.run(&shoot.gated(&format!("{RESTART}{gate}"))).await.exits(0);
            shoot.assert_all_well("v1", &[3]).await;
            assert_eq!((shoot.old_machines_lost(), shoot.created().len(), shoot.fewest_running()), (3, 3, vec![3]));
        });
    }
}

#[test]
fn no_old_machine_goes_while_the_canary_soaks() {
    let old_release = Setting { release: CLEARS_PAUSED, has_policy: true, ..Setting::ONE_ZONE };
    for setting in [Setting::ONE_ZONE, old_release] {
        simulate(async {
            let shoot = setting.shoot().await;
            shoot.keep_reconciling();
            let client = soaking(&shoot).await;
            sleep(secs(50)).await;
            assert_eq!((shoot.old_machines_lost(), shoot.created().len()), (0, 1));
            client.end().await.exits(0);
            shoot.assert_all_well("v1", &[3]).await;
        });
    }
}

#[test]
fn a_pool_is_held_paused_as_well_only_while_a_gate_or_a_drain_is_in_use() {
    let cases = [
        ("--no-drain --min-ready 0", HELD),
        ("--no-drain --min-ready 5s", HELD_AND_PAUSED),
        ("--no-drain --min-ready 0 --check passes", HELD_AND_PAUSED),
        ("--min-ready 0", HELD_AND_PAUSED),
    ];
    for (flags, hold) in cases {
        simulate(async {
            let shoot = Setting { pods: 3, ..Setting::ONE_ZONE }.shoot().await;
            let client = shoot.start(&shoot.gated(&format!("rolling-update {Z1} --restart {flags}")));
            shoot.until(|| !shoot.created().is_empty()).await;
            assert_eq!(shoot.holds(), [hold], "with {flags}");
            shoot.gardener.reconcile();
            sleep(secs(1)).await;
            assert_eq!(shoot.holds(), [hold], "after a reconcile, with {flags}");
            client.end().await.exits(0);
            assert_eq!(shoot.holds(), [RELEASED]);
        });
    }
}

#[test]
fn only_mcmctl_pause_pauses_a_pool_that_is_held_paused() {
    simulate(async {
        let shoot = Setting::ONE_ZONE.shoot().await;
        shoot.keep_reconciling();
        let client = soaking(&shoot).await;
        shoot.run(&format!("status {Z1}")).await.says("mcmctl pause");
        shoot.run(&format!("pause {Z1}")).await.exits(0).says("Shoot");
        client.end().await.exits(5);
        sleep(secs(90)).await;
        assert_eq!((shoot.holds(), shoot.old_machines_lost()), (vec![PAUSED], 0));
        assert!(!shoot.gardener.is_content());
        shoot.run(&format!("status {Z1}")).await.says("Shoot");
        shoot.run(&format!("resume {Z1}")).await.exits(0);
        shoot.assert_all_well("v1", &[3]).await;
    });
}

#[test]
fn another_template_ends_the_run_and_is_left_to_the_controller() {
    simulate(async {
        let shoot = Setting::ONE_ZONE.shoot().await;
        let client = soaking(&shoot).await;
        shoot.gardener.edit_shoot("v2");
        shoot.gardener.reconcile();
        client.end().await.exits(5);
        assert_eq!((shoot.images(), shoot.holds()), (vec!["v2".to_owned()], vec![RELEASED]));
        shoot.until(|| shoot.gardener.is_content()).await;
    });
}

#[test]
fn a_removed_record_ends_the_run_and_leaves_the_pool_unpaused() {
    simulate(async {
        let shoot = Setting::ONE_ZONE.shoot().await;
        let client = soaking(&shoot).await;
        shoot.patch(Kind::Deployment, Z1, json!({"metadata": {"annotations": {keys::RECORD: null}}}));
        shoot.gardener.reconcile();
        client.end().await.exits(5);
        assert_eq!(shoot.holds(), [RELEASED]);
        shoot.until(|| shoot.gardener.is_content()).await;
    });
}

#[test]
fn a_release_that_drops_the_restart_ends_the_run_and_keeps_the_old_machines() {
    simulate(async {
        let shoot = Setting { release: DROPS_ANNOTATIONS, has_policy: true, ..Setting::ONE_ZONE }.shoot().await;
        let client = soaking(&shoot).await;
        shoot.keep_reconciling();
        client.end().await.exits(5).says("Gardener has dropped the restart");
        shoot.assert_all_well("v1", &[3]).await;
        assert_eq!(shoot.old_machines_lost(), 0);
    });
}

#[test]
fn a_failed_check_leaves_the_pool_paused_and_says_what_that_does_to_the_shoot() {
    simulate(async {
        let shoot = Setting::ONE_ZONE.shoot().await;
        shoot.keep_reconciling();
        shoot.run(&shoot.gated(&format!("{RESTART} --check fails"))).await.exits(3).says("Shoot");
        sleep(secs(30)).await;
        assert_eq!((shoot.holds(), shoot.old_machines_lost(), shoot.running_on("v1")), (vec![PAUSED], 0, vec![3]));
        shoot.run(&format!("rolling-update {Z1} --rollback")).await.exits(0);
        shoot.assert_all_well("v1", &[3]).await;
        assert_eq!(shoot.old_machines_lost(), 0);
    });
}

#[test]
fn a_pool_without_the_label_is_known_by_its_names() {
    simulate(async {
        let shoot = Setting::ONE_ZONE.shoot().await;
        shoot.patch(Kind::Deployment, Z1, json!({"metadata": {"labels": {keys::GARDENER_POOL: null}}}));
        shoot.run_idle(&format!("rolling-update {Z1} --class v2")).await.exits(1).says("Gardener");
        shoot.keep_reconciling();
        shoot.run(&shoot.gated(&format!("{RESTART} --check passes"))).await.exits(0);
        shoot.assert_all_well("v1", &[3]).await;
    });
}

#[test]
fn the_status_of_a_held_pool_counts_its_preserved_machines() {
    simulate(async {
        let shoot = Setting::ONE_ZONE.shoot().await;
        let (old_set, old_machine) = (shoot.names(Kind::Set).remove(0), shoot.names(Kind::Machine).remove(0));
        let _client = soaking(&shoot).await;
        let preserved = json!({"phase": "Failed", "preserveExpiryTime": "2027-01-01T00:00:00Z"});
        shoot.patch(Kind::Machine, &old_machine, json!({"status": {"currentStatus": preserved}}));
        shoot.patch(Kind::Set, &old_set, json!({"status": {"preservedFailedReplicas": 1}}));
        sleep(secs(15)).await;
        assert_eq!(shoot.zone(Z1)["status"]["preservedFailedReplicas"], 1);
    });
}
