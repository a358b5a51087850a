//! Drains, with the real scheduler, the real workload controllers and real evictions.
//!
//! The model of a cloud moves no Pod when it deletes a machine, so every Pod that moves here was evicted by mcmctl.

use std::collections::BTreeSet;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::access::grant_without_drains;
use crate::access::{acting, grant_drains, login};
use crate::run::start;
use crate::support::pods::cluster::PodCluster;
use crate::support::pods::kubelets::{BAD_IMAGE, Pace};
use crate::support::pods::workloads::Workloads;
use crate::support::server::Server;
use crate::support::site::{Options, Site, rolling};
use crate::support::until;

pub const TESTS: &[crate::PodTest] = &crate::tests![
    a_bad_image_costs_one_pod_in_all_and_the_pool_no_machine,
    a_pod_whose_budget_allows_nothing_keeps_its_machine,
    a_drained_rollout_keeps_to_a_budget_and_moves_each_pod_once,
    an_interrupted_or_killed_drain_leaves_only_a_persons_cordon,
    the_pods_can_be_in_another_cluster,
    surged_pods_come_back_from_a_bad_image_and_are_never_missing_on_a_good_one,
    the_older_role_is_enough_only_for_no_drain,
];

const DRAIN: &str = "rolling-update pool --class v2";
const PACE: Pace = Pace { boot: None, pod_start: Duration::from_millis(300), pod_stop: Duration::from_millis(100) };

/// A site with the deployment `pool` on the class `v1`, and no workload yet.
fn pool_on(cluster: &PodCluster, replicas: usize, surge: usize) -> (Site<'_>, Workloads) {
    let site = Site::new(&cluster.server, Options::default());
    site.add("MachineDeployment", &["pool"], replicas, "v1", &rolling(surge, 0));
    let workloads = Workloads::new(&site, cluster, PACE);
    (site, workloads)
}

fn name(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().to_owned()
}

/// The Machines of a class that are not being deleted. Each has the same name as its Node.
fn machines_of(site: &Site, class: &str) -> BTreeSet<String> {
    let is_wanted = |machine: &&Value| {
        machine["spec"]["class"]["name"] == class && machine["metadata"]["deletionTimestamp"].is_null()
    };
    site.list("machines").iter().filter(is_wanted).map(name).collect()
}

/// The Nodes that are cordoned, and the Nodes that have mcmctl's mark.
fn cordons(workloads: &Workloads) -> (Vec<String>, Vec<String>) {
    let nodes = workloads.nodes();
    let cordoned = nodes.iter().filter(|node| node["spec"]["unschedulable"] == true);
    let marked = nodes.iter().filter(|node| node["metadata"]["annotations"]["mcmctl/cordon"].is_string());
    (cordoned.map(name).collect(), marked.map(name).collect())
}

/// Each write of mcmctl's to a Pod of the site, as its subresource and the Pod's name.
fn writes_to_pods(site: &Site, cluster: &PodCluster) -> Vec<(String, String)> {
    let is_wanted = |entry: &&Value| {
        entry["user"]["username"] == "operator"
            && entry["objectRef"]["resource"] == "pods"
            && entry["objectRef"]["namespace"] == *site.namespace
            && !["get", "list", "watch"].contains(&entry["verb"].as_str().unwrap())
    };
    let text = |entry: &Value, field: &str| entry["objectRef"][field].as_str().unwrap_or_default().to_owned();
    let (entries, _) = cluster.server.audit(0);
    entries.iter().filter(is_wanted).map(|entry| (text(entry, "subresource"), text(entry, "name"))).collect()
}

#[track_caller]
fn assert_runs_on(site: &Site, workloads: &Workloads, app: &str, class: &str) {
    let machines = machines_of(site, class);
    for pod in workloads.pods(app).iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()) {
        assert!(machines.contains(pod["spec"]["nodeName"].as_str().unwrap()), "{} is not on {class}", name(pod));
    }
}

