//! What mcmctl says of each state that the machine controller can leave a Machine in, and when it gives up on one.

use std::rc::Rc;

use mcmctl::testkit::cluster::Cluster;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::objects::meta::text;
use mcmctl::testkit::model::request::Request;
use mcmctl::testkit::sandbox::cloud::{QUOTA_MESSAGE, phase_patch};
use mcmctl::testkit::sandbox::fleet::NAMESPACE;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::world::{World, secs, simulate};

fn create(world: &World, kind: Kind, object: Value) {
    world.sandbox.apply(&Request::create(kind, NAMESPACE, object)).unwrap();
}

/// Asserts the gravest cause that `status` gives, and returns its message.
async fn assert_cause(world: &Rc<World>, reason: &str, words: &str) -> String {
    let status = world.run("status pool -o json").await.document();
    let cause = &status["waitingFor"][0];
    let message = text(&cause["message"]);
    assert!(cause["reason"] == reason && message.contains(words), "not {reason}, {words:?}: {}", status["waitingFor"]);
    message.to_owned()
}

/// A pool whose one machine has been deleted. The machine controller is stopped, so that the test can play it.
async fn deleted_machine() -> (Rc<World>, String) {
    let world = World::deployment(1, 1, 0).await;
    let machine = world.names(Kind::Machine).remove(0);
    world.cloud.take();
    world.resize(0);
    sleep(secs(2)).await;
    (world, machine)
}

fn report_deletion(world: &World, machine: &str, state: &str, description: &str) {
    world.patch(Kind::Machine, machine, phase_patch("Terminating", "Delete", state, description, world.sandbox.now()));
}

fn start_drain(world: &World, machine: &str) {
    report_deletion(world, machine, "Processing", "Initiate node drain");
    world.patch(Kind::Node, machine, json!({"spec": {"unschedulable": true}}));
}

#[test]
fn a_refused_deletion_names_the_provider_and_times_out() {
    simulate(async {
        let world = World::deployment_on("stuck-delete", 2, 1, 0).await;
        let began = Instant::now();
        let run = world.run("rolling-update pool --class v2 --timeout 1m").await.exits(3);
        assert!(began.elapsed() < secs(120), "it took {:?}", began.elapsed());
        run.says("the provider cannot delete").says("the VM has deletion protection");
        assert!(!assert_cause(&world, "deletion-failed", "deletion protection").await.contains("forces it in"));
    });
}

#[test]
fn each_step_of_a_deletion_is_told_from_the_drain() {
    let steps = [
        ("Processing", "Drain successful. Initiate VM deletion", "deleting", "the provider"),
        ("Processing", "Force Drain successful. Delete Volume Attachments", "deleting", "volumes"),
        ("Processing", "VM deletion was successful. Initiate node object deletion", "deleting", "being deleted"),
        ("Failed", "Deletion failed: denied. Initiate node object deletion", "deletion-failed", "the Node of"),
        ("Failed", "401. Set machine status to termination. Now, getting VM Status", "deletion-failed", "provider"),
        ("Failed", "Drain failed due to - a webhook. Initiate node drain", "drain-blocked", "a webhook"),
    ];
    for (state, description, reason, words) in steps {
        simulate(async {
            let (world, machine) = deleted_machine().await;
            report_deletion(&world, &machine, state, description);
            assert_cause(&world, reason, words).await;
        });
    }
}

#[test]
fn a_machine_that_never_had_a_node_is_not_said_to_drain() {
    simulate(async {
        let world = World::deployment(0, 1, 0).await;
        world.patch_class("never-ready");
        sleep(secs(2)).await;
        world.resize(1);
        sleep(secs(10)).await;
        world.resize(0);
        world.until(|| world.all(Kind::Machine)[0]["status"]["currentStatus"]["phase"] == "Terminating").await;
        assert_cause(&world, "deleting", "no Node to drain").await;
        world.run("status pool").await.says("0 draining, 1 deleting");
    });
}

#[test]
fn a_dead_machine_controller_is_named_when_a_machine_is_to_be_made_or_to_go() {
    for (surge, unavailable) in [(1, 0), (0, 1)] {
        simulate(async {
            let world = World::deployment(2, surge, unavailable).await;
            world.cloud.take();
            let began = Instant::now();
            let run = world.run("rolling-update pool --class v2 --timeout 30s").await.exits(3);
            assert!(began.elapsed() < secs(180), "it took {:?}", began.elapsed());
            run.says("the machine controller has not acted on");
        });
    }
}

