//! A command that cannot see the Nodes or the Pods never acts as if it could.

use std::rc::Rc;

use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::json;
use tokio::time::sleep;

use crate::world::apps::{Layout, web};
use crate::world::referee::class;
use crate::world::{World, secs, simulate};

const SHOOT: &str = "--target-context shoot";

async fn pool_in_a_seed() -> Rc<World> {
    let world = Layout::USUAL.running(&[web(9)], &[("web", 1)]).await;
    world.move_nodes_to_shoot();
    world
}

async fn killed_in_mid_drain() -> Rc<World> {
    let world = pool_in_a_seed().await;
    let client = world.start(&format!("rolling-update pool --class v2 {SHOOT}"));
    world.until(|| world.ready("web") == 9 && !world.departures("web").is_empty()).await;
    client.kill();
    assert_eq!(world.our_cordons().len(), 1);
    world
}

#[test]
fn a_blind_rollout_is_refused_with_its_own_cause_and_the_ways_on() {
    let causes = [
        ("", "no other cluster was named", "--target-kubeconfig FILE`"),
        (" --target-context other", "is not the cluster that has them", "--target-kubeconfig FILE`"),
        (" --target-context expired", "401", "renew the credentials"),
        (" --target-context forbidden", "403", "mcmctl-drain"),
    ];
    simulate(async {
        let world = pool_in_a_seed().await;
        let replace = format!("replace node/{}", world.names(Kind::Node)[0]);
        let commands = ["rolling-update pool --class v2", "rolling-update pool --restart --drain", &replace];
        for (flags, cause, remedy) in causes {
            for command in commands {
                let run = world.run_idle(&format!("{command}{flags}")).await.exits(1);
                run.says(cause).says(remedy).says("--no-drain`");
            }
        }
        world.run("rolling-update pool --class v2 --no-drain").await.exits(0);
    });
}

#[test]
fn a_rollout_that_may_not_read_the_pods_is_refused() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        for kind in [Kind::Node, Kind::Pod, Kind::Budget] {
            let client = world.start("rolling-update pool --class v2");
            client.network.forbidden.borrow_mut().push(("list", kind));
            client.end().await.exits(1).says(&format!("list {}: 403", kind.plural()));
        }
        assert_eq!(*world.writes.borrow(), []);
    });
}

#[test]
fn a_pool_with_no_node_needs_no_sight() {
    simulate(async {
        let world = World::deployment_on("quota", 2, 1, 1).await;
        world.run("rolling-update pool --class v2 --target-context expired").await.exits(0);
        world.until(|| world.running("v2") == 2).await;
    });
}

#[test]
fn a_dry_run_and_status_say_what_they_could_not_see_and_go_on() {
    simulate(async {
        let world = pool_in_a_seed().await;
        for (flags, cause) in [("", "no other cluster was named"), (" --target-context expired", "401")] {
            let preview = world.run_idle(&format!("rolling-update pool --class v2 --dry-run{flags}")).await;
            preview.exits(0).says(cause).says("a real run stops here").says("Peak machines");
            world.run_idle(&format!("status pool{flags}")).await.exits(0).says(cause);
        }
    });
}

#[test]
fn a_blind_pause_says_what_it_could_not_do_and_one_that_can_see_does_it() {
    simulate(async {
        let world = killed_in_mid_drain().await;
        let blind = world.run("pause --stale").await.exits(1).says("1 Node is still cordoned");
        blind.says("`mcmctl --target-kubeconfig FILE pause mcd/pool");
        let status = world.run_idle("status pool").await.says("`mcmctl --target-kubeconfig FILE resume mcd/pool`");
        assert!(!status.says("still cordoned").out.contains("on purpose"));

        world.run(&format!("pause --stale {SHOOT}")).await.exits(0);
        assert_eq!(
            (world.our_cordons().len(), &world.pool()["spec"]["strategy"]["type"]),
            (0, &json!("RollingUpdate"))
        );
        world.run(&format!("rolling-update pool --class v2 {SHOOT}")).await.exits(0);
        world.assert_settled("v2", 3).await;
    });
}

#[test]
fn a_blind_abort_does_what_it_can_and_says_what_is_left() {
    simulate(async {
        let world = killed_in_mid_drain().await;
        let departures = world.departures("web").len();
        world.run("rollback pool").await.exits(1).says("1 machine of class v2").says("1 Node is still cordoned");
        sleep(secs(60)).await;
        assert_eq!((class(&world.pool()), world.departures("web").len()), ("v1", departures));

        world.run(&format!("rollback pool {SHOOT}")).await.exits(0);
        world.assert_settled("v1", 3).await;
    });
}

#[test]
fn a_blind_abort_that_has_nothing_to_drain_ends() {
    simulate(async {
        let world = pool_in_a_seed().await;
        let client = world.start(&format!("rolling-update pool --class never-ready {SHOOT}"));
        sleep(secs(30)).await;
        client.kill();
        world.run("rollback pool").await.exits(0);
        sleep(secs(30)).await;
        assert_eq!((world.running("v1"), world.all(Kind::Machine).len()), (3, 3));
    });
}

#[test]
fn time_out_of_sight_is_charged_to_no_class() {
    simulate(async {
        let world = pool_in_a_seed().await;
        let client = world.start(&format!("rolling-update pool --class v2 --timeout 1m {SHOOT}"));
        sleep(secs(1)).await;
        world.cut_off_shoot(300);
        client.end().await.exits(0);
        world.assert_settled("v2", 3).await;
    });
}
