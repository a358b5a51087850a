//! What the owners of the applications are told in their own cluster.

use mcmctl::testkit::cluster::error::ApiError;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::request::Request;
use serde_json::Value;
use tokio::time::Instant;

use crate::world::apps::{Layout, web};
use crate::world::{secs, simulate};

#[test]
fn each_evicted_or_surged_pod_and_each_cordoned_node_gets_an_event() {
    for (flag, surged) in [("--no-surge-pods", 0), ("--surge-pods", 6)] {
        simulate(async {
            let world = Layout::USUAL.running(&[web(6)], &[]).await;
            let pods = world.all(Kind::Pod);
            world.run(&format!("rolling-update pool --class v2 --change-cause new_kernel {flag}")).await.exits(0);
            let events = world.all(Kind::Event);
            let with = |reason: &str| Vec::from_iter(events.iter().filter(|event| event["reason"] == reason));
            assert_eq!(
                [with("RolloutEvicted").len(), with("RolloutSurged").len(), with("RolloutCordoned").len()],
                [6, surged, 3]
            );
            for event in with("RolloutEvicted") {
                assert!(pods.iter().any(|pod| pod["metadata"]["uid"] == event["involvedObject"]["uid"]));
                assert_eq!(
                    event["message"],
                    "Evicted, because mcmctl is replacing machines of mcd/pool: class v1 -> v2; cause: new kernel"
                );
            }
        });
    }
}

#[test]
fn a_refusal_of_the_events_delays_nothing() {
    let time_taken = |is_refused: bool| {
        simulate(async {
            let world = Layout::USUAL.running(&[web(6)], &[]).await;
            let refusal = move |request: &Request| {
                (is_refused && request.kind == Kind::Event).then(|| ApiError::from_status(403, &Value::Null))
            };
            world.refuse.replace(Some(Box::new(refusal)));
            let began = Instant::now();
            world.run("rolling-update pool --class v2").await.exits(0);
            began.elapsed()
        })
    };
    assert!(time_taken(true) <= time_taken(false) + secs(3));
}
