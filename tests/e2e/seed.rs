//! `-A` on a seed whose shoots have their Nodes on other API servers, with the seed-wide roles of `docs/deploy`.

use std::fs;
use std::net::TcpListener;
use std::path::Path;

use serde_json::{Value, json};

use crate::access::{acting, apply, login};
use crate::run::start;
use crate::support::server::Server;
use crate::support::site::{Options, Site, rolling};
use crate::support::until;

pub const TESTS: &[crate::Test] = &crate::tests![a_patch_night_passes_over_a_shoot_that_is_down];

/// The URL of a server that hangs up on every client.
fn dead_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    url
}

fn write_kubeconfig(folder: &Path, site: &Site, shoot: &Server, url: &str) {
    let mut config = shoot.config(json!({"token": "operator-secret"}), "default");
    let authority = shoot.folder.path().join("certs/apiserver.crt");
    config["clusters"][0]["cluster"] = json!({"server": url, "certificate-authority": authority});
    fs::write(folder.join(format!("{}.yaml", site.namespace)), config.to_string()).unwrap();
}

fn machines(site: &Site) -> Vec<String> {
    site.list("machines").iter().map(|machine| machine["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

fn has_patched_node(shoot: &Server, name: &str) -> bool {
    let is_that_patch = |entry: &Value| {
        entry["user"]["username"] == "operator" && entry["verb"] == "patch" && entry["objectRef"]["name"] == name
    };
    shoot.audit(0).0.iter().any(is_that_patch)
}

/// The seed is a server of this test's own, since `-A --all` would reach the other tests' pools.
fn a_patch_night_passes_over_a_shoot_that_is_down(shared: &Server) {
    let (seed, other) = (Server::start(), Server::start());
    let mut shoots = [shared, shared, &other].map(|shoot| {
        let site = Site::new(&seed, Options { target: Some(shoot), ..Options::default() });
        let zones = ["z1", "z2"].map(|zone| format!("{}-{zone}", site.namespace));
        site.add("MachineDeployment", &[&zones[0], &zones[1]], 1, "v1", &rolling(1, 0));
        write_kubeconfig(seed.folder.path(), &site, shoot, &shoot.url);
        (site, shoot)
    });
    shoots.sort_by(|(one, _), (another, _)| one.namespace.cmp(&another.namespace));
    let [(down, its_shoot), (home, _), _] = &shoots;
    write_kubeconfig(seed.folder.path(), down, its_shoot, &dead_server());
    let before = shoots.each_ref().map(|(site, _)| machines(site));

    let in_home = |yaml: &str| yaml.replace("namespace: mcmctl-system", "namespace: machines");
    apply(home, &in_home(include_str!("../../docs/deploy/rbac-seed-wide.yaml")), |_| ());
    let (operator, reader) = (login(home, "mcmctl"), login(home, "mcmctl-reader"));
    let targets = format!("--target-kubeconfig {}/{{namespace}}.yaml", seed.folder.path().display());
    let restart = format!("rolling-update -A --all --restart=cve {targets}");
    start(&mut acting(home, &reader), &format!("{restart} --dry-run"))
        .exits(0)
        .says("are out of reach")
        .says("(a real run stops here)")
        .says("Total: 6 machines to replace in 6 pools");

    let summary =
        down.read_only(&mut acting(home, &operator), &format!("{restart} -o json"), 1).events().pop().unwrap();
    let column = |summary: &Value, field: &str| {
        Value::from_iter(summary["pools"].as_array().unwrap().iter().map(|pool| pool[field].clone()))
    };
    assert_eq!(
        column(&summary, "result"),
        json!(["refused", null, "succeeded", "succeeded", "succeeded", "succeeded"])
    );
    assert_eq!((&summary["exitCode"], &summary["pools"][0]["namespace"]), (&json!(1), &json!(down.namespace)));
    assert!(summary["pools"][0]["reason"].as_str().unwrap().contains("cannot reach the target cluster"), "{summary}");
    assert_eq!(machines(down), before[0]);
    for ((site, shoot), old_machines) in shoots.iter().zip(&before).skip(1) {
        assert_eq!(site.settled("v1", 2), [3, 2, 2, 2], "one zone at a time, and surge first");
        assert!(old_machines.iter().all(|name| has_patched_node(shoot, name)), "the Nodes were marked in their shoot");
    }

    write_kubeconfig(seed.folder.path(), down, its_shoot, &its_shoot.url);
    let rerun = home.read_only(&mut acting(home, &operator), &format!("{restart} -o json"), 0).events().pop().unwrap();
    assert_eq!(column(&rerun, "result"), json!([["succeeded"; 2].as_slice(), &["unchanged"; 4]].concat()));
    assert_eq!(down.settled("v1", 2), [3, 2, 2, 2]);

    // A suggested command is for one namespace and its own shoot.
    let zone = format!("{}-z1", down.namespace);
    let its_target = targets.replace("{namespace}", &down.namespace).replace(" /", " '/");
    start(
        &mut acting(home, &operator),
        &format!("rolling-update -A -l name={zone} --restart=b --check false {targets}"),
    )
    .exits(3)
    .says(&format!("`mcmctl {its_target}' -n {} resume mcd/{zone} --check CMD`", down.namespace));

    the_cron_job_pauses_an_abandoned_rollout(home, &shoots[2].0, &operator);
}

fn the_cron_job_pauses_an_abandoned_rollout(home: &Site, site: &Site, operator: &Path) {
    let zone = format!("{}-z1", site.namespace);
    let rollout = site.start(&format!("rolling-update {zone} --class never-ready --no-drain"));
    until("the rollout has a machine", || machines(site).len() == 3);
    drop(rollout);
    // That saves waiting for the Lease to run out.
    let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", site.namespace);
    site.api.send("DELETE", &leases, "application/json", String::new()).unwrap();

    let yaml = include_str!("../../docs/deploy/jobs-seed-wide.yaml").replace("mcmctl-system", "machines");
    let cron_job = &apply(home, &yaml, |_| ())[0];
    let pod = &cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"];
    assert_eq!(pod["serviceAccountName"], "mcmctl");
    let arguments = pod["containers"][0]["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    start(acting(home, &operator.to_owned()).args(arguments), "").exits(0).events();
    assert_eq!(site.api.get(&site.path(&format!("machinedeployments/{zone}")))["spec"]["paused"], true);
}
