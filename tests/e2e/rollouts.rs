//! Rollouts, from start to end.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::run::{bare, deployment, start};
use crate::support::server::Server;
use crate::support::site::{Options, Site, object, pool_spec, rolling};
use crate::support::until;

pub const TESTS: &[crate::Test] = &crate::tests![
    a_pool_rolls_within_its_bounds_as_the_dry_run_foresaw,
    the_status_and_the_nodes_show_the_rollout_and_a_resize_is_followed,
    a_timeout_pauses_safely_and_a_new_target_fixes_forward,
    each_signal_pauses_and_a_closed_pipe_does_not,
    recreate_never_overlaps,
    a_bare_set_rolls_under_each_policy_and_back,
    a_killed_run_is_finished_or_aborted,
    a_second_run_is_kept_out_and_a_pause_stands,
    an_overwritten_spec_ends_the_run,
    history_is_what_the_controller_would_have_left,
    a_hanging_check_is_ended_with_its_children,
    a_canary_that_falls_ill_is_rolled_back,
    a_stopped_controller_is_named,
    scale_waits_for_exactly_that_many,
    a_fleet_from_one_file_stops_at_its_first_failure,
];

const ROLL: &str = "rolling-update pool --class v2";

fn a_pool_rolls_within_its_bounds_as_the_dry_run_foresaw(server: &Server) {
    for (surge, unavailable, peak, floor) in
        [(json!(2), json!(0), 12, 10), (json!(0), json!("30%"), 10, 7), (json!("25%"), json!("25%"), 13, 8)]
    {
        let site = deployment(server, 10, surge, unavailable);
        let strategy = site.pool()["spec"]["strategy"].clone();
        let preview = site.idle(&format!("{ROLL} --dry-run -o json"), 0).result();
        assert_eq!([&preview["peakMachines"], &preview["minAvailable"]], [peak, floor]);
        let result = site.start(&format!("{ROLL} -o json")).exits(0).result();
        assert_eq!(
            [&result["result"], &result["state"], &result["revision"]],
            [&json!("succeeded"), &json!("released"), &json!(2)]
        );
        let [seen_peak, seen_floor, created, deleted] = site.settled("v2", 10);
        // On a busy host a drain can end before the controller has created every machine of the first step.
        assert!((peak - 1..=peak).contains(&seen_peak) && seen_floor == floor, "peak {seen_peak}, floor {seen_floor}");
        assert_eq!((created, deleted, &site.pool()["spec"]["strategy"]), (10, 10, &strategy));

        let sets = || {
            site.list("machinesets")
                .iter()
                .map(|set| json!([set["spec"], set["metadata"]["annotations"]]))
                .collect::<Vec<_>>()
        };
        let before = sets();
        site.idle("status pool --watch", 0);
        assert_eq!(sets(), before, "the controller found something to change");
        assert_eq!(site.idle(&format!("{ROLL} -o json"), 0).result()["result"], "unchanged");
    }
}

fn the_status_and_the_nodes_show_the_rollout_and_a_resize_is_followed(server: &Server) {
    let site = deployment(server, 6, 2, 0);
    let run = site.start(&format!("{ROLL} --update-period 1h"));
    until("the status counts the new machines", || site.pool()["status"]["updatedReplicas"].as_u64() >= Some(2));
    until("the old Nodes are tainted", || {
        site.nodes_on(server).iter().filter(|node| node["spec"]["taints"].is_array()).count() >= 4
    });
    site.start("scale pool --replicas 9").exits(0);
    until("the pool has grown", || site.referee.read(|log| log.total()) == 11);
    drop(run);
    let run = site.start("resume pool --take-over --update-period 0");
    site.start("scale pool --replicas 5").exits(0);
    run.exits(0);
    let [peak, floor, ..] = site.settled("v2", 5);
    assert_eq!((peak, floor), (11, 5));
    let events = site.api.get(&format!("/api/v1/namespaces/{}/events", site.namespace));
    assert!(events["items"].as_array().unwrap().iter().any(|event| event["source"]["component"] == "mcmctl"));
}

fn a_timeout_pauses_safely_and_a_new_target_fixes_forward(server: &Server) {
    let site = deployment(server, 4, 2, 0);
    let result = site.start("rolling-update pool --class quota --timeout 6s -o json").exits(3).result();
    assert!(result["state"] == "paused" && result["reason"].as_str().unwrap().contains("quota exceeded"), "{result}");
    for size in [6, 4] {
        site.start(&format!("scale pool --replicas {size} --wait")).exits(0);
    }
    site.start(ROLL).exits(0);
    assert_eq!(site.settled("v2", 4)[1], 4);
}

