//! What a deployment's rollout does besides scaling, and how it picks the machines that go.

use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::request::Request;
use mcmctl::testkit::sandbox::fleet::{NAMESPACE, pool_spec, rolling};
use serde_json::json;
use tokio::time::sleep;

use crate::world::referee::{name, replicas};
use crate::world::{Seen, World, annotation, file, secs, simulate, stage};

#[test]
fn a_rollback_reuses_the_set_and_restores_its_annotations() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        world.run("rolling-update pool --class v2 --change-cause second").await.exits(0);
        world.patch_pool(json!({"metadata": {"annotations": {"team": "b", keys::SCALER_TIME: "now"}}}));
        world.run("rolling-update pool --class v3").await.exits(0);
        assert_eq!(
            (annotation(&world.set_of("v3"), keys::CHANGE_CAUSE), annotation(&world.set_of("v3"), "team")),
            (None, Some("b"))
        );

        world.run("rollback pool --to-revision 1").await.exits(0);
        let (first, pool) = (world.set_of("v1"), world.pool());
        assert_eq!([keys::REVISION, keys::REVISION_HISTORY].map(|key| annotation(&first, key)), [Some("4"), Some("1")]);
        assert_eq!(
            [keys::REVISION, "team", keys::SCALER_TIME].map(|key| annotation(&pool, key)),
            [Some("4"), None, Some("now")]
        );
        world.run("rollback pool --to-revision 1").await.exits(0).says("already");
        world.run("rollback pool --to-revision 9").await.exits(1).says("the known revisions are: 2, 3, 4");
        world.run_idle("rollback pool").await.exits(1).says("--to-revision");
        let mut reasons: Vec<String> =
            world.all(Kind::Event).iter().map(|event| event["reason"].as_str().unwrap().to_owned()).collect();
        reasons.sort();
        reasons.dedup();
        assert_eq!(
            reasons,
            [
                "DeploymentRollback",
                "DeploymentRollbackRevisionNotFound",
                "DeploymentRollbackTemplateUnchanged",
                "RolloutCompleted",
                "RolloutCordoned",
                "RolloutStarted",
                "ScalingMachineSet"
            ]
        );
        assert_eq!(world.seen(), Seen { peak: 3, floor: 2, created: 6, deleted: 6 });
        assert_eq!(world.names(Kind::Set).len(), 3);
    });
}

#[test]
fn an_interrupted_rollback_is_continued_not_reversed() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        world.run("rolling-update pool --class v2").await.exits(0);
        let client = world.start("rollback pool");
        world.until(|| world.running("v1") == 1).await;
        client.interrupt().await.exits(130);
        world.run("rollback pool").await.exits(0);
        world.assert_settled("v1", 3).await;
    });
}

#[test]
fn a_rollback_needs_its_class() {
    simulate(async {
        let world = World::deployment(1, 1, 0).await;
        world.run("rolling-update pool --class v2").await.exits(0);
        world.delete(Kind::Class, "v1");
        world.run_idle("rollback pool").await.exits(1).says("no MachineClass v1");
    });
}

#[test]
fn a_restart_with_an_id_happens_once() {
    simulate(async {
        for world in [World::deployment(2, 1, 0).await, World::bare(2).await] {
            for (flag, created) in [("=a", 2), ("=a", 2), ("=b", 4), ("=a", 4), ("", 6), ("", 8)] {
                world.run(&format!("rolling-update pool --restart{flag}")).await.exits(0);
                assert_eq!(world.seen().created, created, "after --restart{flag}");
            }
        }
    });
}

#[test]
fn history_is_trimmed_oldest_first() {
    simulate(async {
        let world = World::deployment(1, 1, 0).await;
        world.patch_pool(json!({"spec": {"revisionHistoryLimit": 1}}));
        for class in ["v2", "v3"] {
            world.run(&format!("rolling-update pool --class {class}")).await.exits(0);
        }
        let revisions = world.run_idle("history pool -o json").await.document()["revisions"].clone();
        assert_eq!(
            [&revisions[0]["class"], &revisions[1]["class"], &revisions[2]],
            [&json!("v2"), &json!("v3"), &json!(null)]
        );
        world
            .run("rolling-update pool --class v1 --cleanup delete")
            .await
            .exits(0)
            .says("no earlier revision will be left");
        assert_eq!(world.names(Kind::Set).len(), 1);
    });
}

