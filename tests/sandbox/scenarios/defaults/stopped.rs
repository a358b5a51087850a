//! A stopped pool grows on a class that has passed, with no mcmctl running.

use std::rc::Rc;

use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::json;
use tokio::time::sleep;

use crate::world::apps::{Layout, web};
use crate::world::pod_referee::BAD_CLASS;
use crate::world::{World, secs, simulate};

async fn at_canary(layout: Layout) -> Rc<World> {
    let world = layout.running(&[web(4)], &[]).await;
    world.run("rolling-update pool --class v2 --stop-after-canary").await.exits(0);
    world.only_drains_move_pods.set(false);
    world
}

async fn resize(world: &World, size: u32) -> (usize, usize) {
    world.resize(size);
    sleep(secs(60)).await;
    (world.running("v1"), world.running("v2"))
}

#[test]
fn a_pool_that_awaits_approval_follows_its_replicas_on_the_old_class_and_keeps_its_canary() {
    for (ending, class) in [("resume pool", "v2"), ("rollback pool", "v1"), ("release pool --finish", "v2")] {
        simulate(async {
            let world = at_canary(Layout { size: 2, ..Layout::USUAL }).await;
            assert_eq!([resize(&world, 5).await, resize(&world, 3).await], [(5, 1), (3, 1)]);

            let status = world.run_idle("status pool -o json").await.document();
            assert_eq!((&status["class"], &status["updated"], &status["old"]), (&json!("v2"), &json!(1), &json!(3)));
            world.run_idle("history pool").await.says("v2");
            world.run_idle("get --problems").await.exits(3).says("approval");
            world.run_idle("release pool").await.exits(1);

            world.run(ending).await.exits(0);
            sleep(secs(120)).await;
            world.assert_settled(class, 3).await;
            assert_eq!(world.all(Kind::Set).len(), 2);
        });
    }
}

#[test]
fn so_does_a_pool_with_no_surge_and_a_pool_of_one() {
    simulate(async {
        let world = at_canary(Layout { surge: 0, unavailable: 1, ..Layout::USUAL }).await;
        assert_eq!([resize(&world, 6).await, resize(&world, 4).await], [(5, 1), (3, 1)]);
    });
    simulate(async {
        let world = at_canary(Layout { size: 1, ..Layout::USUAL }).await;
        assert_eq!(
            [resize(&world, 3).await, resize(&world, 0).await, resize(&world, 2).await],
            [(3, 1), (0, 1), (2, 1)]
        );
    });
}

#[test]
fn a_target_whose_pods_have_not_been_tried_gets_no_growth_and_one_that_has_passed_does() {
    for (class, moved, grown) in [(BAD_CLASS, 1, (6, 1)), ("v2", 3, (2, 5))] {
        simulate(async {
            let world = Layout::USUAL.running(&[web(6)], &[]).await;
            let client = world.start(&format!("rolling-update pool --class {class}"));
            world.until(|| world.departures("web").len() >= moved).await;
            client.interrupt().await.exits(130);
            resize(&world, 6).await;
            assert_eq!((world.running("v1"), world.running(class)), grown);
        });
    }
}

#[test]
fn a_stop_with_a_full_target_leaves_the_last_old_machine_to_be_drained_and_still_scales() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(9)], &[("web", 1)]).await;
        world.midway("", 3).await.interrupt().await.exits(130);
        assert_eq!([resize(&world, 3).await, resize(&world, 5).await], [(1, 3), (1, 5)]);
        world.run("resume pool").await.exits(0);
        world.assert_settled("v2", 5).await;
    });
}

#[test]
fn where_the_template_is_not_ours_the_pool_is_held_and_listed_when_it_is_short() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        world.patch_pool(json!({"metadata": {"labels": {"argocd.argoproj.io/instance": "pools"}}}));
        world
            .run("rolling-update pool --class v2 --stop-after-canary --allow-managed")
            .await
            .exits(0)
            .says("stays held");
        assert_eq!(resize(&world, 5).await, (2, 1));
        let listed = world.run_idle("get --problems -o json").await.exits(3);
        listed.says("it is held, and has 3 of the 5 machines that it should have");
    });
}

#[test]
fn a_set_that_was_put_aside_is_found_after_someone_has_unpaused_the_pool() {
    simulate(async {
        let world = at_canary(Layout::USUAL).await;
        world.patch_pool(json!({"metadata": {"annotations": {"mcmctl/rollout": null}}, "spec": {"paused": null}}));
        sleep(secs(60)).await;
        world.run_idle("get --problems").await.exits(3).says("detached");
        world.run("resume pool").await.exits(0);
        world.assert_settled("v1", 3).await;
    });
}
