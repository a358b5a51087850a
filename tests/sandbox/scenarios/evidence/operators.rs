//! Pods that an operator looks after, or whose controller mcmctl does not know.

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::App;

use crate::world::apps::{Layout, web};
use crate::world::kinds::{never_replaced, operated, task_of};
use crate::world::simulate;

#[test]
fn a_storage_pod_that_waits_for_its_neighbours_does_not_keep_them() {
    simulate(async {
        let apps = [web(2), never_replaced(operated("InstanceManager", "storage", 1))];
        let world = Layout { size: 1, ..Layout::USUAL }.running(&apps, &[("storage", 0)]).await;
        let client = world.start("rolling-update pool --class v2 --timeout 20s");
        world.until(|| world.departures("web").len() == 2).await;
        assert_eq!(world.departures("storage").len(), 0);
        world.delete(Kind::Budget, "storage");
        client.end().await.exits(0);
    });
}

#[test]
fn a_protected_pod_is_asked_for_one_at_a_time_so_that_its_operator_can_move_it() {
    simulate(async {
        let world = Layout { size: 2, surge: 2, ..Layout::USUAL }
            .running(&[App::new("StatefulSet", "kafka", 4)], &[("kafka", 0)])
            .await;
        let client = world.start("rolling-update pool --class v2");
        for moved in 0..4 {
            let asked_before = world.evictions_asked().len();
            world.until(|| world.evictions_asked().len() >= asked_before + 3).await;
            let mut asked = world.evictions_asked().split_off(asked_before);
            asked.dedup();
            assert_eq!((asked.len(), world.departures("kafka").len()), (1, moved));
            world.delete(Kind::Pod, &asked[0]);
        }
        client.end().await.exits(0).says("those machines go if an operator then moves the Pods");
        assert_eq!(world.fewest_ready("kafka"), 3);
    });
}

#[test]
fn a_pod_that_its_operator_moves_on_the_cordon_is_still_held_to_the_gate() {
    simulate(async {
        let world =
            Layout { size: 1, ..Layout::USUAL }.running(&[operated("Cluster", "primary", 1)], &[("primary", 0)]).await;
        let client = world.start("rolling-update pool --class pods-never-ready --timeout 1m");
        world.until(|| !world.our_cordons().is_empty()).await;
        world.delete(Kind::Pod, &world.names(Kind::Pod)[0]);
        client.end().await.exits(3).says("Cluster default/primary has 0 of its 1 Pods ready");
        assert_eq!(world.running("v1"), 1);
    });
}

#[test]
fn the_task_of_a_custom_controller_is_given_time_to_finish() {
    simulate(async {
        let world =
            Layout { size: 1, ..Layout::USUAL }.running(&[task_of(operated("Workflow", "build", 1), 120)], &[]).await;
        world.run("rolling-update pool --class v2 --timeout 30s").await.exits(0);
        assert_eq!(world.evictions_asked(), [""; 0]);
    });
}

#[test]
fn a_controller_that_makes_no_replacement_fails_no_class() {
    simulate(async {
        let world = Layout::USUAL.running(&[never_replaced(operated("NodeAgent", "agent", 3))], &[]).await;
        world.run("rolling-update pool --class v2 --timeout 20s --on-failure=rollback").await.exits(0);
        world.assert_settled("v2", 3).await;
    });
}

#[test]
fn a_stateful_set_of_another_api_group_is_not_looked_up_in_apps() {
    simulate(async {
        let world = Layout::USUAL.running(&[operated("StatefulSet", "kruise", 3)], &[]).await;
        let client = world.start("rolling-update pool --class pods-never-ready --timeout 1m");
        client.end().await.exits(3).says("StatefulSet default/kruise has 2 of its 3 Pods ready");
        assert_eq!((world.running("v1"), world.all(Kind::StatefulSet).len()), (3, 0));
    });
}