#[test]
fn a_name_that_is_taken_raises_the_collision_count() {
    simulate(async {
        let first = World::deployment(1, 1, 0).await;
        first.run("rolling-update pool --class v2").await.exits(0);
        let taken = name(&first.set_of("v2"));
        let world = World::deployment(1, 1, 0).await;
        let squatter = json!({"metadata": {"name": taken}, "spec": pool_spec("other", 0, "v3")});
        world.sandbox.apply(&Request::create(Kind::Set, NAMESPACE, squatter)).unwrap();
        world.run("rolling-update pool --class v2").await.exits(0);
        assert_ne!(name(&world.set_of("v2")), taken);
        assert_eq!(world.pool()["status"]["collisionCount"], 1);
    });
}

#[test]
fn an_ownerless_set_is_adopted_and_labelled_without_losing_a_machine() {
    simulate(async {
        let world = World::bare(3).await;
        let mut spec = pool_spec("pool", 3, "v1");
        json_patch::merge(&mut spec, &rolling(json!(1), json!(0)));
        world
            .sandbox
            .apply(&Request::create(Kind::Deployment, NAMESPACE, json!({"metadata": {"name": "pool"}, "spec": spec})))
            .unwrap();
        world.run_idle("rolling-update pool --class v2").await.exits(1).says("both mcd/pool and mcs/pool");
        world
            .run("rolling-update mcd/pool --class v2")
            .await
            .exits(0)
            .says("adopted pool")
            .says("narrowed the selector");
        assert_eq!(world.seen(), Seen { peak: 4, floor: 3, created: 3, deleted: 3 });
    });
}

#[test]
fn the_status_is_true_while_the_pool_is_held() {
    simulate(async {
        let world = World::deployment(4, 2, 0).await;
        let client = world.start("rolling-update pool --class never-ready --timeout 1m --on-failure=hold");
        sleep(secs(10)).await;
        let status = || world.pool()["status"].clone();
        let fields = ["replicas", "updatedReplicas", "availableReplicas", "unavailableReplicas"];
        assert_eq!(fields.map(|field| status()[field].as_u64().unwrap()), [6, 2, 4, 2]);
        let reasons = || [0, 1].map(|index| status()["conditions"][index]["reason"].clone());
        assert_eq!(reasons(), ["MinimumReplicasAvailable", "MachineSetUpdated"]);
        client.end().await.exits(3);
        assert_eq!(reasons()[1], "ProgressDeadlineExceeded");
    });
}

#[test]
fn nodes_of_the_same_name_in_another_cluster_are_left_alone() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        for node in world.names(Kind::Node) {
            world.patch(Kind::Node, &node, json!({"spec": {"providerID": "elsewhere"}}));
        }
        world.run("rolling-update pool --class v2").await.exits(1).says("--target-kubeconfig");
        world.run("rolling-update pool --class v2 --no-drain").await.exits(0).says("--target-kubeconfig");
        assert!(world.writes.borrow().iter().all(|write| write.kind != Kind::Node));
    });
}

#[test]
fn unhealthy_old_machines_go_first_even_where_mcm_would_take_a_healthy_one() {
    simulate(async {
        let world = World::deployment(3, 0, 1).await;
        let machines = world.names(Kind::Machine);
        world.patch(Kind::Machine, &machines[0], json!({"metadata": {"annotations": {keys::PRIORITY: "1"}}}));
        world.set_phase(&machines[1], "Unknown");
        let client = world.start("rolling-update pool --class v2");
        world.until(|| world.seen().deleted == 1).await;
        assert!(world.find(Kind::Machine, &machines[1]).is_none());
        client.end().await.exits(0).says("already unhealthy");
        assert_eq!(world.seen().floor, 2);
    });
}

#[test]
fn unhealthy_old_machines_stay_while_nothing_makes_up_for_them() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        let machines = world.names(Kind::Machine);
        machines.iter().for_each(|machine| world.set_phase(machine, "Unknown"));
        world.run("rolling-update pool --class never-ready --timeout 1m").await.exits(3);
        assert!(machines.iter().all(|machine| world.find(Kind::Machine, machine).is_some()));
    });
}