fn each_signal_pauses_and_a_closed_pipe_does_not(server: &Server) {
    let site = deployment(server, 6, 1, 0);
    for (signal, code) in [(Signal::SIGINT, 130), (Signal::SIGTERM, 143), (Signal::SIGHUP, 129)] {
        let run = site.start(&format!("{ROLL} --update-period 1h -o json"));
        until("the pool is held", || site.pool()["spec"]["strategy"]["type"] == "External");
        site.await_running("v2", 1);
        assert_eq!(run.signal(signal).exits(code).result()["result"], "interrupted");
        assert_eq!(site.pool()["spec"]["paused"], true);
    }
    site.idle("rolling-update pool --class v3", 1).says("unfinished rollout");
    let mut run = site.start(&format!("{ROLL} --update-period 0"));
    drop((run.child().stdout.take(), run.child().stderr.take()));
    run.exits(0);
    assert_eq!(site.settled("v2", 6), [7, 6, 6, 6]);
}

fn recreate_never_overlaps(server: &Server) {
    let site = deployment(server, 3, 1, 0);
    site.patch_pool(json!({"spec": {"strategy": {"type": "Recreate"}}}));
    site.start(ROLL).exits(0);
    assert_eq!((site.settled("v2", 3), &site.pool()["spec"]["strategy"]["type"]), ([3, 0, 3, 3], &json!("Recreate")));
}

fn a_bare_set_rolls_under_each_policy_and_back(server: &Server) {
    for (words, sets, last) in [
        ("", &["pool"][..], "pool"),
        ("next", &["next"], "next"),
        ("next --cleanup=preserve", &["next", "pool"], "next"),
    ] {
        let site = bare(server, 3);
        site.start(&format!("{ROLL} {words} -o json")).exits(0).events();
        assert_eq!(site.settled("v2", 3), [4, 3, 3, 3]);
        assert_eq!(
            site.list("machinesets").iter().map(|set| set["metadata"]["name"].as_str().unwrap()).collect::<Vec<_>>(),
            sets
        );
        site.idle(&format!("{ROLL} {words}"), 0);
        site.start(&format!("rollback {last} --max-surge 3")).exits(0);
        assert_eq!(site.settled("v1", 3), [6, 3, 6, 6]);
    }
}

fn a_killed_run_is_finished_or_aborted(server: &Server) {
    let mut dice = fastrand::Rng::with_seed(7);
    for (is_bare, abort) in [(false, false), (false, true), (true, false), (true, true)] {
        let site = if is_bare { bare(server, 3) } else { deployment(server, 3, 1, 0) };
        let run = site.start(ROLL);
        site.await_running("v2", 1);
        sleep(Duration::from_millis(dice.u64(..900)));
        drop(run);
        site.start(if abort { "rolling-update pool --rollback --take-over" } else { ROLL }).exits(0);
        let figures = site.settled(if abort { "v1" } else { "v2" }, 3);
        assert!(if abort { figures[1] == 3 } else { figures == [4, 3, 3, 3] }, "{figures:?}");
    }
}

fn a_second_run_is_kept_out_and_a_pause_stands(server: &Server) {
    let site = deployment(server, 4, 1, 0);
    let first = site.start(&format!("{ROLL} --update-period 1h"));
    site.await_running("v2", 2);
    assert_eq!(site.start(&format!("{ROLL} -o json")).exits(6).result()["result"], "refused");
    site.start("pause pool").exits(0);
    first.exits(5);
    site.idle(ROLL, 5);
    site.start("scale pool --replicas 5 --wait").exits(0);
    assert_eq!(site.referee.read(|log| log.running("v1")), 3);
    site.start("resume pool --update-period 0").exits(0);
    assert_eq!(site.settled("v2", 5), [6, 4, 5, 4]);
}

fn an_overwritten_spec_ends_the_run(server: &Server) {
    let site = deployment(server, 4, 1, 0);
    let spec = site.pool()["spec"].clone();
    let run = site.start(&format!("{ROLL} --update-period 1h -o json"));
    site.await_running("v2", 1);
    site.patch_pool(json!({"spec": spec}));
    assert_eq!(run.exits(5).result()["result"], "superseded");
    site.idle("status pool --watch", 0);
    until("the old class is back", || site.referee.read(|log| log.running("v1")) == 4);
    assert!(!site.pool()["metadata"]["annotations"].to_string().contains("mcmctl"));
}

