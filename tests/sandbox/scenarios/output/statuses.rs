//! `status` for several pools, for every namespace, and for the pool of a machine.

use std::collections::BTreeMap;

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::objects::meta::{items, text};
use mcmctl::testkit::model::request::{Request, Verb};
use mcmctl::testkit::sandbox::fleet::built_in;
use serde_json::{Value, json};

use crate::world::seed::{Outage, Seed};
use crate::world::{World, epoch, simulate};

/// Gives another namespace the same pools. No controller works on them there.
pub fn copy_to_namespace(world: &World, namespace: &str) {
    let mut new_uids: BTreeMap<String, Value> = BTreeMap::new();
    for kind in [Kind::Deployment, Kind::Set, Kind::Machine] {
        for mut object in world.all(kind) {
            let (meta, status) = (object["metadata"].clone(), json!({"status": object["status"]}));
            json_patch::merge(
                &mut object["metadata"],
                &json!({"namespace": namespace, "uid": null, "resourceVersion": null}),
            );
            if let Some(owner) = object.pointer_mut("/metadata/ownerReferences/0/uid") {
                *owner = new_uids[text(owner)].clone();
            }
            let copy = world.sandbox.apply(&Request::create(kind, namespace, object)).unwrap();
            new_uids.insert(text(&meta["uid"]).to_owned(), copy["metadata"]["uid"].clone());
            let report = Request::new(kind, namespace, text(&meta["name"]), Verb::MergePatch(status));
            world.sandbox.apply(&report.to("status")).unwrap();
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
            run.says("`mcmctl -n default resume mcd/pool --approval")
                .says("`mcmctl -n other resume mcd/pool --approval");
        }
        world.run_idle("status -A --watch").await.exits(5).says("other       mcd/pool   paused   5");
        world.run_idle("status -A -l name=none").await.exits(1).says("no namespace has a pool");
    });
}

#[test]
fn a_node_or_a_machine_leads_to_its_pool_and_is_pointed_out() {
    simulate(async {
        let world = World::of(built_in(epoch()), 1).await;
        let machine = world.names(Kind::Machine).into_iter().rfind(|name| name.starts_with("system")).unwrap();
        world.patch(Kind::Machine, &machine, json!({"metadata": {"labels": {"node": "ip-10-0-0-1"}}}));
        for subject in ["node/ip-10-0-0-1".to_owned(), format!("mc/{machine}")] {
            let status = world.run_idle(&format!("status {subject} -o json")).await.exits(0).document();
            let named = items(&status["sets"][0]["machines"]).iter().filter(|machine| machine["named"] == true);
            assert_eq!(status["pool"], "mcd/system");
            assert_eq!(named.map(|machine| text(&machine["name"])).collect::<Vec<_>>(), [&machine]);
        }
        world.run_idle("status node/ip-10-0-0-1 gpu").await.exits(0).says(&format!("Machine:  {machine} is Running"));
        world.run_idle("status mc/ip-10-0-0-1").await.exits(1).says("there is no Machine ip-10-0-0-1");
    });
}

#[test]
fn a_shoot_that_is_down_or_has_no_kubeconfig_hides_no_other() {
    simulate(async {
        let seed = Seed::healthy().await;
        seed.cut_off("a", Outage::Silent);
        assert_eq!(pools(&seed.run_idle("status -A -o json").await.exits(0).document()).len(), 6);
        seed.cut_off("b", Outage::NoKubeconfig);
        let run = seed.run_idle("status -A -o json").await.exits(1).says("[b] no such kubeconfig");
        assert_eq!(pools(&run.document()), ["mcd/a1", "mcd/a2", "mcd/c1", "mcd/c2"]);
    });
}
