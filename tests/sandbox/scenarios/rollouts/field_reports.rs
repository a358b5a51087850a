//! Failures that users of MCM, kubectl, Cluster API and Argo Rollouts reported, each named by its tracker entry.
//!
//! kubernetes/kubernetes#27929, a runner that dies after any write, is the whole of `crashes`.

use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::request::Request;
use mcmctl::testkit::sandbox::cloud::QUOTA_MESSAGE;
use mcmctl::testkit::sandbox::fleet::rolling;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::world::network::{Trouble, Weather};
use crate::world::referee::{name, replicas};
use crate::world::{Seen, World, annotation, secs, simulate, stage};

/// gardener/machine-controller-manager#425
#[test]
fn a_slow_deletion_holds_back_the_next_machine() {
    simulate(async {
        let world = World::deployment_on("stuck-drain", 3, 1, 0).await;
        let client = world.midway("", 1).await;
        sleep(secs(3600)).await;
        assert_eq!(world.seen(), Seen { peak: 4, floor: 3, created: 1, deleted: 0 });
        client.end().await.exits(0);
        assert_eq!(world.seen(), Seen { peak: 4, floor: 3, created: 3, deleted: 3 });
    });
}

/// gardener/machine-controller-manager#802
#[test]
fn a_resize_at_full_surge_keeps_the_floor() {
    simulate(async {
        for size in [4, 9, 14] {
            let world = World::deployment(10, 5, 0).await;
            let client = world.start("rolling-update pool --class v2");
            world.until(|| world.all(Kind::Machine).len() == 15).await;
            world.resize(size);
            client.end().await.exits(0);
            world.assert_settled("v2", size as usize).await;
            assert_eq!(world.seen().floor, i64::from(size.min(10)));
        }
    });
}

/// gardener/machine-controller-manager#754
#[test]
fn growth_in_mid_rollout_goes_to_the_target() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        let client = world.midway("", 1).await;
        world.resize(5);
        client.end().await.exits(0);
        world.assert_settled("v2", 5).await;
        assert_eq!((world.seen().created, world.seen().deleted), (5, 3));
    });
}

/// gardener/machine-controller-manager#815
#[test]
fn a_stale_desired_replicas_is_corrected() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        // During the soak no step is due that would rewrite the annotation anyway.
        let client = world.midway("--soak 10m", 1).await;
        for (class, stale) in [("v1", "7"), ("v2", "1")] {
            world.patch(
                Kind::Set,
                &name(&world.set_of(class)),
                json!({"metadata": {"annotations": {keys::DESIRED_REPLICAS: stale}}}),
            );
        }
        sleep(secs(5)).await;
        for class in ["v1", "v2"] {
            assert_eq!(annotation(&world.set_of(class), keys::DESIRED_REPLICAS), Some("3"));
        }
        client.end().await.exits(0);
        assert_eq!(world.seen(), Seen { peak: 4, floor: 3, created: 3, deleted: 3 });
    });
}

/// gardener/machine-controller-manager#989
#[test]
fn going_back_leaves_only_the_users_own_marks() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        let taints = json!([{"key": "dedicated", "effect": "NoSchedule"}]);
        for node in world.names(Kind::Node) {
            world.patch(
                Kind::Node,
                &node,
                json!({"spec": {"taints": taints}, "metadata": {"annotations": {keys::SHIELD: "true"}}}),
            );
        }
        let client = world.start("rolling-update pool --class never-ready");
        world.until(|| world.all(Kind::Node).iter().all(|node| node["spec"]["taints"][1]["key"] == keys::TAINT)).await;
        client.interrupt().await.exits(130);
        world.run("rollback pool").await.exits(0);
        world.assert_settled("v1", 3).await;
        for node in world.all(Kind::Node) {
            assert_eq!(
                (&node["spec"]["taints"], &node["metadata"]["annotations"]),
                (&taints, &json!({keys::SHIELD: "true"}))
            );
        }
    });
}

/// gardener/machine-controller-manager#88
#[test]
fn a_frozen_target_is_named_and_costs_no_capacity() {
    simulate(async {
        let spec = rolling(json!(1), json!(2));
        let world =
            World::built(|builder| builder.deployment("pool", 3, &spec, &[stage("v2", 0, 2), stage("v1", 3, 1)])).await;
        world.patch(Kind::Set, &name(&world.set_of("v2")), json!({"metadata": {"labels": {keys::FREEZE: "True"}}}));
        world.run("rolling-update pool --class v2 --timeout 20s").await.exits(3).says("is frozen (label freeze=True)");
        assert_eq!(world.set_of("v2")["metadata"]["labels"][keys::FREEZE], "True");
        assert_eq!(world.seen(), Seen { peak: 3, floor: 3, created: 0, deleted: 0 });
    });
}

