//! The template changes under a rollout, as it does when a Shoot is updated.

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::App;
use serde_json::json;
use tokio::time::sleep;

use crate::world::apps::{Layout, web};
use crate::world::{annotation, secs, simulate};

#[test]
fn a_machine_that_is_being_replaced_keeps_its_pods_at_whichever_write_the_template_changes() {
    for (writes, is_killed) in (1..14).flat_map(|writes| [(writes, false), (writes, true)]) {
        simulate(async {
            let world = Layout::USUAL.running(&[App::new("StatefulSet", "db", 3)], &[("db", 0)]).await;
            let machine = world.names(Kind::Machine).remove(0);
            let client = world.start(&format!("replace {machine}"));
            world.until(|| client.network.writes.get() >= writes).await;
            world.controllers.take();
            if is_killed {
                client.kill();
                world.patch_class("v2");
            } else {
                world.patch_class("v2");
                client.end().await;
                world.patch_pool(json!({"spec": {"paused": true}}));
            }
            world.start_controllers().await;
            world.run("resume pool --drain-timeout 20s").await.exits(3);
            let kept = world.find(Kind::Machine, &machine).unwrap();
            assert_eq!((annotation(&kept, "mcmctl/detached"), world.our_cordons()), (None, vec![]));
            assert_eq!((world.running("v1"), world.departures("db").len()), (3, 0));
        });
    }
}

#[test]
fn a_replace_that_was_overtaken_says_what_became_of_its_machine() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        let machine = world.names(Kind::Machine).remove(0);
        let replace = format!("replace {machine} --stop-after-canary");
        world.run(&replace).await.exits(0);
        world.patch_class("v2");
        world
            .run_idle(&replace)
            .await
            .exits(1)
            .says(&format!("the replacement of {machine} was cut short"))
            .says("`mcmctl resume mcd/pool`");
    });
}

#[test]
fn status_shows_a_machine_that_an_overtaken_replace_has_left_and_its_hint_works() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        let machine = world.names(Kind::Machine).remove(0);
        let client = world.start(&format!("replace {machine}"));
        world.until(|| world.departures("web").len() == 1).await;
        client.kill();
        world.patch_class("v2");
        sleep(secs(10)).await;
        world.run("status pool").await.says("`mcmctl resume mcd/pool` mends that");
        let status = world.run("status pool -o json").await.document();
        assert_eq!(status["old"], 4);
        assert!(status["sets"].to_string().contains(&machine));
        world.leave_unjudged("the replacement has got a Pod, and its set can only be rid of it through MCM's drain");
        world.run("resume pool").await.exits(0);
        world.assert_settled("v2", 3).await;
    });
}

#[test]
fn the_gates_stay_and_begin_again() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        world.run("rolling-update pool --class v2 --stop-after-canary --check passes").await.exits(0);
        world.patch_class("v3");
        let status = world.run("status pool").await.says("class v3 has passed no gate");
        assert!(!status.out.contains("stopped after its canary"), "{}", status.out);
        world.run_idle("resume pool").await.exits(1).says("has a check");
        world.run("resume pool --check refuses-v3").await.exits(3);
        assert_eq!(world.running("v1"), 3);
        world.patch_class("v0");
        world.run("resume pool --check passes").await.exits(0).says("stopped after its canary");
        assert_eq!((world.running("v0"), world.running("v1")), (1, 3));
    });
}
