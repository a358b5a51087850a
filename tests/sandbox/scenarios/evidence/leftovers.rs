//! What an earlier run, a webhook or a resize leaves in the way.

use std::cell::Cell;
use std::rc::Rc;

use mcmctl::testkit::cluster::error::ApiError;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::request::{Request, Verb};
use serde_json::json;
use tokio::time::sleep;

use crate::world::apps::{Layout, web};
use crate::world::{World, secs, simulate};

#[test]
fn a_machine_that_is_withdrawn_and_has_no_record_is_listed_and_put_back() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(3)], &[]).await;
        let machine = world.names(Kind::Machine).remove(0);
        world.patch(Kind::Machine, &machine, json!({"metadata": {"annotations": {"mcmctl/drain": "draining"}}}));
        let cordon =
            json!({"metadata": {"annotations": {"mcmctl/cordon": "mcd/pool"}}, "spec": {"unschedulable": true}});
        world.patch(Kind::Node, &machine, cordon);
        world.run("get --problems").await.says("detached");
        world.run("status pool").await.says("`mcmctl release mcd/pool` mends that");
        world.run("rolling-update pool --class v1").await.exits(0);
        world.assert_settled("v1", 3).await;
    });
}

fn is_mark(request: &Request) -> bool {
    request.kind == Kind::Node
        && matches!(&request.verb, Verb::MergePatch(patch) if patch["spec"].get("unschedulable").is_none())
}

#[test]
fn a_node_that_refuses_its_marks_is_named_and_costs_no_other_node_anything() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        let stubborn = world.names(Kind::Machine).remove(0);
        let denial = ApiError::from_status(400, &json!({"message": "admission webhook \"nodes\" denied the request"}));
        let name = stubborn.clone();
        world
            .refuse
            .replace(Some(Box::new(move |request| (is_mark(request) && request.name == name).then(|| denial.clone()))));
        world
            .run("rolling-update pool --class v2")
            .await
            .exits(0)
            .says(&format!("the marks of the Node {stubborn} stay as they are"));
        world.assert_settled("v2", 3).await;
    });
}

#[test]
fn marks_that_keep_failing_are_tried_less_and_less_often() {
    simulate(async {
        let world = World::deployment(1, 1, 0).await;
        let tries = Rc::new(Cell::new(0));
        let counter = tries.clone();
        world.refuse.replace(Some(Box::new(move |request| {
            counter.set(counter.get() + u32::from(is_mark(request)));
            is_mark(request).then(|| ApiError::from_status(503, &json!({})))
        })));
        let _client = world.start("rolling-update pool --class never-ready");
        sleep(secs(600)).await;
        assert!((5..25).contains(&tries.get()), "{} tries", tries.get());
    });
}

#[test]
fn a_failed_check_costs_the_machine_that_failed_it_and_not_the_canary() {
    simulate(async {
        let world = Layout { size: 4, ..Layout::USUAL }.running(&[web(1)], &[]).await;
        let machines = world.names(Kind::Machine);
        world.terms.take();
        world
            .run(&format!("replace {} {} --stop-after-canary --check passes", machines[2], machines[3]))
            .await
            .exits(0);
        let canary = world.names(Kind::Machine).into_iter().find(|name| !machines.contains(name)).unwrap();
        world.patch_pool(json!({"spec": {"replicas": 5}}));
        sleep(secs(15)).await;
        world.run("resume pool --check fails").await.exits(3);
        sleep(secs(15)).await;
        assert!(world.machines_of("v1").contains(&canary));
    });
}

#[test]
fn a_dump_whose_classes_name_secrets_rolls() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        world.patch(Kind::Class, "v1", json!({"secretRef": {"namespace": "default", "name": "cloud"}}));
        world.is_simulated.set(true);
        world.run("rolling-update pool --restart").await.exits(0);
    });
}
