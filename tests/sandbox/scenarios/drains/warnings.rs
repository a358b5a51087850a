//! Under `--no-drain`, a run warns of what happens to the workloads and does nothing about it.

use std::rc::Rc;

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::objects::meta::{items, text};
use mcmctl::testkit::sandbox::fleet::App;
use mcmctl::testkit::sandbox::pods::kubelet::BAD_IMAGE;
use serde_json::{Value, json};

use crate::world::apps::{Layout, web};
use crate::world::pod_referee::BAD_CLASS;
use crate::world::{Run, World, simulate};

const NOT_RECOVERED: &str = "Deployment default/web has not recovered on the new Nodes: ";

/// With the rights that a run with `--no-drain` is documented to need, less `also_forbidden`.
async fn run(world: &Rc<World>, command: &str, also_forbidden: &[(&'static str, Kind)]) -> Run {
    let client = world.start(command);
    client.network.forbidden.borrow_mut().extend([("watch", Kind::Pod), ("watch", Kind::Budget)]);
    client.network.forbidden.borrow_mut().extend(also_forbidden);
    client.end().await.exits(0)
}

fn events_of(run: &Run, kind: &str) -> Vec<Value> {
    run.events().into_iter().filter(|event| event["event"] == kind).collect()
}

#[test]
fn a_workload_that_does_not_recover_is_named_as_it_happens_and_in_the_result_and_no_step_changes() {
    for layout in Layout::USUAL.both_kinds() {
        let command = layout.roll(BAD_CLASS, "--no-drain --update-period 1m -o json");
        let [seeing, blind] = [&[][..], &[("list", Kind::Pod)]]
            .map(|forbidden| simulate(async { run(&layout.running(&[web(6)], &[]).await, &command, forbidden).await }));

        let [warning] = &events_of(&seeing, "warning")[..] else { panic!("{}", seeing.out) };
        let message = text(&warning["message"]);
        assert!(message.starts_with(NOT_RECOVERED) && message.contains("CrashLoopBackOff"), "{message}");
        assert!(text(&warning["time"]) < text(&events_of(&seeing, "scale").last().unwrap()["time"]));
        let result = seeing.result();
        let hint = format!("{NOT_RECOVERED}it has 0 of its 6 Pods ready");
        assert!(items(&result["hints"]).iter().any(|found| text(found).starts_with(&hint)), "{result}");

        assert_eq!(events_of(&seeing, "scale"), events_of(&blind, "scale"));
        assert_eq!(blind.err, "");
    }
}

#[test]
fn workloads_that_recover_or_were_unready_from_the_start_get_no_warning() {
    simulate(async {
        let crashes = json!({"spec": {"containers": [{"image": BAD_IMAGE}]}, "status": {"conditions": []}});
        let world = Layout::USUAL.running(&[web(6), App::new("Deployment", "broken", 3).with(&crashes)], &[]).await;
        let run = run(&world, &Layout::USUAL.roll("v2", "--no-drain --update-period 1m -o json"), &[]).await;
        assert_eq!(events_of(&run, "warning"), [json!(null); 0]);
        assert!(!run.out.contains("default/broken") && !run.out.contains(NOT_RECOVERED), "{}", run.out);
    });
}

#[test]
fn a_canary_is_said_to_carry_no_workload_unless_the_run_drains() {
    for (flags, is_said) in [("--canary 1 --no-drain", true), ("--canary 1", false), ("--no-drain", false)] {
        simulate(async {
            let world = Layout::USUAL.running(&[web(6)], &[]).await;
            let run = world.run(&Layout::USUAL.roll("v2", flags)).await.exits(0);
            assert_eq!(run.err.contains("the canary carries no workload"), is_said, "{flags}: {}", run.err);
        });
    }
}

#[test]
fn a_cluster_with_no_pods_is_asked_for_them_once() {
    simulate(async {
        let world = World::deployment(6, 1, 0).await;
        let client = world.start("rolling-update pool --class v2 --no-drain --canary 1 --update-period 1m");
        let network = client.network.clone();
        let run = client.end().await.exits(0);
        assert!(!run.err.contains("workload"), "{}", run.err);
        let of_pods: Vec<_> = network.reads.take().into_iter().filter(|(_, kind)| *kind == Kind::Pod).collect();
        assert_eq!(of_pods, [("list", Kind::Pod)]);
    });
}
