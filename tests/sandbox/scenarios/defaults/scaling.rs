//! `scale` looks at the Pods before it shrinks a pool, and has its effect on a pool whose run has died.

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::App;
use serde_json::json;
use tokio::time::sleep;

use crate::world::apps::{Layout, web};
use crate::world::{secs, simulate};
use mcmctl::testkit::model::objects::keys;

#[test]
fn a_shrink_that_mcm_would_have_to_force_is_refused() {
    let cases = [
        (App::new("StatefulSet", "db", 1), Some(0), "PodDisruptionBudget default/db allows no eviction"),
        (App::new("Deployment", "db", 3), Some(1), "PodDisruptionBudget default/db needs Pods that would find no Node"),
        (App::new("", "db", 1), None, "default/db-0"),
    ];
    for (app, budget, cause) in cases {
        simulate(async {
            let budgets = Vec::from_iter(budget.map(|most_away| ("db", most_away)));
            let world = Layout::USUAL.running(&[app], &budgets).await;
            world.run_idle("scale pool --replicas 0").await.exits(1).says(cause).says("--no-drain`");
            world.run_idle("scale pool --replicas 0 --dry-run").await.exits(1).says(cause);
            world.run("scale pool --replicas 0 --no-drain").await.exits(0);
        });
    }
}

#[test]
fn a_shrink_takes_the_easiest_machines_and_shows_the_forecast() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            // MCM would take the oldest machine, which is the one with `db`.
            let world = layout.running(&[App::new("StatefulSet", "db", 1), web(6)], &[("db", 0)]).await;
            let its_machine = world.nodes_of("db").remove(0);
            world.patch(Kind::Machine, &its_machine, json!({"metadata": {"annotations": {keys::PRIORITY: "2"}}}));
            world.expect_size(1);
            world
                .run("scale pool --replicas 1 --wait --timeout 1m")
                .await
                .exits(0)
                .says("Forecast: removing 2 machines");
            assert_eq!((world.names(Kind::Machine), world.departures("db").len()), (vec![its_machine], 0));
        });
    }
}

#[test]
fn a_blind_shrink_is_refused_and_growth_reads_no_pod() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        world.move_nodes_to_shoot();
        world.run_idle("scale pool --replicas 2").await.exits(1).says("no other cluster was named").says("--no-drain`");
        world.run_idle("scale pool --replicas 2 --dry-run").await.exits(0).says("a real run stops here");

        let growth = world.start("scale pool --replicas 4");
        let network = growth.network.clone();
        growth.end().await.exits(0);
        assert_eq!(network.reads.take(), []);
    });
}

#[test]
fn scale_takes_over_a_pool_whose_run_has_died() {
    for (layout, is_blind) in
        Layout::USUAL.both_kinds().into_iter().flat_map(|layout| [(layout, false), (layout, true)])
    {
        simulate(async {
            let world = layout.running(&[web(9)], &[("web", 1)]).await;
            let client = world.start("rolling-update pool --class v2");
            world.until(|| !world.departures("web").is_empty()).await;
            client.kill();
            if is_blind {
                world.move_nodes_to_shoot();
            }

            world.expect_size(8);
            world.run("scale pool --replicas 8").await.exits(0);
            sleep(secs(60)).await;
            assert!(world.running("v1") >= 7 && world.running("v2") == 1, "{:?}", world.names(Kind::Machine));
            assert_eq!(world.our_cordons().len(), usize::from(is_blind));
            world.run("rolling-update pool --class v2 --target-context shoot").await.exits(0);
            world.assert_settled("v2", 8).await;
        });
    }
}
