//! Gardener's model, with MCM and no mcmctl.

use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::gardener::Release;
use serde_json::json;
use tokio::time::sleep;

use crate::world::gardener::{CLEARS_PAUSED, DROPS_ANNOTATIONS, Setting, Z1, Z2, Z3};
use crate::world::{secs, simulate};

#[test]
fn an_update_starts_all_zones_at_once_and_those_without_a_surge_delete_first() {
    simulate(async {
        let shoot = Setting::DEFAULT.shoot().await;
        let classes = shoot.names(Kind::Class);
        assert!(shoot.gardener.is_content());
        shoot.update("v2");
        assert_eq!(shoot.given_up(), [Z2, Z3], "MCM has acted before any other task has run");
        assert!(!shoot.gardener.is_content());
        shoot.assert_content("v2", &[2, 2, 2]).await;
        assert_eq!(shoot.fewest_running(), [2, 1, 1]);
        assert_eq!(shoot.names(Kind::Class).iter().filter(|class| !classes.contains(class)).count(), 3);
        assert_eq!(shoot.names(Kind::Class).len(), classes.len(), "the unused classes are deleted");
    });
}

#[test]
fn older_releases_undo_more() {
    let releases = [(Release::RECENT, true, true), (CLEARS_PAUSED, false, true), (DROPS_ANNOTATIONS, false, false)];
    for (release, keeps_paused, keeps_annotations) in releases {
        simulate(async {
            let shoot = Setting { release, ..Setting::ONE_ZONE }.shoot().await;
            let strategy = shoot.zone(Z1)["spec"]["strategy"].take();
            let held = json!({
                "replicas": 4, "paused": true, "strategy": {"type": "External", "rollingUpdate": {"maxSurge": 3}},
                "template": {"metadata": {"annotations": {keys::RESTART: "a"}}},
            });
            shoot.patch(Kind::Deployment, Z1, json!({"spec": held}));
            shoot.gardener.reconcile();
            let spec = shoot.zone(Z1)["spec"].take();
            assert_eq!((&spec["strategy"], &spec["replicas"]), (&strategy, &json!(4)));
            assert_eq!(spec["paused"] == true, keeps_paused);
            assert_eq!(spec["template"]["metadata"]["annotations"].is_object(), keeps_annotations);
        });
    }
}

#[test]
fn a_paused_pool_is_never_healthy_and_one_without_the_wanted_set_has_mcm_restarted() {
    simulate(async {
        let shoot = Setting::ONE_ZONE.shoot().await;
        shoot.patch(Kind::Deployment, Z1, json!({"spec": {"paused": true}}));
        shoot.keep_reconciling();
        sleep(secs(9)).await;
        assert_eq!((shoot.gardener.is_content(), shoot.gardener.mcm_restarts()), (false, 0));
        shoot.update("v2");
        sleep(secs(9)).await;
        assert_eq!(shoot.gardener.mcm_restarts(), 4);
    });
}
