//! Every rollout drains unless it is told not to.

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::{App, Builder, rolling};
use serde_json::json;
use tokio::time::sleep;

use crate::world::apps::{Layout, web};
use crate::world::pod_referee::BAD_CLASS;
use crate::world::replacing::Watched;
use crate::world::{World, epoch, secs, simulate, stage};

#[test]
fn an_image_on_which_no_pod_starts_costs_no_machine() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            let world = layout.running(&[web(6)], &[]).await;
            let old_machines = world.names(Kind::Machine);
            world.run(&format!("rolling-update pool --class {BAD_CLASS}")).await.exits(3).says("default/web");
            sleep(secs(60)).await;
            assert_eq!(
                (world.names(Kind::Machine), world.ready("web"), world.fewest_ready("web")),
                (old_machines, 6, 5)
            );
        });
    }
}

#[test]
fn such_an_image_costs_no_empty_machine_either() {
    simulate(async {
        let world = Layout { surge: 3, ..Layout::USUAL }.running(&[web(2)], &[]).await;
        let old_machines = world.names(Kind::Machine);
        world.run(&format!("rolling-update pool --class {BAD_CLASS} --min-ready 10s")).await.exits(3);
        sleep(secs(60)).await;
        assert_eq!((world.names(Kind::Machine), world.ready("web")), (old_machines, 2));
    });
}

#[test]
fn a_rollback_to_a_revision_on_which_no_pod_starts_costs_no_machine() {
    simulate(async {
        let mut builder = Builder::new(epoch());
        builder.deployment("pool", 3, &rolling(json!(1), json!(0)), &[stage(BAD_CLASS, 0, 2), stage("v1", 3, 1)]);
        builder.apps("pool", 8, &[web(6)]);
        let world = World::with_pods(builder.store, 1).await.judged(3, 1, 0);
        world.run("rollback pool").await.exits(3);
        sleep(secs(60)).await;
        assert_eq!((world.running("v1"), world.seen().created, world.ready("web")), (3, 1, 6));
    });
}

#[test]
fn a_restart_keeps_the_machine_that_a_budget_protects() {
    simulate(async {
        let world = Layout::USUAL.running(&[App::new("StatefulSet", "db", 1)], &[("db", 0)]).await;
        world.terms.take();
        let its_machine = world.nodes_of("db").remove(0);
        world.run("rolling-update pool --restart").await.exits(3).says("PodDisruptionBudget default/db");
        sleep(secs(3 * 3600)).await;
        assert_eq!((world.nodes_of("db"), world.departures("db").len()), (vec![its_machine], 0));
    });
}

#[test]
fn taking_up_the_controllers_rollout_drains_even_after_a_pause() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        world.patch_class(BAD_CLASS);
        sleep(secs(1)).await;
        world.run("pause pool").await.exits(0);
        world.run("resume pool").await.exits(3);
        assert_eq!(world.running("v1"), 3);
    });
}

#[test]
fn a_stored_rollout_keeps_the_choice_that_it_began_with() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        world.midway("--no-drain", 1).await.interrupt().await.exits(130);
        world.run("resume pool").await.exits(0);
        assert!(world.writes.borrow().iter().all(|write| write.kind != Kind::Pod));
    });
}

#[test]
fn recreate_does_not_drain_and_refuses_only_to_be_told_to() {
    simulate(async {
        let world = World::recreate("v1", 2).await;
        world.move_nodes_to_shoot();
        world.run_idle("rolling-update pool --class v2 --drain").await.exits(1).says("Recreate");
        world.run("rolling-update pool --class v2").await.exits(0);
    });
}

#[test]
fn a_rollback_of_all_pools_leaves_alone_those_at_rest() {
    simulate(async {
        let history = [stage("v0", 0, 2), stage("v1", 2, 1)];
        let world = World::built(|builder| {
            ["a", "b", "c"].iter().for_each(|name| builder.deployment(name, 2, &rolling(json!(1), json!(0)), &history));
        })
        .await;
        world.run("rolling-update b --class never-ready --timeout 1m").await.exits(3);

        let run = world.run("rollback --all").await.exits(1).says("mcd/b is rolled back");
        run.says("`mcmctl rollback mcd/a`").says("`mcmctl rollback mcd/c`");
        world.assert_settled("v1", 6).await;
        world.run("rollback a").await.exits(0);
        assert_eq!(world.running("v0"), 2);
    });
}

#[test]
fn replace_builds_first_in_a_pool_that_has_no_surge() {
    simulate(async {
        let pool = Watched::of(&World::deployment(3, 0, 1).await).await;
        pool.run(&pool.command(&[0, 1], "")).await.exits(0);
        pool.assert_replaced(&[0, 1]).await;
        assert_eq!(pool.peak_and_fewest(), (4, 3));
    });
}
