//! A budget that is already broken must not keep the Pods that broke it from going back.

use std::rc::Rc;

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::{App, Builder, rolling};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::world::apps::web;
use crate::world::pod_referee::BAD_CLASS;
use crate::world::{World, epoch, secs, simulate, stage};

/// A bad image has rolled out, and no Pod of the application is ready.
async fn outage(app: App<'_>, budget: Value) -> Rc<World> {
    let mut builder = Builder::new(epoch());
    builder.deployment("pool", 3, &rolling(json!(1), json!(0)), &[stage("v1", 0, 2), stage(BAD_CLASS, 3, 1)]);
    builder.budget(app.name, budget);
    let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": epoch()});
    builder.apps("pool", 8, &[app.with(&json!({"status": {"conditions": [unready]}}))]);
    World::with_pods(builder.store, 1).await.judged(3, 1, 0)
}

#[test]
fn a_rollback_has_the_pods_back_in_a_boot_and_a_minute() {
    for (pods, budget) in [(6, json!({"maxUnavailable": 1})), (1, json!({"minAvailable": 1}))] {
        simulate(async {
            let world = outage(web(pods), budget).await;
            let client = world.start("rollback pool");
            sleep(secs(25)).await;
            assert!(world.departures("web").is_empty(), "a Pod gets 30 s before it counts as dead");
            sleep(secs(35)).await;
            assert_eq!((world.ready("web"), world.departures("web").len()), (pods, pods));
            client.end().await.exits(0);
            world.assert_settled("v1", 3).await;
        });
    }
}

#[test]
fn any_other_dead_pod_keeps_its_machine_cordoned_and_is_named_with_the_way_on() {
    let cases = [
        (App::new("StatefulSet", "db", 3), json!({"maxUnavailable": 1})),
        (App::new("Deployment", "db", 3).with_volume(), json!({"maxUnavailable": 1})),
        (App::new("Deployment", "db", 3), json!({"maxUnavailable": 0})),
        (App::new("Deployment", "db", 3), json!({"minAvailable": "100%"})),
    ];
    for (app, budget) in cases {
        simulate(async {
            let world = outage(app, budget).await;
            let run = world.run("rollback pool --drain-timeout 2m").await.exits(3);
            run.says("`kubectl -n default delete pod db-").says("unhealthyPodEvictionPolicy");
            world.run("pause --stale").await.exits(0);
            sleep(secs(600)).await;
            assert_eq!((world.our_cordons().len(), world.departures("db").len()), (1, 0));

            world.patch(Kind::Budget, "db", json!({"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}}));
            world.run("resume pool").await.exits(0);
            world.assert_settled("v1", 3).await;
            assert_eq!(world.ready("db"), 3);
        });
    }
}

#[test]
fn a_rollout_that_goes_forwards_deletes_no_pod() {
    simulate(async {
        let world = outage(web(6), json!({"maxUnavailable": 1})).await;
        world.run("rolling-update pool --class v2 --drain-timeout 1m").await.exits(3);
        assert!(world.departures("web").is_empty());
    });
}
