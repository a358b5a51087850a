//! Rollouts through a faulty network.

use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::proxy::{Fault, Proxy};
use crate::run::{Running, bare, deployment, start};
use crate::support::server::Server;
use crate::support::site::Site;

pub const TESTS: &[crate::Test] = &crate::tests![
    an_outage_is_no_lack_of_progress,
    a_silent_watch_is_noticed,
    every_kind_of_failed_request_is_retried,
    a_late_or_expired_watch_breaks_no_bound,
    a_client_suspended_past_its_lease_gives_way_or_goes_on,
    a_clock_that_is_an_hour_off_changes_nothing,
    machines_that_vanish_or_fail_are_replaced,
    nodes_that_vanish_stop_no_rollout_that_only_marks_them,
    a_quota_on_objects_is_reported_at_once,
    a_denial_by_a_webhook_is_reported_at_once,
];

const ROLL: &str = "rolling-update pool --class v2 -o json";

fn roll(site: &Site, proxy: &Proxy, flags: &str) -> Running {
    start(site.mcmctl().env("KUBECONFIG", &proxy.kubeconfig), &format!("{ROLL} {flags}"))
}

fn an_outage_is_no_lack_of_progress(server: &Server) {
    let site = deployment(server, 4, 1, 0);
    let proxy = Proxy::start(&site, |_, _| None);
    let run = roll(&site, &proxy, "--timeout 20s");
    site.await_running("v2", 1);
    proxy.down.send_replace(true);
    sleep(Duration::from_secs(25));
    proxy.down.send_replace(false);
    assert!(run.exits(0).events().iter().any(|event| event["attempt"].as_u64() > Some(3)));
    assert_eq!(site.settled("v2", 4), [5, 4, 4, 4]);
}

fn a_silent_watch_is_noticed(server: &Server) {
    let site = deployment(server, 2, 1, 0);
    let mut first = true;
    let proxy = Proxy::start(&site, move |_, path| {
        (path.contains("/machines?") && path.contains("watch=true") && std::mem::take(&mut first))
            .then_some(Fault::Hang)
    });
    roll(&site, &proxy, "--timeout 0").exits(0).says("the watch has gone silent");
    assert_eq!(site.settled("v2", 2), [3, 2, 2, 2]);
}

fn every_kind_of_failed_request_is_retried(server: &Server) {
    let statuses = [429, 500, 502, 503, 504, 409].map(Fault::Status);
    let faults = [&statuses[..], &[Fault::LostReply, Fault::Reset, Fault::Hang]].concat();
    for (site, sets) in [(deployment(server, 4, 2, 0), 2), (bare(server, 4), 1)] {
        let (mut turn, mut writes, mut created) = (faults.clone().into_iter().cycle(), 0, false);
        let proxy = Proxy::start(&site, move |method, path| {
            if method == "POST" && path.contains("/machinesets") && !std::mem::replace(&mut created, true) {
                return Some(Fault::LostReply);
            }
            writes += u32::from(method == "PATCH");
            (method == "PATCH" && writes % 2 == 0).then(|| turn.next()).flatten()
        });
        roll(&site, &proxy, "--request-timeout 3s --max-surge 2").exits(0).says("\"event\":\"retry\"").events();
        let [peak, floor, created, _] = site.settled("v2", 4);
        assert_eq!((peak, floor, created, site.list("machinesets").len()), (6, 4, 4, sets));
        assert!(faults.iter().all(|fault| proxy.injected().contains(fault)), "{:?}", proxy.injected());
    }
}

fn a_late_or_expired_watch_breaks_no_bound(server: &Server) {
    let site = deployment(server, 5, 1, 1);
    let mut watches = 0;
    let proxy = Proxy::start(&site, move |_, path| {
        watches += u32::from(path.contains("watch=true"));
        path.contains("watch=true").then_some(if watches <= 6 {
            Fault::Status(410)
        } else {
            Fault::Late(Duration::from_millis(1500))
        })
    });
    roll(&site, &proxy, "").exits(0);
    let [peak, floor, created, _] = site.settled("v2", 5);
    assert!(peak <= 6 && floor >= 4 && created == 5, "{peak}, {floor}, {created}");
}