fn a_drained_rollout_keeps_to_a_budget_and_moves_each_pod_once(cluster: &PodCluster) {
    let (site, mut workloads) = pool_on(cluster, 4, 2);
    workloads.add("web", 8, Some(1));
    workloads.add("batch", 4, None);

    let events = site.start(&format!("{DRAIN} -o json")).exits(0).events();

    assert!(events.iter().any(|event| event["event"] == "drain" && event["stage"] == "started"));
    assert_eq!(site.settled("v2", 4), [6, 4, 4, 4]);
    let pods = workloads.recovered();
    assert_eq!((pods.lowest["web"], pods.evicted, pods.evicted_twice), (7, 12, 0));
    assert_runs_on(&site, &workloads, "web", "v2");
    assert_runs_on(&site, &workloads, "batch", "v2");
    let writes = writes_to_pods(&site, cluster);
    assert!(writes.len() >= 12 && writes.iter().all(|(subresource, _)| subresource == "eviction"), "{writes:?}");
}

fn a_bad_image_costs_one_pod_in_all_and_the_pool_no_machine(cluster: &PodCluster) {
    let (site, mut workloads) = pool_on(cluster, 3, 2);
    workloads.add("web", 6, Some(3));
    workloads.add("batch", 6, None);
    let old_machines = machines_of(&site, "v1");

    site.start(&format!("rolling-update pool --class {BAD_IMAGE} --timeout 15s --on-failure=rollback"))
        .exits(4)
        .says(&format!("Deployment {}/", site.namespace))
        .says("has 5 of its 6 Pods ready")
        .says("CrashLoopBackOff");

    site.settled("v1", 3);
    assert_eq!(machines_of(&site, "v1"), old_machines);
    let pods = workloads.recovered();
    assert_eq!(pods.lowest_in_all, 11);
    assert_eq!(cordons(&workloads), (vec![], vec![]));
}

fn a_pod_whose_budget_allows_nothing_keeps_its_machine(cluster: &PodCluster) {
    let (site, mut workloads) = pool_on(cluster, 3, 2);
    workloads.add("web", 3, None);
    workloads.add("db", 1, Some(0));
    let db = workloads.pods("db").remove(0);
    let its_machine = db["spec"]["nodeName"].as_str().unwrap().to_owned();

    site.start(&format!("{DRAIN} --drain-timeout 8s"))
        .exits(3)
        .says(&format!("PodDisruptionBudget {}/db", site.namespace))
        .says(&name(&db));

    // A controller that took the stopped pool for a finished one would need a moment to delete the machine.
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!(machines_of(&site, "v1"), [its_machine].into());
    assert_eq!(workloads.referee.log().lowest["db"], 1);
    assert_eq!(workloads.pods("db")[0]["metadata"]["uid"], db["metadata"]["uid"]);
    assert_eq!(cordons(&workloads), (vec![], vec![]));

    workloads.api.patch(&format!("{}/db", workloads.budgets_path()), &json!({"spec": {"maxUnavailable": 1}}));
    site.start("resume pool --drain-timeout 15m").exits(0);
    site.settled("v2", 3);
    assert_runs_on(&site, &workloads, "db", "v2");
}

fn an_interrupted_or_killed_drain_leaves_only_a_persons_cordon(cluster: &PodCluster) {
    // With this surge all three machines are drained at once, the one that a person has cordoned too.
    let (site, mut workloads) = pool_on(cluster, 3, 3);
    workloads.add("web", 6, None);
    let old_machines = machines_of(&site, "v1");
    let persons = old_machines.first().unwrap().clone();
    workloads.api.patch(&format!("/api/v1/nodes/{persons}"), &json!({"spec": {"unschedulable": true}}));
    workloads.kubelets.hold_starts(true);
    let await_mid_drain = || {
        until("all the old machines are being drained", || {
            let is_withdrawn = |machine: &&Value| machine["metadata"]["annotations"]["mcmctl/drain"].is_string();
            let withdrawn = site.list("machines").iter().filter(is_withdrawn).count();
            withdrawn == 3 && cordons(&workloads).1.len() == 2 && workloads.referee.log().evicted > 0
        });
    };

    let run = site.start(DRAIN);
    await_mid_drain();
    run.signal(Signal::SIGINT).exits(130);
    assert_eq!(cordons(&workloads), (vec![persons.clone()], vec![]));

    // No drain starts until the workload has recovered from the last one.
    workloads.kubelets.hold_starts(false);
    workloads.recovered();
    workloads.referee.reset();
    workloads.kubelets.hold_starts(true);
    let run = site.start(DRAIN);
    await_mid_drain();
    drop(run);
    assert_eq!(cordons(&workloads).0.len(), 3);

    workloads.kubelets.hold_starts(false);
    site.start("rolling-update pool --rollback --take-over").exits(0);
    site.settled("v1", 3);
    assert_eq!(cordons(&workloads), (vec![persons], vec![]));
    assert_eq!(machines_of(&site, "v1"), old_machines);
    workloads.recovered();
    assert_runs_on(&site, &workloads, "web", "v1");
}