/// The same changes, by mcmctl on `pool` and by the controller on `twin`.
fn history_is_what_the_controller_would_have_left(server: &Server) {
    let site = Site::new(server, Options::default());
    site.add("MachineDeployment", &["pool", "twin"], 2, "v1", &rolling(2, 0));
    for (class, command) in
        [("v2", ROLL), ("v3", "rolling-update pool --class v3"), ("v2", "rollback pool --to-revision 2")]
    {
        let cause = format!("to-{class}");
        let change = json!({"metadata": {"annotations": {"kubernetes.io/change-cause": cause}}, "spec": {"template": {"spec": {"class": {"name": class}}}}});
        site.api.patch(&site.path("machinedeployments/twin"), &change);
        let watch = site.start("status twin --watch");
        site.start(&format!("{command} --change-cause {cause}")).exits(0);
        watch.exits(0).says(&format!("of class {class}"));
    }
    let left = |pool: &str| -> BTreeMap<String, Value> {
        let describe = |set: &Value| {
            let mut annotations = set["metadata"]["annotations"].clone();
            // The controller removes its note of the taint only when `rollbackTo` takes a set back.
            if set["spec"]["replicas"] == 2 {
                json_patch::merge(
                    &mut annotations,
                    &json!({"mcmctl/rollback-revision": null, "deployment.machine.sapcloud.io/prefer-no-schedule": null}),
                );
            }
            let keys: Vec<&String> = set["spec"]["selector"]["matchLabels"].as_object().unwrap().keys().collect();
            (
                set["spec"]["template"]["spec"]["class"]["name"].to_string(),
                json!([annotations, keys, set["spec"]["replicas"].as_u64().unwrap_or(0)]),
            )
        };
        site.list(&format!("machinesets?labelSelector=name%3D{pool}")).iter().map(describe).collect()
    };
    assert_eq!(left("pool"), left("twin"));
    for pool in ["pool", "twin"] {
        let history: Value = serde_json::from_str(&site.idle(&format!("history {pool} -o json"), 0).out).unwrap();
        let rows: Vec<Value> = (history["revisions"].as_array().unwrap().iter())
            .map(|row| json!([row["revision"], row["class"], row["changeCause"]]))
            .collect();
        assert_eq!(rows, [json!([1, "v1", null]), json!([3, "v3", "to-v3"]), json!([4, "v2", "to-v2"])]);
    }
}

fn a_hanging_check_is_ended_with_its_children(server: &Server) {
    let site = deployment(server, 2, 1, 0);
    let pid = server.file("");
    let check = format!("echo started; sleep 1000 & echo $! > {}; wait", pid.display());
    let events = start(
        site.mcmctl().args(ROLL.split(' ')).args(["--check", &check]),
        "--check-timeout 2s --on-failure=rollback -o json",
    )
    .exits(4)
    .events();
    assert!(events.iter().any(|event| event["event"] == "check" && event["output"] == "started\n"));
    assert_eq!(site.settled("v1", 2), [3, 2, 1, 1]);
    let state = std::process::Command::new("ps")
        .args(["-o", "state=", "-p", std::fs::read_to_string(pid).unwrap().trim()])
        .output()
        .unwrap()
        .stdout;
    assert!(matches!(state.trim_ascii(), b"" | b"Z"), "the check's child lives on");
}

fn a_canary_that_falls_ill_is_rolled_back(server: &Server) {
    let site = deployment(server, 3, 2, 0);
    site.start("rolling-update pool --class flaps --soak 1m --on-failure=rollback").exits(4).says("failed its soak");
    assert_eq!(site.settled("v1", 3), [4, 3, 1, 1]);
}

fn a_stopped_controller_is_named(server: &Server) {
    let mut site = deployment(server, 1, 1, 0);
    site.controller = None;
    site.start(&format!("{ROLL} --timeout 2s")).exits(3).says("seems not to be running");
}

fn scale_waits_for_exactly_that_many(server: &Server) {
    for site in [deployment(server, 1, 1, 0), bare(server, 1)] {
        for size in [4, 0, 2] {
            assert_eq!(
                site.start(&format!("scale pool --replicas {size} --wait -o json")).exits(0).result()["replicas"],
                size
            );
            let phases: Vec<Value> = site
                .list("machines")
                .iter()
                .map(|machine| machine["status"]["currentStatus"]["phase"].clone())
                .collect();
            assert_eq!(phases, vec!["Running"; size]);
        }
        site.idle("scale pool --replicas 3 --current-replicas 1", 1);
        site.idle("scale pool --replicas 3 --resource-version 1", 1);
        site.start("scale pool --replicas 3 --current-replicas 2").exits(0);
    }
}

fn a_fleet_from_one_file_stops_at_its_first_failure(server: &Server) {
    let site = Site::new(server, Options::default());
    site.add("MachineDeployment", &["a", "b", "c"], 1, "v1", &rolling(1, 0));
    let pools = [("a", "v2"), ("b", "never-ready"), ("c", "v2")]
        .map(|(name, class)| object("MachineDeployment", name, &pool_spec(name, 1, class)));
    let file = server.file(json!({"apiVersion": "v1", "kind": "List", "items": pools}).to_string());
    let events =
        start(site.mcmctl().stdin(std::fs::File::open(file).unwrap()), "rolling-update -f - --timeout 8s -o json")
            .exits(3)
            .events();
    let results: Vec<&Value> =
        events.last().unwrap()["pools"].as_array().unwrap().iter().map(|pool| &pool["result"]).collect();
    assert_eq!(results, [&json!("succeeded"), &json!("failed"), &json!(null)]);
}