fn a_client_suspended_past_its_lease_gives_way_or_goes_on(server: &Server) {
    let site = deployment(server, 5, 1, 0);
    let run = site.start(&format!("{ROLL} --update-period 2s"));
    site.await_running("v2", 1);
    let run = run.signal(Signal::SIGSTOP);
    sleep(Duration::from_secs(12));
    let run = run.signal(Signal::SIGCONT);
    site.await_running("v2", 3);
    let run = run.signal(Signal::SIGSTOP);
    let second = site.start("resume pool --update-period 3s");
    crate::support::until("the second run has the pool", || {
        site.pool().to_string().contains(r#"updatePeriodMs\":3000"#)
    });
    run.signal(Signal::SIGCONT).exits(6);
    second.exits(0);
    assert_eq!(site.settled("v2", 5), [6, 5, 5, 5]);
}

fn a_clock_that_is_an_hour_off_changes_nothing(server: &Server) {
    let site = deployment(server, 2, 1, 0);
    let proxy = Proxy::start(&site, |_, _| Some(Fault::HourAhead));
    let first = site.start(&format!("{ROLL} --update-period 1h"));
    site.await_running("v2", 2);
    roll(&site, &proxy, "").exits(6);
    drop(first);
    roll(&site, &proxy, "--update-period 0 --min-ready 1s --timeout 1m").exits(0);
    assert_eq!(site.settled("v2", 2), [3, 2, 2, 2]);
}

fn machines_that_vanish_or_fail_are_replaced(server: &Server) {
    let site = deployment(server, 4, 1, 0);
    let run = site.start(&format!("{ROLL} --canary 2 --soak 0s --min-ready 1s"));
    site.await_running("v2", 1);
    let machines = site.list("machines");
    let path = |class: &str| {
        let machine = machines.iter().find(|machine| machine["spec"]["class"]["name"] == class).unwrap();
        site.path(&format!("machines/{}", machine["metadata"]["name"].as_str().unwrap()))
    };
    site.api.send("DELETE", &path("v2"), "application/json", "{}".to_owned()).unwrap();
    site.api.patch(&format!("{}/status", path("v1")), &json!({"status": {"currentStatus": {"phase": "Failed"}}}));
    run.exits(0);
    assert!(site.settled("v2", 4)[1] >= 3);
}

/// A drain would wait for the machine controller to notice, which the model of it never does.
fn nodes_that_vanish_stop_no_rollout_that_only_marks_them(server: &Server) {
    let site = deployment(server, 3, 1, 0);
    let run = site.start(&format!("{ROLL} --min-ready 2s --no-drain"));
    site.await_running("v2", 1);
    let nodes = site.nodes_on(server);
    assert_eq!(nodes.len(), 4);
    for node in nodes {
        let path = format!("/api/v1/nodes/{}", node["metadata"]["name"].as_str().unwrap());
        site.api.send("DELETE", &path, "application/json", "{}".to_owned()).unwrap();
    }
    assert!(!run.exits(0).out.contains("Node marks"));
    assert_eq!(site.settled("v2", 3), [4, 3, 3, 3]);
}

fn a_quota_on_objects_is_reported_at_once(server: &Server) {
    let site = deployment(server, 1, 1, 0);
    let (path, one) = (
        format!("/api/v1/namespaces/{}/resourcequotas", site.namespace),
        json!({"count/machinesets.machine.sapcloud.io": "1"}),
    );
    site.api.create(&path, &json!({"metadata": {"name": "sets"}, "spec": {"hard": one}}));
    site.api.patch(&format!("{path}/sets/status"), &json!({"status": {"hard": one, "used": one}}));
    sleep(Duration::from_secs(1));
    let ran = site.start(ROLL).exits(1).says("exceeded quota");
    assert!(ran.result()["state"] == "paused" && !ran.out.contains("\"retry\""));
}

fn a_denial_by_a_webhook_is_reported_at_once(server: &Server) {
    let site = deployment(server, 1, 1, 0);
    let proxy = Proxy::start(&site, |method, path| {
        (method == "POST" && path.contains("/machinesets")).then_some(Fault::Denied)
    });
    assert_eq!(roll(&site, &proxy, "").exits(1).says("not today").result()["state"], "paused");
    assert_eq!(proxy.injected(), [Fault::Denied]);
}