/// gardener/machine-controller-manager#181
#[test]
fn a_quota_error_carries_the_providers_message() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        let result = world.run("rolling-update pool --class quota -o json").await.exits(3).result();
        assert!(result["reason"].as_str().unwrap().contains(QUOTA_MESSAGE), "{result}");
        assert_eq!((world.running("v1"), world.seen().floor), (3, 3));
    });
}

/// gardener/machine-controller-manager#456
#[test]
fn errors_long_cleared_are_no_failure() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        let stale =
            json!({"status": {"failedMachines": [{"name": "gone", "lastOperation": {"description": "old error"}}]}});
        world.patch_pool(stale);
        let recovered = json!({"status": {"lastOperation": {"state": "Failed", "description": "old error"}}});
        world.patch(Kind::Machine, &world.names(Kind::Machine)[0], recovered);
        assert_eq!(world.run_idle("status pool -o json").await.document()["waitingFor"], json!([]));
        let client = world.midway("", 1).await;
        // Gardener fails a Shoot's reconcile at once over anything in this list.
        assert_eq!(world.pool()["status"]["failedMachines"], json!(null));
        client.end().await.exits(0);
    });
}

/// gardener/machine-controller-manager#591
#[test]
fn a_blocked_drain_names_the_machine_the_budget_and_the_time_left() {
    simulate(async {
        let world = World::deployment_on("stuck-drain", 1, 1, 0).await;
        let machine = &world.names(Kind::Machine)[0];
        let budget = json!({"metadata": {"name": "db"}, "spec": {"selector": {"matchLabels": {"app": "db"}}}});
        let pod = json!({"metadata": {"name": "db-0", "labels": {"app": "db"}}, "spec": {"nodeName": machine}});
        for (kind, object) in [(Kind::Budget, budget), (Kind::Pod, pod)] {
            world.sandbox.apply(&Request::create(kind, "shop", object)).unwrap();
        }
        let client = world.midway("--no-drain", 1).await;
        sleep(secs(600)).await;
        let cause = format!(
            "the drain of {machine} is blocked (10m so far; MCM forces it in 1h49m): PodDisruptionBudget shop/db"
        );
        world.run_idle("status pool").await.exits(0).says(&cause);
        client.end().await.exits(0).says(&format!("shop/db allows no disruption on {machine}")).says("is blocked");
    });
}

/// gardener/machine-controller-manager#956
#[test]
fn scaling_from_zero_is_no_rollout() {
    simulate(async {
        let world = World::deployment(0, 1, 0).await;
        world.run("scale pool --replicas 3 --wait").await.exits(0);
        world.assert_settled("v1", 3).await;
        assert_eq!((annotation(&world.pool(), keys::REVISION), world.names(Kind::Set).len()), (Some("1"), 1));
    });
}

/// gardener/machine-controller-manager#400
#[test]
fn zones_roll_one_at_a_time_and_stop_at_the_first_failure() {
    simulate(async {
        let spec = rolling(json!(0), json!(1));
        let zones = [("z1", "v1"), ("z2", "stuck-drain"), ("z3", "v1")];
        let world = World::built(|builder| {
            zones.iter().for_each(|(zone, class)| builder.deployment(zone, 2, &spec, &[stage(class, 2, 1)]))
        })
        .await;
        let untouched = world.find(Kind::Deployment, "z3").unwrap()["spec"].clone();
        world.run_idle("rolling-update mcd/z1 mcd/z2 mcd/z33 --class v2").await.exits(1).says("did you mean z3?");
        let events = world.run("rolling-update --all --class v2 --deadline 2m -o json").await.exits(3).events();
        let results: Vec<_> =
            events.last().unwrap()["pools"].as_array().unwrap().iter().map(|pool| pool["result"].clone()).collect();
        assert_eq!(results, [json!("succeeded"), json!("failed"), json!(null)]);
        assert_eq!((world.seen().floor, &world.find(Kind::Deployment, "z3").unwrap()["spec"]), (5, &untouched));
    });
}

/// gardener/gardener#2734
#[test]
fn a_timeout_gives_all_the_counts() {
    simulate(async {
        let world = World::deployment(18, 5, 0).await;
        world
            .run("rolling-update pool --class never-ready")
            .await
            .exits(3)
            .says("0 of 18 updated, 18 old, 5 booting, 0 draining, 18 available");
    });
}

/// gardener/gardener#7485
#[test]
fn a_pause_from_elsewhere_stands_until_resumed() {
    simulate(async {
        let world = World::deployment(6, 1, 0).await;
        let client = world.midway("", 2).await;
        let (asked, pause) = (Instant::now(), world.start("pause pool"));
        client.end().await.exits(5);
        assert!(asked.elapsed() < secs(5));
        pause.end().await.exits(0);
        sleep(secs(30)).await;
        let before = world.seen();
        sleep(secs(3600)).await;
        world.run_idle("rolling-update pool --class v2").await.exits(5).says("mcmctl resume");
        assert_eq!(world.seen(), before);
        world.run("resume pool").await.exits(0);
        assert_eq!(world.seen(), Seen { peak: 7, floor: 6, created: 6, deleted: 6 });
    });
}

