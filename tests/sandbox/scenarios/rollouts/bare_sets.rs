//! Sets that no deployment owns.

use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::pool_spec;
use serde_json::json;
use tokio::time::Instant;

use crate::world::referee::name;
use crate::world::{Seen, World, annotation, file, secs, simulate};

fn manifest(metadata: serde_json::Value, spec: serde_json::Value) -> tempfile::TempPath {
    file(json!({"apiVersion": keys::API_VERSION, "kind": "MachineSet", "metadata": metadata, "spec": spec}))
}

#[test]
fn each_policy_leaves_its_sets_and_a_rerun_changes_nothing() {
    simulate(async {
        let cases = [
            ("", &["pool"][..]),
            (" next", &["next"]),
            (" next --cleanup preserve", &["next", "pool"]),
            (" next --cleanup rename", &["pool"]),
        ];
        for (words, sets) in cases {
            let world = World::bare(6).await;
            world.patch(
                Kind::Set,
                "pool",
                json!({"metadata": {"labels": {"team": "a"}, "annotations": {"note": "kept"}}}),
            );
            let command = format!("rolling-update mcs/pool{words} --class v2");
            world.run(&command).await.exits(0);
            world.assert_settled("v2", 6).await;
            assert_eq!(world.seen(), Seen { peak: 7, floor: 6, created: 6, deleted: 6 });
            assert_eq!(world.names(Kind::Set), sets);
            let set = world.set_of("v2");
            assert_eq!((&set["metadata"]["labels"]["team"], annotation(&set, "note")), (&json!("a"), Some("kept")));
            world.run_idle(&command).await.exits(0);
        }
    });
}

#[test]
fn the_old_name_does_not_reach_the_successor_for_a_new_change() {
    simulate(async {
        let world = World::bare(1).await;
        world.run("rolling-update pool next --class v2").await.exits(0);
        world.run_idle("rolling-update pool --class v3").await.exits(1).says("did you mean mcs/next?");
    });
}

#[test]
fn a_manifest_can_change_the_size_and_an_abort_restores_it() {
    simulate(async {
        for (size, figures) in [
            (9, Seen { peak: 10, floor: 6, created: 9, deleted: 6 }),
            (2, Seen { peak: 6, floor: 2, created: 2, deleted: 6 }),
        ] {
            let path = manifest(json!({"name": "pool"}), pool_spec("pool", size, "v2"));
            let command = format!("rolling-update -f {}", path.display());
            let world = World::bare(6).await.judged(size, 1, 0);
            world.run(&command).await.exits(0);
            assert_eq!(world.seen(), figures);

            let world = World::bare(6).await.judged(size, 1, 0);
            let client = world.start(&command);
            world.until(|| world.running("v2") > 0).await;
            client.kill();
            world.expect_size(6);
            world.run("rolling-update pool --rollback").await.exits(0);
            world.assert_settled("v1", 6).await;
        }
    });
}

#[test]
fn a_manifest_names_the_successor_and_may_select_by_its_own_labels() {
    simulate(async {
        let world = World::bare(2).await;
        let path = manifest(json!({"generateName": "green-"}), pool_spec("green", 2, "v2"));
        world.run(&format!("rolling-update pool -f {}", path.display())).await.exits(0);
        let set = world.set_of("v2");
        assert!(name(&set).starts_with("green-") && world.names(Kind::Set).len() == 1);
        assert_eq!(set["spec"]["selector"], json!({"matchLabels": {"name": "green"}}));
    });
}

#[test]
fn the_label_key_can_be_chosen_and_is_remembered() {
    simulate(async {
        let world = World::bare(2).await;
        world.run("rolling-update pool --class v2 --deployment-label-key example.com/generation").await.exits(0);
        world.run("rollback pool").await.exits(0);
        world.assert_settled("v1", 2).await;
        let labels = world.set_of("v1")["spec"]["selector"]["matchLabels"].clone();
        assert_eq!(labels.as_object().unwrap().keys().collect::<Vec<_>>(), ["example.com/generation", "name"]);
    });
}

