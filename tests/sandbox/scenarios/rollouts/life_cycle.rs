//! Held, paused and released: the Lease, hand-overs, and giving way.

use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::world::referee::replicas;
use crate::world::{Seen, World, secs, simulate};

#[test]
fn a_rollout_restores_the_strategy_and_is_then_a_no_op() {
    simulate(async {
        let world = World::deployment(10, "25%", "25%").await.judged(10, 4, 1);
        let strategy = world.pool()["spec"]["strategy"].clone();
        let client = world.midway("--max-surge 4 --max-unavailable 1", 1).await;
        assert_eq!(
            world.pool()["spec"]["strategy"],
            json!({"type": "External", "rollingUpdate": {"maxSurge": 4, "maxUnavailable": 1}})
        );
        client.end().await.exits(0).says("floor 9 available, ceiling 14");
        assert_eq!(world.seen(), Seen { peak: 14, floor: 9, created: 10, deleted: 10 });
        assert_eq!(&world.pool()["spec"]["strategy"], &strategy);
        assert_eq!(
            world.run_idle("rolling-update pool --class v2 -o json").await.exits(0).result()["result"],
            "unchanged"
        );
    });
}

#[test]
fn a_failed_pool_is_safe_with_a_paused_controller_and_can_be_fixed_forward() {
    simulate(async {
        let world = World::deployment(10, 2, 3).await;
        world.run("rolling-update pool --class never-ready --timeout 30s").await.exits(3).says("the pool is paused");
        for size in [10, 14, 10] {
            world.resize(size);
            sleep(secs(30)).await;
            assert_eq!((world.running("v1"), world.all(Kind::Machine).len()), (size as usize, size as usize));
        }
        world.run("rolling-update pool --class v2").await.exits(0);
        world.assert_settled("v2", 10).await;
        assert_eq!(world.seen().floor, 7);
    });
}

#[test]
fn a_stop_at_any_moment_leaves_a_pool_that_the_controller_does_not_roll() {
    simulate(async {
        for (surge, unavailable) in [(5, 0), (0, 2), (2, 1)] {
            for tenths in (1..150).step_by(7) {
                let world = World::deployment(5, surge, unavailable).await;
                let client = world.start("rolling-update pool --class v2");
                sleep(secs(tenths) / 10).await;
                let asked = Instant::now();
                if client.interrupt().await.code == Some(0) {
                    break;
                }
                assert!(asked.elapsed() < secs(5) && world.pool()["spec"]["paused"] == true);
                let sizes = || world.all(Kind::Set).iter().map(replicas).collect::<Vec<_>>();
                // With no old machine to protect, the controller may go on to fill the target.
                let (before, over) = (sizes(), world.running("v2") == 5 || replicas(&world.set_of("v1")) == 0);
                sleep(secs(120)).await;
                assert!(sizes() == before || over, "{before:?} became {:?}", sizes());
                assert!(world.seen().floor >= i64::from(5 - unavailable));
                world.run("rolling-update pool --class v2").await.exits(0);
                world.assert_settled("v2", 5).await;
            }
        }
    });
}

#[test]
fn a_second_run_exits_6_and_writes_nothing() {
    simulate(async {
        let world = World::deployment(10, 1, 0).await;
        let first = world.midway("", 1).await;
        for command in [
            "rolling-update pool --class v2",
            "rolling-update pool --class v3",
            "rollback pool",
            "release pool --finish",
        ] {
            let second = world.start(command);
            let network = second.network.clone();
            second.end().await.exits(6).says("--take-over");
            assert_eq!(network.writes.get(), 0);
        }
        first.end().await.exits(0);
    });
}

#[test]
fn take_over_ends_the_first_run_at_once() {
    simulate(async {
        for world in [World::deployment(6, 1, 0).await, World::bare(6).await] {
            let first = world.midway("", 1).await;
            let (began, second) = (Instant::now(), world.start("resume pool --take-over"));
            first.end().await.exits(6);
            assert!(began.elapsed() < secs(1));
            second.end().await.exits(0);
            world.assert_settled("v2", 6).await;
            assert_eq!(world.seen(), Seen { peak: 7, floor: 6, created: 6, deleted: 6 });
        }
    });
}

#[test]
fn an_abandoned_lease_is_taken_within_15_seconds() {
    simulate(async {
        let world = World::deployment(6, 1, 0).await;
        world.midway("", 1).await.kill();
        let (began, before) = (Instant::now(), world.writes.borrow().len());
        let second = world.start("resume pool");
        world.until(|| world.writes.borrow().len() > before).await;
        assert!((secs(10)..secs(15)).contains(&began.elapsed()));
        second.end().await.exits(0);
    });
}