/// kubernetes/kubernetes#9045
#[test]
fn a_new_target_over_an_interrupted_rollout_is_refused() {
    simulate(async {
        for world in [World::deployment(3, 1, 0).await, World::bare(3).await] {
            world.midway("", 1).await.interrupt().await.exits(130);
            world
                .run_idle("rolling-update pool --class v3")
                .await
                .exits(1)
                .says("unfinished rollout")
                .says("--rollback");
        }
    });
}

/// kubernetes/kubernetes#18530
#[test]
fn an_abort_does_not_wait_for_a_broken_machine() {
    simulate(async {
        for world in [World::deployment(1, 1, 0).await, World::bare(1).await] {
            let healthy = world.names(Kind::Machine);
            let client = world.start("rolling-update pool --class never-ready");
            sleep(secs(10)).await;
            client.kill();
            let began = Instant::now();
            world.run("rolling-update pool --rollback --take-over").await.exits(0);
            assert!(began.elapsed() < secs(5));
            assert_eq!(world.names(Kind::Machine), healthy);
        }
    });
}

/// kubernetes/kubernetes#40224
#[test]
fn a_watch_that_the_server_ends_is_taken_up_again() {
    simulate(async {
        let world = World::deployment(6, 1, 0).await;
        let weather = Weather { troubles: vec![Trouble::Expired], rate: 0.5, ..Weather::default() };
        let began = Instant::now();
        world.start_in(weather, "rolling-update pool --class v2").end().await.exits(0);
        // The sandbox's network ends each watch after 20 s.
        assert!(began.elapsed() > secs(20) && began.elapsed() < secs(70));
    });
}

/// kubernetes/kubernetes#91850
#[test]
fn scale_times_out_promptly() {
    simulate(async {
        let world = World::deployment_on("never-ready", 0, 1, 0).await;
        let began = Instant::now();
        world.run("scale pool --replicas 2 --timeout 2s").await.exits(3).says("not joined the cluster");
        assert!(began.elapsed() < secs(3));
    });
}

/// kubernetes/kubectl#1806
#[test]
fn a_dry_scale_prints_the_new_size_and_writes_nothing() {
    simulate(async {
        let world = World::deployment(1, 1, 0).await;
        world
            .run_idle("scale pool --replicas 3 --dry-run")
            .await
            .exits(0)
            .says("would be scaled from 1 to 3 (dry run)");
    });
}

/// kubernetes-sigs/cluster-api#8987
#[test]
fn a_status_that_lags_counts_no_machine_twice() {
    simulate(async {
        let world = World::deployment(4, 2, 0).await;
        let client = world.midway("--no-drain", 1).await;
        world.controllers.take();
        for set in world.names(Kind::Set) {
            world.patch(
                Kind::Set,
                &set,
                json!({"status": {"replicas": 4, "readyReplicas": 4, "availableReplicas": 4}}),
            );
        }
        sleep(secs(60)).await;
        assert_eq!((replicas(&world.set_of("v1")), replicas(&world.set_of("v2"))), (2, 2));
        client.kill();
    });
}

/// kubernetes-sigs/cluster-api#11023
#[test]
fn running_machines_that_fail_the_check_cost_no_old_one() {
    simulate(async {
        let world = World::deployment(4, 2, 0).await;
        let old = world.names(Kind::Machine);
        world.run("rolling-update pool --class v2 --canary 2 --check false --check-timeout 0").await.exits(3);
        sleep(secs(60)).await;
        assert_eq!(world.names(Kind::Machine), old);
    });
}

/// kubernetes-sigs/cluster-api#12551
#[test]
fn a_lost_reply_makes_no_second_set() {
    simulate(async {
        for (world, sets) in [(World::deployment(2, 1, 0).await, 2), (World::bare(2).await, 1)] {
            let (sandbox, lost) = (world.sandbox.clone(), std::cell::Cell::new(false));
            world.refuse.replace(Some(Box::new(move |request| {
                let creates = request.kind == Kind::Set
                    && matches!(request.verb, mcmctl::testkit::model::request::Verb::Create(_));
                (creates && !lost.replace(true)).then(|| {
                    sandbox.apply(request).unwrap();
                    mcmctl::testkit::cluster::error::ApiError::from_status(504, &json!(null))
                })
            })));
            world.run("rolling-update pool --class v2").await.exits(0).says("504");
            assert_eq!((world.names(Kind::Set).len(), world.seen().created), (sets, 2));
        }
    });
}

/// argoproj/argo-rollouts#1389
#[test]
fn a_planned_stop_is_a_success() {
    simulate(async {
        let world = World::deployment(4, 2, 0).await;
        let result = world.run("rolling-update pool --class v2 --stop-after-canary -o json").await.exits(0).result();
        assert_eq!((&result["result"], &result["state"]), (&json!("paused"), &json!("paused")));
    });
}
