//! Drains that cannot be done are never forced.

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::App;
use serde_json::json;
use tokio::time::sleep;

use crate::world::apps::{Layout, web};
use crate::world::{secs, simulate};

#[test]
fn a_pod_whose_budget_allows_nothing_keeps_its_machine_while_the_others_roll() {
    for layout in [1, 2].into_iter().flat_map(|surge| Layout { surge, ..Layout::USUAL }.both_kinds()) {
        simulate(async {
            let world = layout.running(&[App::new("StatefulSet", "db", 1), web(6)], &[("db", 0)]).await;
            let its_machine = world.nodes_of("db").remove(0);
            let run = world.run(&layout.roll("v2", "--drain-timeout 1m")).await.exits(3);
            run.says("PodDisruptionBudget default/db").says("default/db-0");
            assert_eq!(world.our_cordons(), [""; 0]);

            // MCM would force a drain after two hours.
            sleep(secs(3 * 3600)).await;
            assert!(world.departures("db").is_empty());
            assert!(world.find(Kind::Machine, &its_machine).unwrap()["metadata"]["deletionTimestamp"].is_null());
            assert_eq!((world.running("v1"), world.ready("web")), (1, 6));

            world.run("resume pool --no-drain --timeout 3h").await.exits(0);
            world.assert_settled("v2", 3).await;
            assert_eq!(world.ready("db"), 1);
        });
    }
}

#[test]
fn a_machine_that_was_put_back_is_drained_once_its_budget_allows() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            let world = layout.running(&[App::new("StatefulSet", "db", 1), web(6)], &[("db", 0)]).await;
            world.run(&layout.roll("v2", "--drain-timeout 1m")).await.exits(3);
            world.patch(Kind::Budget, "db", json!({"spec": {"maxUnavailable": 1}}));
            world.run("resume pool").await.exits(0);
            world.assert_settled("v2", 3).await;
        });
    }
}

#[test]
fn a_pod_with_no_controller_blocks_its_machine() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            let world = layout.running(&[App::new("", "debug", 1), web(6)], &[]).await;
            world.run(&layout.roll("v2", "--drain-timeout 1m")).await.exits(3).says("default/debug-0");
            sleep(secs(600)).await;
            assert_eq!((world.running("v1"), world.ready("debug"), world.our_cordons().len()), (1, 1, 0));
        });
    }
}

#[test]
fn no_stop_leaves_a_guarded_machine_for_the_paused_controller_to_delete() {
    for seconds in (2..40).step_by(3) {
        simulate(async {
            let layout = Layout { surge: 2, ..Layout::USUAL };
            let world = layout.running(&[App::new("StatefulSet", "db", 3), web(3)], &[("db", 0)]).await;
            let client = world.start(&layout.roll("v2", "--drain-timeout 1m"));
            sleep(secs(seconds)).await;
            client.interrupt().await.exits(130);
            sleep(secs(600)).await;
            assert_eq!((world.running("v1"), world.ready("db")), (3, 3), "after Ctrl-C at {seconds} s");
        });
    }
}
