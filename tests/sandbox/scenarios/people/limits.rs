//! `replace` with `--limit`, `--created-before` and `--node-selector`.

use std::rc::Rc;

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::rolling;
use serde_json::json;
use tokio::time::sleep;

use crate::world::network::Weather;
use crate::world::replacing::Watched;
use crate::world::{World, secs, simulate, stage};

/// Two pools of three machines, of which one in each is younger than the others.
async fn two_pools() -> Rc<World> {
    let world = World::built(|builder| {
        for name in ["one", "two"] {
            builder.deployment(name, 2, &rolling(json!(1), json!(0)), &[stage("v1", 2, 1)]);
        }
    })
    .await;
    for name in ["one", "two"] {
        world.patch(Kind::Deployment, name, json!({"spec": {"replicas": 3}}));
    }
    sleep(secs(20)).await;
    world
}

#[test]
fn a_limit_takes_the_oldest_of_each_pool_wherever_the_command_is_killed() {
    for write in 1.. {
        let has_ended = simulate(async {
            let pool = Watched::of(&two_pools().await).await;
            let machines = pool.all(Kind::Machine);
            let by_age = Vec::from_iter(
                (0..6).filter(|index| machines[*index]["metadata"]["creationTimestamp"].as_str() < Some("2026")),
            );
            let command = "replace --all --older-than 1s --limit 2";
            let first =
                pool.start_in(Weather { crash: Some((write, false)), ..Weather::default() }, command).end().await;
            // Between two pools nothing shows that the command had more to do.
            let is_at_rest = pool.held_leases().is_empty() && !pool.lost().is_empty();
            if !is_at_rest {
                pool.run(command).await.exits(0);

                pool.assert_replaced(&by_age).await;
                assert_eq!(pool.created(), 4, "after a crash at write {write}");
            }
            first.code.is_some()
        });
        if has_ended {
            break;
        }
    }
}

#[test]
fn a_limit_that_has_been_carried_out_takes_the_next_oldest() {
    simulate(async {
        let pool = Watched::of(&World::deployment(3, 1, 0).await).await;
        for lost in 1..=3 {
            pool.run("replace pool --limit 1").await.exits(0);
            assert_eq!(pool.lost().len(), lost);
        }
    });
}

#[test]
fn a_node_selector_narrows_the_choice_and_needs_sight_of_the_nodes() {
    simulate(async {
        let pool = Watched::of(&World::deployment(3, 1, 0).await).await;
        pool.patch(Kind::Node, &pool.first[1], json!({"metadata": {"labels": {"kernel": "old"}}}));
        pool.move_nodes_to_shoot();
        pool.run_idle("replace pool --node-selector kernel=old --no-drain").await.exits(1).says("--target-kubeconfig");
        let command =
            |time| format!("replace pool --node-selector kernel=old --created-before {time} --target-context shoot");
        pool.run_idle(&command("2025-01-01")).await.exits(0).says("no machine to replace");
        pool.run(&command("2026-01-01T01:00:00+01:00")).await.exits(0);
        pool.assert_replaced(&[1]).await;
        pool.run_idle(&command("2026-01-01T01:00:00+01:00")).await.exits(0);
    });
}