#[test]
fn a_machine_controller_that_dies_between_two_steps_is_named() {
    for step in [
        "Deleting machine from cloud provider",
        "Initiate node drain",
        "Initiate node object deletion",
        "Initiate machine object finalizer removal",
    ] {
        simulate(async {
            let (world, machine) = deleted_machine().await;
            report_deletion(&world, &machine, "Processing", step);
            sleep(secs(90)).await;
            assert_cause(&world, "machine-controller-down", &machine).await;
        });
    }
}

#[test]
fn a_machine_controller_that_dies_in_mid_drain_is_known_by_its_lease() {
    simulate(async {
        let world = World::deployment_on("stuck-drain", 1, 1, 0).await;
        let rollout = world.midway("--timeout 1m", 1).await;
        sleep(secs(10)).await;
        world.cloud.take();
        let died = Instant::now();
        let renewed = json!({"renewTime": world.sandbox.now().with_micros()});
        create(&world, Kind::Lease, json!({"metadata": {"name": "machine-controller"}, "spec": renewed}));
        rollout.end().await.exits(3).says("the machine controller has not acted on");
        assert!(died.elapsed() < secs(300), "it took {:?}", died.elapsed());
    });
}

#[test]
fn a_missing_secret_stops_preflight() {
    simulate(async {
        let world = World::deployment(1, 1, 0).await;
        let reference = json!({"name": "cloud", "namespace": NAMESPACE});
        world.patch(Kind::Class, "v2", json!({"secretRef": reference}));
        let refused = world.run_idle("rolling-update pool --class v2").await.exits(1);
        refused.says("the Secret default/cloud of the MachineClass v2 does not exist");

        create(&world, Kind::Secret, json!({"metadata": {"name": "cloud"}, "data": {"userData": "c2VjcmV0"}}));
        let run = world.run("rolling-update pool --class v2 -o json").await.exits(0);
        assert!(!run.out.contains("c2VjcmV0") && !run.err.contains("c2VjcmV0"));
    });
}

#[test]
fn a_secret_that_goes_missing_later_is_named_in_the_diagnosis() {
    simulate(async {
        let world = World::deployment(1, 1, 0).await;
        let reference = json!({"name": "cloud", "namespace": NAMESPACE});
        create(&world, Kind::Class, json!({"metadata": {"name": "no-secret"}, "secretRef": reference}));
        create(&world, Kind::Secret, json!({"metadata": {"name": "cloud"}}));
        let rollout = world.start("rolling-update pool --class no-secret --timeout 3m");
        sleep(secs(90)).await;
        assert_cause(&world, "not-created", "Secret").await;
        world.delete(Kind::Secret, "cloud");
        assert_cause(&world, "class", "the Secret default/cloud").await;
        rollout.end().await.exits(3).says("the Secret default/cloud");
    });
}

#[test]
fn the_time_until_a_drain_is_forced_follows_max_evict_retries() {
    simulate(async {
        let (world, machine) = deleted_machine().await;
        world.patch(Kind::Machine, &machine, json!({"spec": {"maxEvictRetries": 2}}));
        start_drain(&world, &machine);
        assert_cause(&world, "draining", "MCM forces it in 4").await;

        // A drain that fails is begun anew, so it never uses up its retries.
        report_deletion(&world, &machine, "Failed", "Drain failed due to - a bad budget. Initiate node drain");
        assert_cause(&world, "drain-blocked", "MCM forces it in 1h59m").await;

        world.patch(Kind::Machine, &machine, json!({"metadata": {"labels": {"force-deletion": "True"}}}));
        assert_cause(&world, "drain-blocked", "MCM is forcing it").await;
    });
}

