//! `--surge-pods` that does not come to its end.

use std::rc::Rc;

use mcmctl::testkit::cluster::error::ApiError;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::App;
use serde_json::json;
use tokio::time::sleep;

use crate::world::apps::{Layout, web};
use crate::world::kinds::without_probe;
use crate::world::network::Weather;
use crate::world::pod_referee::BAD_CLASS;
use crate::world::{World, secs, simulate};

const ROLL: &str = "rolling-update pool --class v2 --surge-pods";

fn lone() -> App<'static> {
    App::new("Deployment", "lone", 1)
}

/// The very same Pods serve, each in its ReplicaSet and with no mark on it.
async fn assert_as_before(world: &World, pods: &[String]) {
    sleep(secs(60)).await;
    assert_eq!(world.names(Kind::Pod), pods);
    for pod in world.all(Kind::Pod) {
        let text = pod.to_string();
        assert!(!text.contains("mcmctl/") && !text.contains("deletion-cost"), "{pod}");
        assert_eq!(pod["metadata"]["ownerReferences"][0]["controller"], true);
    }
}

/// The replacement is Ready now and then, and alone on its Node, so its ReplicaSet would rather delete a good Pod.
async fn crowded_world(layout: Layout) -> (Rc<World>, Vec<String>) {
    let world = layout.running(&[without_probe(web(6)), without_probe(lone())], &[]).await;
    let pods = world.names(Kind::Pod);
    (world, pods)
}

#[test]
fn a_bad_image_costs_no_pod() {
    for layout in Layout::USUAL.both_kinds() {
        for (class, flags, code) in
            [(BAD_CLASS, "", 3), (BAD_CLASS, "--on-failure=rollback", 4), ("pods-crash", "--on-failure=rollback", 4)]
        {
            simulate(async {
                let (world, pods) = crowded_world(layout).await;
                let run = world.run(&layout.roll(class, &format!("--surge-pods --timeout 25s {flags}"))).await;
                run.exits(code).says("keeps 1 old Pod serving");
                assert_as_before(&world, &pods).await;
            });
        }
    }
}

#[test]
fn a_signal_puts_the_pods_back_while_the_replacement_seems_ready() {
    simulate(async {
        let (world, pods) = crowded_world(Layout::USUAL).await;
        let client = world.start("rolling-update pool --class pods-crash --surge-pods");
        world.until(|| world.ready("web") == 7).await;
        client.interrupt().await.exits(130).says("the pool is paused");
        assert_as_before(&world, &pods).await;
    });
}

#[test]
fn a_dead_run_shows_and_any_next_command_puts_the_pods_back() {
    let commands = [
        "pause --stale",
        "pause pool",
        "rolling-update pool --rollback",
        "rolling-update pool --rollback --no-drain",
        "scale pool --replicas 3",
        "rolling-update pool --class v1 --take-over --no-surge-pods",
    ];
    for command in commands {
        simulate(async {
            let (world, pods) = crowded_world(Layout::USUAL).await;
            let client = world.start(&format!("rolling-update pool --class {BAD_CLASS} --surge-pods"));
            world.until(|| !world.pods_out().is_empty()).await;
            client.kill();
            sleep(secs(120)).await;
            world.run("get --problems").await.says("pods-out");
            world.run("get --problems -o json").await.says(&world.pods_out()[0]);
            world
                .run("status pool")
                .await
                .says(&format!("until replaced or put back: default/{}", world.pods_out()[0]));
            world.run(command).await.exits(0);
            assert_as_before(&world, &pods).await;
        });
    }
}

#[test]
fn a_stop_that_cannot_put_them_back_leaves_the_note_and_the_pool_held() {
    for is_cut_off in [false, true] {
        simulate(async {
            let (world, pods) = crowded_world(Layout::USUAL).await;
            world.move_nodes_to_shoot();
            let client =
                world.start(&format!("rolling-update pool --class {BAD_CLASS} --surge-pods --target-context shoot"));
            world.until(|| world.all(Kind::Pod).len() == 8).await;
            if is_cut_off {
                client.kill();
                sleep(secs(120)).await;
                world.run("pause pool").await.exits(1).says("Pods may be outside their ReplicaSets");
            } else {
                let refusal = ApiError::from_status(400, &json!({"message": "frozen"}));
                world
                    .refuse
                    .replace(Some(Box::new(move |request| (request.kind == Kind::Pod).then(|| refusal.clone()))));
                client.interrupt().await.says("Pods may be outside their ReplicaSets").says("frozen");
                world.refuse.take();
            }
            assert_eq!((world.pods_out().len(), &world.pool()["spec"]["strategy"]["type"]), (1, &json!("External")));
            world.run("pause --stale --target-context shoot").await.exits(0);
            assert_eq!(world.pool()["spec"]["strategy"]["type"], "RollingUpdate");
            assert_as_before(&world, &pods).await;
        });
    }
}

#[test]
fn no_crash_costs_a_pod() {
    for (class, code) in [("v2", 0), ("pods-crash", 4)] {
        let layout = Layout { size: 2, ..Layout::USUAL };
        let command = layout.roll(class, "--surge-pods --timeout 25s --on-failure=rollback");
        for write in 1.. {
            let survived = simulate(async {
                let world = layout.running(&[without_probe(web(3))], &[]).await;
                let pods = world.names(Kind::Pod);
                let weather = Weather { crash: Some((write, true)), ..Weather::default() };
                let first = world.start_in(weather, &command).end().await;
                let survived = first.code.is_some();
                println!("the run to {class} died at write {write}");
                if survived { first } else { world.run(&command).await }.exits(code);
                world.assert_settled(if code == 0 { "v2" } else { "v1" }, 2).await;
                assert_eq!(world.fewest_ready("web"), 3);
                if code != 0 {
                    assert_as_before(&world, &pods).await;
                }
                survived
            });
            if survived {
                break;
            }
        }
    }
}

#[test]
fn a_replacement_that_stays_gets_its_own_deletion_cost_back() {
    simulate(async {
        let cost = json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "7"}}});
        let world = Layout::USUAL.running(&[without_probe(web(6)).with(&cost)], &[]).await;
        let client = world.start(ROLL);
        world.until(|| world.ready("web") == 7).await;
        world.patch(Kind::AppDeployment, "web", json!({"spec": {"replicas": 8}}));
        world.until(|| world.ready("web") == 9).await;
        client.interrupt().await.exits(130);
        sleep(secs(10)).await;
        assert_eq!(world.ready("web"), 8);
        assert!(
            world.all(Kind::Pod).iter().all(|pod| pod["metadata"]["annotations"] == cost["metadata"]["annotations"])
        );
    });
}
