//! The deployment controller's model does what MCM v0.52 does to a paused pool, and after a denied write.

use std::rc::Rc;

use mcmctl::testkit::cluster::error::Fault;
use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::request::{Request, Verb};
use mcmctl::testkit::sandbox::fleet::{NAMESPACE, rolling};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::world::referee::{name, replicas};
use crate::world::{World, secs, simulate, stage};

/// A paused pool with a surge of 1, whose old and new set have these sizes and `max-replicas` annotations.
async fn paused(desired: u32, [old, new]: [(u32, u32); 2]) -> Rc<World> {
    let mut spec = rolling(json!(1), json!(0));
    spec["paused"] = json!(true);
    let stages = [stage("v1", old.0, 2), stage("v2", new.0, 1)];
    let world = World::built(|builder| builder.deployment("pool", desired, &spec, &stages)).await;
    for (class, (_, noted)) in [("v1", old), ("v2", new)] {
        annotate(&world, class, json!({keys::MAX_REPLICAS: noted.to_string()}));
    }
    world
}

fn annotate(world: &World, class: &str, annotations: Value) {
    world.patch(Kind::Set, &name(&world.set_of(class)), json!({"metadata": {"annotations": annotations}}));
}

fn sizes(world: &World) -> [i64; 2] {
    ["v1", "v2"].map(|class| replicas(&world.set_of(class)))
}

fn condition(world: &World, kind: &str) -> Value {
    let conditions = world.pool()["status"]["conditions"].take();
    conditions.as_array().unwrap().iter().find(|entry| entry["type"] == kind).unwrap()["status"].clone()
}

#[test]
fn a_paused_pool_is_cut_by_the_share_that_each_set_is_noted_to_have() {
    let cases = [
        // Both sets are noted as part of 15.
        ([(10, 15), (5, 15)], [7, 4]),
        // Neither share is smaller than its set, so the largest set takes the whole cut.
        ([(10, 11), (5, 11)], [6, 5]),
        ([(10, 11), (5, 1000)], [10, 1]),
        // Once the excess is gone, no set is touched, not even one whose share is larger than it is.
        ([(10, 1000), (5, 5)], [6, 5]),
        // A shortfall goes to the new set, unless that is empty.
        ([(6, 11), (1, 11)], [6, 5]),
        ([(6, 11), (0, 11)], [10, 0]),
    ];
    for (sets, expected) in cases {
        simulate(async {
            let world = paused(10, sets).await;
            sleep(secs(1)).await;
            assert_eq!(sizes(&world), expected, "from {sets:?}");
        });
    }
}

#[test]
fn the_status_tells_of_a_pause_and_of_missing_machines() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        world.patch_pool(json!({"spec": {"paused": true, "replicas": 3}}));
        sleep(secs(1)).await;
        assert_eq!([condition(&world, "Progressing"), condition(&world, "Available")], ["Unknown", "False"]);
        assert_eq!(world.pool()["status"]["unavailableReplicas"], 1);
        world.patch_pool(json!({"spec": {"paused": null}}));
        sleep(secs(1)).await;
        assert_eq!(condition(&world, "Progressing"), "Unknown", "nothing has progressed since the pause");
        sleep(secs(10)).await;
        assert_eq!([condition(&world, "Progressing"), condition(&world, "Available")], ["True", "True"]);
        assert_eq!(world.pool()["status"]["unavailableReplicas"], 0);
    });
}

#[test]
fn the_policy_keeps_a_held_set_at_its_size_until_its_fence_changes() {
    simulate(async {
        let world = paused(10, [(10, 15), (5, 15)]).await;
        world.sandbox.install_fence_policy();
        annotate(&world, "v1", json!({keys::HELD: "a", keys::FENCE: "a"}));
        sleep(secs(300)).await;
        assert_eq!(sizes(&world), [10, 5], "MCM gives up at the first denied write");

        let shrink = Verb::MergePatch(json!({"spec": {"replicas": 9}}));
        let shrink = Request::new(Kind::Set, NAMESPACE, &name(&world.set_of("v1")), shrink);
        let denial = world.sandbox.apply(&shrink).unwrap_err();
        assert!(denial.fault == Fault::Rejected && denial.message.contains("mcmctl's fence policy"), "{denial:?}");
        world.sandbox.for_mcmctl().apply(&shrink).unwrap();

        annotate(&world, "v1", json!({keys::FENCE: "b"}));
        sleep(secs(1)).await;
        assert_eq!(sizes(&world), [7, 4]);
    });
}

#[test]
fn a_guarded_pool_gets_no_new_set_under_the_policy_and_still_scales() {
    simulate(async {
        let world = World::deployment(2, 0, 0).await;
        let owner = json!({"apiVersion": keys::API_VERSION, "kind": "MachineDeployment", "name": "a", "uid": "a", "controller": true});
        let guarded =
            json!({"metadata": {"name": "probe", "annotations": {keys::GUARD: "a"}, "ownerReferences": [owner]}});
        let probe = || world.sandbox.for_mcmctl().apply(&Request::probe(Kind::Set, NAMESPACE, guarded.clone()));
        assert!(probe().is_ok() && world.find(Kind::Set, "probe").is_none());
        world.sandbox.install_fence_policy();
        assert!(probe().is_err());

        world.patch_pool(json!({"metadata": {"annotations": {keys::GUARD: "a"}}}));
        world.patch_class("v2");
        world.resize(3);
        sleep(secs(60)).await;
        assert_eq!((world.names(Kind::Set).len(), world.running("v1")), (1, 3));
        assert_eq!(condition(&world, "Progressing"), "False");

        world.patch_pool(json!({"metadata": {"annotations": {keys::GUARD: null}}}));
        world.until(|| world.running("v2") == 3).await;
    });
}