#[test]
fn a_set_of_the_new_name_that_is_in_use_is_refused() {
    simulate(async {
        let world =
            World::built(|builder| ["pool", "other"].into_iter().for_each(|name| builder.bare_set(name, 2, "v1")))
                .await;
        world.run_idle("rolling-update pool other --class v2").await.exits(1).says("has machines of its own");
        let client = world.start("rolling-update other next --class v2");
        world.until(|| world.running("v2") == 1).await;
        client.interrupt().await.exits(130);
        world.run_idle("rolling-update pool next --class v2").await.exits(1).says("another rollout, from other");
        world.run_idle("rolling-update other nex --class v2").await.exits(1).says("being rolled to the set next");
        world
            .run_idle("get -o name")
            .await
            .says("machineset.machine.sapcloud.io/other\nmachineset.machine.sapcloud.io/pool\n");
    });
}

#[test]
fn the_last_ten_revisions_can_be_returned_to() {
    simulate(async {
        let world = World::bare(1).await;
        for number in 2..=12 {
            world.run(&format!("rolling-update pool --restart={number} --change-cause r{number}")).await.exits(0);
        }
        world.run("rollback pool --to-revision 2").await.exits(1).says("are: 3, 4, 5, 6, 7, 8, 9, 10, 11, 12");
        world.run("rollback pool --to-revision 3").await.exits(0);
        let last = world.run_idle("history pool -o json").await.document()["revisions"][9].clone();
        assert_eq!(
            (&last["revision"], &last["changeCause"], &last["machineSet"]),
            (&json!(13), &json!("r3"), &json!("pool"))
        );
        world.run_idle("rollback pool").await.exits(1).says("was a rollback");
    });
}

#[test]
fn an_abort_lifts_the_freeze_of_a_set_that_is_stuck_draining() {
    simulate(async {
        let world = World::built(|builder| builder.bare_set("pool", 4, "stuck-drain")).await;
        let client = world.midway("--max-surge 4", 4).await;
        world.until(|| world.find(Kind::Set, "pool").unwrap()["metadata"]["labels"][keys::FREEZE] == "True").await;
        client.kill();
        let began = Instant::now();
        world.run("rolling-update pool --rollback --take-over").await.exits(0).says("lifted the freeze");
        assert!(began.elapsed() < secs(30));
        assert_eq!(
            (world.running("stuck-drain"), world.names(Kind::Set), world.seen().floor),
            (4, vec!["pool".to_owned()], 4)
        );
    });
}

#[test]
fn an_abort_keeps_a_set_that_still_owns_a_machine() {
    simulate(async {
        let world = World::bare(2).await;
        world.run("rolling-update pool next --class stuck-drain --stop-after-canary").await.exits(0);
        world.run("rollback next").await.exits(0).says("delete machineset next");
        assert_eq!((world.running("v1"), world.names(Kind::Set).len()), (2, 2));
    });
}

#[test]
fn scale_changes_the_size_of_a_running_or_a_paused_rollout() {
    simulate(async {
        let world = World::bare(4).await;
        let client = world.midway("", 1).await;
        world.expect_size(6);
        world.run("scale pool --replicas 6 --current-replicas 4").await.exits(0);
        world.until(|| world.running("v2") == 4).await;
        client.interrupt().await.exits(130);
        world.expect_size(8);
        world.run("scale pool --replicas 8 --wait").await.exits(0);
        world.run_idle("release pool --finish").await.exits(1).says("no controller would finish it");
        world.run("resume pool").await.exits(0);
        world.assert_settled("v2", 8).await;
    });
}

#[test]
fn a_deleted_set_ends_the_run() {
    simulate(async {
        let world = World::bare(4).await;
        let client = world.midway("", 1).await;
        world.delete(Kind::Set, &name(&world.set_of("v2")));
        client.end().await.exits(5).says("deleted");
        assert!(world.all(Kind::Set).iter().all(|set| annotation(set, keys::RECORD).is_none()));
    });
}

#[test]
fn a_stray_machine_is_labelled_and_not_lost() {
    simulate(async {
        let world = World::bare(2).await;
        let stray = &world.names(Kind::Machine)[0];
        world.patch(Kind::Machine, stray, json!({"metadata": {"ownerReferences": null}}));
        world.run("rolling-update pool --class v2").await.exits(0);
        assert_eq!(world.seen(), Seen { peak: 3, floor: 2, created: 2, deleted: 2 });
    });
}