#[test]
fn a_preserved_machine_is_named() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        let kept = &world.names(Kind::Machine)[0];
        world.patch(
            Kind::Machine,
            kept,
            json!({"status": {"currentStatus": {"phase": "Failed", "preserveExpiryTime": "2030-01-01T00:00:00Z"}}}),
        );
        world
            .run("rolling-update pool --class v2 --timeout 1m")
            .await
            .exits(3)
            .says(&format!("MCM preserves the failed {kept}"));
        assert_eq!(world.seen().floor, 2);
    });
}

#[test]
fn a_shrink_takes_the_machine_that_the_autoscaler_names() {
    simulate(async {
        let world = World::deployment(6, 1, 0).await;
        let client = world.midway("--update-period 1h", 2).await;
        let named = world
            .names(Kind::Machine)
            .into_iter()
            .find(|machine| machine.starts_with(&name(&world.set_of("v2"))))
            .unwrap();
        world.expect_size(5);
        let annotations = json!({keys::TRIGGER_DELETION: format!("{named}~2026-01-01T00:00:00Z")});
        world.patch_pool(json!({"metadata": {"annotations": annotations}, "spec": {"replicas": 5}}));
        sleep(secs(60)).await;
        assert!(world.find(Kind::Machine, &named).is_none());
        assert_eq!(world.running("v1"), 5);
        client.kill();
    });
}

#[test]
fn under_no_drain_a_shrink_is_shared_in_proportion() {
    simulate(async {
        let spec = rolling(json!(2), json!(0));
        let world =
            World::built(|builder| builder.deployment("pool", 10, &spec, &[stage("v1", 8, 2), stage("v2", 4, 1)]))
                .await;
        for set in world.names(Kind::Set) {
            world.patch(Kind::Set, &set, json!({"metadata": {"annotations": {keys::MAX_REPLICAS: "12"}}}));
        }
        let client = world.start("rolling-update pool --class v2 --no-drain --min-ready 30d");
        sleep(secs(5)).await;
        assert_eq!((replicas(&world.set_of("v1")), replicas(&world.set_of("v2"))), (8, 4));
        world.resize(4);
        sleep(secs(20)).await;
        assert_eq!((replicas(&world.set_of("v1")), replicas(&world.set_of("v2"))), (4, 2));
        client.kill();
    });
}

#[test]
fn a_manifest_brings_its_class_and_writes_only_the_template() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        world.patch_pool(json!({"spec": {"future": 1}}));
        let mut spec = pool_spec("pool", 7, "v9");
        spec["template"]["spec"]["drainTimeout"] = json!("5m");
        let manifest = |size: &str, spec: &serde_json::Value| {
            let class = json!({"apiVersion": keys::API_VERSION, "kind": "MachineClass", "metadata": {"name": "v9"}, "providerSpec": {"size": size}});
            file(format!(
                "{class}\n{}",
                json!({"apiVersion": keys::API_VERSION, "kind": "MachineDeployment", "metadata": {"name": "pool"}, "spec": spec})
            ))
        };
        let command = |path: &tempfile::TempPath| format!("rolling-update -f {}", path.display());
        let (first, edited) = (manifest("large", &spec), manifest("small", &spec));
        world
            .run_idle(&format!("{} --dry-run", command(&first)))
            .await
            .exits(0)
            .says("would create the MachineClass v9");
        world.run(&command(&first)).await.exits(0).says("also differs in spec.replicas");
        world.assert_settled("v9", 2).await;
        assert_eq!(world.pool()["spec"]["future"], 1);
        world.run_idle(&command(&first)).await.exits(0);
        world.run_idle(&command(&edited)).await.exits(1).says("would replace no machine");

        spec["template"]["spec"]["drainTimeout"] = json!("9m");
        world.run(&command(&manifest("large", &spec))).await.exits(0);
        assert_eq!(
            (&world.set_of("v9")["spec"]["template"]["spec"]["drainTimeout"], world.seen().created),
            (&json!("9m"), 2)
        );
    });
}

#[test]
fn fields_of_a_newer_mcm_survive_in_the_copied_template() {
    simulate(async {
        let world = World::deployment(1, 1, 0).await;
        world.patch_pool(json!({"spec": {"template": {"spec": {"futureSetting": {"on": true}}}}}));
        world.run("rolling-update pool --class v2").await.exits(0);
        assert_eq!(world.set_of("v2")["spec"]["template"]["spec"]["futureSetting"], json!({"on": true}));
    });
}