#[test]
fn an_abandoned_hold_is_called_out_and_pause_stale_mends_it() {
    simulate(async {
        let world = World::deployment(4, 1, 0).await;
        let live = world.midway("--update-period 1m", 1).await;
        world.run("pause --stale").await.exits(0).says("is being driven");
        live.kill();
        sleep(secs(6)).await;
        world.run_idle("get").await.says("held (abandoned)");
        world.run_idle("status pool").await.says("no run drives it");
        world.run_idle("status pool --watch").await.exits(5).says("abandoned");
        world.run("pause --stale").await.exits(0);
        world.resize(6);
        world.until(|| world.running("v1") + world.running("v2") >= 6).await;
        world.run("rolling-update pool --class v2").await.exits(0);
        world.assert_settled("v2", 6).await;
    });
}

#[test]
fn setting_paused_by_hand_asks_the_run_to_hand_over() {
    simulate(async {
        let world = World::deployment(6, 3, 0).await;
        let client = world.midway("", 1).await;
        world.patch_pool(json!({"spec": {"paused": true}}));
        client.end().await.exits(5);
        assert_eq!(world.pool()["spec"]["strategy"]["type"], "RollingUpdate");
        world.run_idle("rolling-update pool --class v2").await.exits(5);
    });
}

#[test]
fn a_pool_that_someone_else_paused_is_not_rolled_forwards() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        world.patch_pool(json!({"spec": {"paused": true}}));
        world.run_idle("rolling-update pool --class v2").await.exits(5).says("someone has paused");
        world.run("resume pool").await.exits(0);
        world.assert_settled("v1", 2).await;
    });
}

#[test]
fn the_controllers_rollout_can_be_taken_over_paused_or_reversed() {
    simulate(async {
        for (command, class) in [
            ("rolling-update pool --class v2", "v2"),
            ("rolling-update pool --class v3", "v3"),
            ("rolling-update pool --rollback", "v1"),
            ("pause pool", "v2"),
        ] {
            let world = World::deployment(6, 1, 0).await;
            world.patch_class("v2");
            world.until(|| world.running("v2") == 2).await;
            world.run(command).await.exits(0);
            world.run("resume pool").await.exits(0);
            world.assert_settled(class, 6).await;
            assert_eq!(world.seen().floor, 6);
        }
    });
}

#[test]
fn release_needs_finish_and_then_the_controller_finishes() {
    simulate(async {
        let world = World::deployment(4, 1, 0).await;
        let strategy = world.pool()["spec"]["strategy"].clone();
        world.midway("", 1).await.interrupt().await.exits(130);
        world.run_idle("release pool").await.exits(1).says("--finish");
        world.run("release pool --finish").await.exits(0);
        assert_eq!(world.pool()["spec"]["strategy"], strategy);
        world.run_idle("status pool --watch").await.exits(0);
        world.assert_settled("v2", 4).await;
    });
}

#[test]
fn an_overwritten_spec_is_not_fought() {
    simulate(async {
        for keeps_annotations in [true, false] {
            let world = World::deployment(4, 1, 0).await;
            let spec = world.pool()["spec"].clone();
            let client = world.midway("", 2).await;
            let annotations = if keeps_annotations { json!({}) } else { json!({keys::RECORD: null}) };
            world.patch_pool(json!({"spec": spec, "metadata": {"annotations": annotations}}));
            client.end().await.exits(5);
            world.run_idle("status pool --watch").await.exits(0);
            world.assert_settled("v1", 4).await;
        }
    });
}

#[test]
fn a_changed_template_gets_the_strategy_back() {
    simulate(async {
        let world = World::deployment(4, 1, 0).await;
        let client = world.midway("", 1).await;
        world.patch_class("v3");
        client.end().await.exits(5).says("changed the template");
        world.run_idle("status pool --watch").await.exits(0);
        world.assert_settled("v3", 4).await;
    });
}

#[test]
fn a_restored_strategy_does_not_roll_on_past_an_open_gate() {
    simulate(async {
        let world = World::deployment(4, 1, 0).await;
        let client = world.midway("--soak 1h", 1).await;
        world.patch_pool(json!({"spec": {"strategy": {"type": "RollingUpdate"}}}));
        client.end().await.exits(5).says("the old template is back");
        world.run_idle("status pool --watch").await.exits(0);
        world.assert_settled("v1", 4).await;
    });
}

#[test]
fn a_deleted_pool_is_let_go() {
    simulate(async {
        let world = World::deployment(4, 1, 0).await;
        let client = world.midway("", 1).await;
        world.delete(Kind::Deployment, "pool");
        client.end().await.exits(5).says("deleted");
        world.until(|| world.all(Kind::Deployment).is_empty() && world.all(Kind::Machine).is_empty()).await;
    });
}

