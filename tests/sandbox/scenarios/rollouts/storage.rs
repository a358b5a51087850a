//! What mcmctl stores fits an object's annotations, or the rollout is refused before its first write.

use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::{Value, json};

use crate::world::referee::{class, name};
use crate::world::{World, annotation, secs, simulate};

fn template_of(bytes: usize) -> Value {
    json!({"spec": {"template": {"spec": {"nodeTemplate": {"metadata": {"annotations": {"blob": "x".repeat(bytes)}}}}}}})
}

fn record(world: &World) -> Value {
    serde_json::from_str(annotation(&world.pool(), keys::RECORD).unwrap()).unwrap()
}

#[test]
fn a_bare_set_with_a_large_template_keeps_the_revisions_that_fit() {
    simulate(async {
        let world = World::bare(1).await;
        world.patch(Kind::Set, "pool", template_of(25_000));
        for number in 2..=12 {
            world.run(&format!("rolling-update pool --restart={number}")).await.exits(0);
        }
        let history = world.run_idle("history pool -o json").await.document();
        let numbers: Vec<&Value> =
            history["revisions"].as_array().unwrap().iter().map(|entry| &entry["revision"]).collect();
        assert_eq!(json!(numbers), json!([5, 6, 7, 8, 9, 10, 11, 12]));
    });
}

#[test]
fn a_template_that_does_not_fit_twice_is_refused() {
    simulate(async {
        for (world, kind) in [(World::deployment(1, 1, 0).await, Kind::Deployment), (World::bare(1).await, Kind::Set)] {
            world.patch(kind, "pool", template_of(140_000));
            world.run_idle("rolling-update pool --class v2").await.exits(1).says("Kubernetes allows 256");
        }
    });
}

#[test]
fn a_check_of_more_machines_than_the_record_can_note_is_refused() {
    simulate(async {
        let world = World::deployment(0, 1, 0).await;
        world.controllers.take();
        world.resize(24_400);
        world.run_idle("rolling-update pool --class v2 --check passes").await.exits(1).says("checked machines");
    });
}

#[test]
fn the_record_forgets_checked_machines_that_have_gone() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        let client = world.midway("--check passes --update-period 1h", 2).await;
        for _ in 0..5 {
            tokio::time::sleep(secs(15)).await;
            let new = world.all(Kind::Machine).into_iter().find(|machine| class(machine) == "v2");
            world.set_phase(&name(&new.unwrap()), "Failed");
        }
        assert_eq!(record(&world)["checked"].as_array().unwrap().len(), 2);
        client.kill();
    });
}