/// The cause of a drain under a budget that has allowed no disruption for a while, and covers one Pod on the Node.
fn assert_cause_under_budget(pod_patch: Value, desired_healthy: u32, exhausted_for: u64, reason: &str) {
    simulate(async {
        let (world, machine) = deleted_machine().await;
        start_drain(&world, &machine);
        let mut pod = json!({"metadata": {"name": "web-0", "labels": {"app": "web"}}, "spec": {"nodeName": machine}});
        json_patch::merge(&mut pod, &pod_patch);
        create(&world, Kind::Pod, pod);
        let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        world.patch(Kind::Pod, "web-0", json!({"status": ready}));
        if !pod_patch["status"].is_null() {
            world.patch(Kind::Pod, "web-0", pod_patch);
        }
        let selector = json!({"matchLabels": {"app": "web"}});
        create(&world, Kind::Budget, json!({"metadata": {"name": "web"}, "spec": {"selector": selector}}));
        let since = world.sandbox.now() - secs(exhausted_for);
        let status = json!({
            "expectedPods": 3, "currentHealthy": 2, "desiredHealthy": desired_healthy, "disruptionsAllowed": 0,
            "conditions": [{"type": "DisruptionAllowed", "status": "False", "lastTransitionTime": since}],
        });
        world.patch(Kind::Budget, "web", json!({"status": status}));
        assert_cause(&world, reason, &machine).await;
    });
}

#[test]
fn a_budget_blocks_no_drain_through_pods_that_it_does_not_keep() {
    let daemon_set = json!({"kind": "DaemonSet", "name": "agent", "controller": true});
    for pod in [
        json!({"metadata": {"ownerReferences": [daemon_set]}}),
        json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "1"}}}),
        json!({"status": {"phase": "Pending"}}),
    ] {
        assert_cause_under_budget(pod, 3, 600, "draining");
    }
}

#[test]
fn a_budget_that_waits_for_a_pod_blocks_only_once_that_has_lasted() {
    assert_cause_under_budget(json!({}), 2, 20, "draining");
    assert_cause_under_budget(json!({}), 2, 600, "drain-blocked");
    assert_cause_under_budget(json!({}), 3, 20, "drain-blocked");
}

#[test]
fn a_node_that_joined_is_named_with_what_keeps_its_machine_pending() {
    for (class, reason, words) in [
        ("critical-components", "critical-components", "node.gardener.cloud/critical-components-not-ready"),
        ("node-not-ready", "node-not-ready", "Ready is False (KubeletNotReady: no network)"),
    ] {
        simulate(async {
            let world = World::deployment(1, 1, 0).await;
            create(&world, Kind::Class, json!({"metadata": {"name": class}}));
            let rollout = world.start(&format!("rolling-update pool --class {class} --timeout 1m"));
            sleep(secs(30)).await;
            assert_cause(&world, reason, words).await;
            rollout.end().await.exits(3).says(words);
        });
    }
}

#[test]
fn an_ill_machine_is_named_with_its_failing_condition_and_is_not_counted_as_booting() {
    simulate(async {
        let world = World::deployment(1, 1, 0).await;
        let _rollout = world.start("rolling-update pool --class flaps --min-ready 1m");
        sleep(secs(30)).await;
        let message = assert_cause(&world, "unhealthy", "Ready is False (KubeletNotReady: no network)").await;
        assert!(!message.contains("DiskPressure"), "{message}");
        world.run("status pool").await.says("0 booting, 1 failing");
    });
}

#[test]
fn each_phase_goes_by_its_own_name() {
    let phases = [
        (["InPlaceUpdateFailed", "InPlaceUpdate", "Failed", "no space"], "update-failed", "no space"),
        (["InPlaceUpdating", "InPlaceUpdate", "Processing", ""], "updating", "in place"),
        (["Hibernating", "Sleep", "Processing", ""], "unknown-phase", "Hibernating"),
        (["Failed", "Create", "Failed", QUOTA_MESSAGE], "provider", "quota exceeded"),
        (["Failed", "Create", "Failed", "Machine m failed to join the cluster in 20m0s"], "not-joined", "not joined"),
        (["Failed", "HealthCheck", "Failed", "Too ill. Node Conditions: [{Type:Ready}]"], "unhealthy", "Too ill"),
    ];
    for ([phase, operation, state, description], reason, words) in phases {
        simulate(async {
            let world = World::deployment(1, 1, 0).await;
            world.controllers.take();
            let machine = &world.names(Kind::Machine)[0];
            let mut status = phase_patch(phase, operation, state, description, world.sandbox.now());
            status["status"]["conditions"] = Value::Null;
            world.patch(Kind::Machine, machine, status);
            world.delete(Kind::Node, machine);
            assert!(!assert_cause(&world, reason, words).await.contains("Type:Ready"));
        });
    }
}