#[test]
fn recreate_waits_for_the_old_machines_and_stays_held_meanwhile() {
    simulate(async {
        let world = World::recreate("stuck-drain", 3).await;
        world.run("rolling-update pool --class v2 --deadline 1m").await.exits(3).says("stays held");
        assert_eq!(world.seen().created, 0);
        world.run("resume pool --deadline 0").await.exits(0);
        assert_eq!(world.seen(), Seen { peak: 3, floor: 0, created: 3, deleted: 3 });
        assert_eq!(&world.pool()["spec"]["strategy"]["type"], &json!("Recreate"));
    });
}

#[test]
fn an_unreadable_record_is_never_guessed_at() {
    simulate(async {
        for (record, cause) in
            [("{", "is damaged"), (r#"{"version":1}"#, "is damaged"), (r#"{"version":4}"#, "from a later mcmctl")]
        {
            let world = World::deployment(2, 1, 0).await;
            world.patch_pool(json!({"metadata": {"annotations": {keys::RECORD: record}}, "spec": {"strategy": {"type": "External"}}}));
            for command in [
                "rolling-update pool --class v2",
                "resume pool",
                "rollback pool",
                "pause pool",
                "release pool --finish",
            ] {
                world
                    .run_idle(command)
                    .await
                    .exits(1)
                    .says(cause)
                    .says("kubectl -n default patch machinedeployment pool");
            }
            world.run_idle("status pool").await.exits(0).says(cause);
        }
    });
}

#[test]
fn pools_that_cannot_be_rolled_are_refused() {
    simulate(async {
        let cases = [
            (json!({"selector": {"matchLabels": null}}), "selector is empty"),
            (json!({"rollbackTo": {"revision": 1}}), "rollbackTo"),
            (json!({"strategy": {"type": "InPlaceUpdate"}}), "InPlaceUpdate"),
            (json!({"strategy": {"type": "External"}}), "no record"),
            (json!({"strategy": {"rollingUpdate": {"maxSurge": "many"}}}), "maxSurge"),
        ];
        for (spec, cause) in cases {
            let world = World::deployment(2, 1, 0).await;
            world.patch_pool(json!({"spec": spec}));
            world.run_idle("rolling-update pool --class v2").await.exits(1).says(cause);
        }
        let world = World::deployment(2, 1, 0).await;
        world
            .run_idle("rolling-update pool --class v2 --max-surge 0")
            .await
            .exits(1)
            .says("no machine could be replaced");
        world.run_idle("rolling-update pool --class v2 --cleanup rename").await.exits(1).says("for bare sets");
        world.run_idle("rolling-update pool --class v22").await.exits(1).says("did you mean v2?");
    });
}

#[test]
fn a_managed_pool_takes_only_a_restart_without_the_flag() {
    simulate(async {
        for (map, key, manager) in [
            ("labels", keys::GARDENER_POOL, "Gardener"),
            ("annotations", "argocd.argoproj.io/tracking-id", "Argo CD"),
            ("labels", "kustomize.toolkit.fluxcd.io/name", "Flux"),
        ] {
            let world = World::deployment(2, 1, 0).await;
            world.patch_pool(json!({"metadata": {map: {key: "x"}}}));
            for command in [
                "rolling-update pool --class v2",
                "scale pool --replicas 3",
                "rolling-update pool --restart --max-surge 2",
            ] {
                world.run_idle(command).await.exits(1).says(manager).says("--allow-managed");
            }
            world.run("rolling-update pool --restart").await.exits(0);
            world.run("rolling-update pool --class v2 --allow-managed").await.exits(0);
            assert_eq!(world.seen().created, 4);
        }
    });
}

#[test]
fn replacing_failed_machines_is_no_progress() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        let began = Instant::now();
        world.run("rolling-update pool --class never-ready --timeout 90m").await.exits(3);
        assert_eq!((began.elapsed().as_secs() / 60, world.seen().created), (90, 5));
    });
}

#[test]
fn a_controller_that_is_not_running_is_named() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        world.controllers.take();
        world.run("rolling-update pool --class v2 --timeout 1m").await.exits(3).says("seems not to be running");
        world.run_idle("status pool").await.says("seems not to be running");
    });
}

#[test]
fn a_working_controller_is_never_said_to_be_down() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        let run = world.run("rolling-update pool --class quota").await.exits(3);
        assert!(!run.out.contains("not to be running") && !run.out.contains("is blocked"), "{}", run.out);
    });
}

#[test]
fn recreate_keeps_its_ceiling_when_the_pool_shrinks_and_grows_again() {
    simulate(async {
        let world = World::recreate("v1", 3).await;
        let client = world.midway("--min-ready 1m", 3).await;
        world.resize(1);
        world.until(|| world.running("v2") == 1).await;
        world.resize(3);
        client.end().await.exits(0);
        assert_eq!(world.seen().peak, 3);
    });
}
