//! `status` for several pools, for every namespace, and for the pool of a machine.

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::objects::meta::{items, text};
use mcmctl::testkit::sandbox::fleet::built_in;
use serde_json::{Value, json};

use crate::world::{World, epoch, simulate};
use mcmctl::testkit::cluster::Cluster;

/// Gives another namespace the same pools. No controller works on them there.
pub fn copy_to_namespace(world: &World, namespace: &str) {
    for kind in [Kind::Deployment, Kind::Set, Kind::Machine] {
        for mut object in world.all(kind) {
            let meta = &mut object["metadata"];
            meta["namespace"] = json!(namespace);
            meta["uid"] = json!(format!("{namespace}-{}", text(&meta["uid"])));
            if let Some(uid) = meta.pointer_mut("/ownerReferences/0/uid") {
                *uid = json!(format!("{namespace}-{}", text(uid)));
            }
            world.sandbox.store_mut().load(kind, object, world.sandbox.now());
        }
    }
}

fn pools(document: &Value) -> Vec<&str> {
    items(&document["items"]).iter().map(|status| text(&status["pool"])).collect()
}

#[test]
fn several_pools_make_a_list_of_the_documents_that_each_has_alone() {
    simulate(async {
        let world = World::with_pods(built_in(epoch()), 1).await;
        let alone = world.run_idle("status workers -o json").await.exits(0).document();
        assert!(alone["forecast"].is_object());
        let several = world.run_idle("status workers mcs/edge mcd/workers -o json").await.exits(0).document();
        assert_eq!((pools(&several), &several["items"][0]), (vec!["mcd/workers", "mcs/edge"], &alone));
        assert_eq!(world.run_idle("status -l name=workers -o json").await.document(), json!({"items": [alone]}));
        assert_eq!(world.run_idle("status --all").await.exits(0).out.matches("Pool:").count(), 7);
        world.run_idle("status -l name=none").await.exits(1).says("no pool that matches name=none");
        assert_eq!(world.run_idle("status workers nothing").await.exits(1).out, "");
    });
}

#[test]
fn a_watch_of_several_pools_waits_for_all_and_exits_as_the_one_that_did_not_end() {
    simulate(async {
        let world = World::of(built_in(epoch()), 1).await;
        let to_v2 = json!({"spec": {"template": {"spec": {"class": {"name": "v2"}}}}});
        ["system", "workers"].iter().for_each(|pool| world.patch(Kind::Deployment, pool, to_v2.clone()));
        world.run_idle("status system workers --watch").await.exits(0);
        assert_eq!(world.running("v2"), 13);
        let run = world.run_idle("status system gpu --timeout 1m").await.exits(3);
        run.says("mcd/system is rolled out").says("waiting for mcd/gpu").says("failed      3");
    });
}

#[test]
fn across_namespaces_each_suggestion_names_its_own() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        world.run("rolling-update pool --class v2 --stop-after-canary").await.exits(0);
        copy_to_namespace(&world, "other");
        for command in ["status -A", "status -A -l name=pool -o json"] {
            let run = world.run_idle(command).await.exits(0);
            run.says("`mcmctl -n default resume mcd/pool`").says("`mcmctl -n other resume mcd/pool`");
        }
        world.run_idle("status -A -l name=none").await.exits(1).says("no namespace has a pool");
    });
}
