//! A Pod has to fit before it is evicted.

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::App;
use serde_json::json;

use crate::world::apps::{Layout, web};
use crate::world::simulate;

#[test]
fn a_class_that_no_pod_fits_fails_with_no_eviction() {
    for layout in (Layout { processors: 1, ..Layout::USUAL }).both_kinds() {
        simulate(async {
            let world = layout.running(&[web(6)], &[]).await;
            let run = world.run(&layout.roll("tainted", "--on-failure=rollback")).await.exits(4);
            run.says("no Node would take").says("Deployment default/web: it does not tolerate");
            world.assert_settled("v1", 3).await;
            assert_eq!(world.evictions_asked(), [""; 0]);
        });
    }
}

#[test]
fn a_pod_that_is_tied_to_its_node_keeps_its_machine_and_its_neighbours_and_fails_no_class() {
    simulate(async {
        let tied = App::new("Deployment", "tied", 1).with(&json!({"spec": {"nodeSelector": {"dongle": "yes"}}}));
        let world = Layout::USUAL.running(&[web(6), tied], &[]).await;
        let node = world.nodes_of("tied").remove(0);
        world.patch(Kind::Node, &node, json!({"metadata": {"labels": {"dongle": "yes"}}}));
        let run = world.run("rolling-update pool --class v2 --on-failure=rollback").await.exits(3);
        run.says("Deployment default/tied: the new Nodes do not match").says("stays unjudged");
        assert_eq!((world.machines_of("v1"), world.departures("tied").len()), (vec![node.clone()], 0));
        assert!(world.departures("web").iter().all(|departure| departure.node != node));
    });
}