fn the_pods_can_be_in_another_cluster(cluster: &PodCluster) {
    let control = Server::start();
    let site = Site::new(&control, Options { target: Some(&cluster.server), ..Options::default() });
    site.add("MachineDeployment", &["pool"], 2, "v1", &rolling(1, 0));
    let mut workloads = Workloads::new(&site, cluster, PACE);
    workloads.add("web", 4, Some(1));

    site.idle(DRAIN, 1).says("--target-kubeconfig");
    site.start(&format!("{DRAIN} --target-kubeconfig {}", cluster.server.kubeconfig("operator").display())).exits(0);

    site.settled("v2", 2);
    let pods = workloads.recovered();
    assert_eq!((pods.lowest["web"], pods.evicted, pods.evicted_twice), (3, 4, 0));
    assert_runs_on(&site, &workloads, "web", "v2");
}

fn the_older_role_is_enough_only_for_no_drain(cluster: &PodCluster) {
    let (site, mut workloads) = pool_on(cluster, 2, 1);
    grant_without_drains(&site);
    let account = login(&site, "mcmctl");
    let rolls_with_no_refusal = |words: &str| {
        let ran = start(&mut acting(&site, &account), &format!("{words} -o json -v")).exits(0);
        // Without drains the volumes only serve a warning, and are done without.
        let mut refusals = ran.err.lines().filter(|line| line.contains(": 403"));
        assert!(
            refusals.all(|line| line.contains("/persistentvolumes") && words.contains("--no-drain")),
            "{words}:\n{}",
            ran.err
        );
        assert!(ran.events().iter().all(|event| event["check"] != "rights"), "{words}:\n{}", ran.out);
    };

    rolls_with_no_refusal("rolling-update pool --class v3 --no-drain");
    site.settled("v3", 2);

    workloads.add("web", 4, Some(1));
    site.read_only(&mut acting(&site, &account), DRAIN, 1).says("mcmctl-drain");
    assert_eq!((cordons(&workloads), workloads.referee.log().evicted), ((vec![], vec![]), 0));

    grant_drains(&site, &account);
    rolls_with_no_refusal(DRAIN);
    site.settled("v2", 2);
    assert_eq!(workloads.recovered().evicted, 4);
}

fn surged_pods_come_back_from_a_bad_image_and_are_never_missing_on_a_good_one(cluster: &PodCluster) {
    let (site, mut workloads) = pool_on(cluster, 2, 1);
    workloads.add("web", 4, Some(1));
    workloads.add("lone", 1, None);
    let spec = json!({"selector": {"matchLabels": {"app": "lone"}}, "minAvailable": 1});
    workloads.api.create(&workloads.budgets_path(), &json!({"metadata": {"name": "lone"}, "spec": spec}));
    let serving = || {
        let pods = workloads.pods("web").into_iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        Vec::from_iter(pods.map(|pod| {
            ["name", "labels", "annotations", "ownerReferences"].map(|field| pod["metadata"][field].clone())
        }))
    };
    let before = serving();

    site.start(&format!("rolling-update pool --class {BAD_IMAGE} --surge-pods --timeout 15s --on-failure=rollback"))
        .exits(4);
    until("the same Pods are in their ReplicaSet", || serving() == before);
    site.settled("v1", 2);

    site.start(&format!("{DRAIN} --surge-pods")).exits(0);
    assert_runs_on(&site, &workloads, "lone", "v2");
    let pods = workloads.recovered();
    assert_eq!((pods.lowest["web"], pods.lowest["lone"]), (4, 1));
    let deployment = workloads.api.get(&format!("/apis/apps/v1/namespaces/{}/deployments/web", site.namespace));
    assert_eq!(deployment["metadata"]["generation"], 1);
}
