//! The recipes of `docs/pipelines.md`, with their shell lines exactly as they stand.

use crate::support::until;
use jiff::{Timestamp, ToSpan};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::run::{Ran, start};
use crate::support::server::{Server, free_port};
use crate::support::site::{Options, Site, object, pool_spec, rolling};

pub const TESTS: &[crate::Test] = &crate::tests![
    the_github_recipe_rolls_three_zones,
    the_gitlab_recipe_rolls_or_aborts_three_zones,
    the_nightly_recipe_rolls_a_little_each_night_until_it_exits_0
];

/// These need Prometheus too.
pub const BRAKE_TESTS: &[crate::Test] =
    &crate::tests![the_brake_recipe_holds_unless_prometheus_says_that_no_critical_alert_fires];

const ZONES: [&str; 3] = ["z1", "z2", "z3"];
const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub fn has_jq() -> bool {
    Command::new("jq").env("PATH", PATH).arg("--version").output().is_ok()
}

/// The first block in this language under the heading.
fn block(heading: &str, language: &str) -> &'static str {
    let (_, section) = include_str!("../../docs/pipelines.md").split_once(heading).unwrap();
    let (_, block) = section.split_once(&format!("```{language}\n")).unwrap();
    block.split_once("```").unwrap().0
}

fn recipe(heading: &str) -> Value {
    serde_yaml::from_str(block(heading, "yaml")).unwrap()
}

/// Three zones whose revisions differ, and a checkout that moves them to the class `v2`.
struct Project<'a> {
    site: Site<'a>,
    checkout: TempDir,
}

impl<'a> Project<'a> {
    fn new(server: &'a Server) -> Self {
        let (site, checkout) = (Site::new(server, Options::default()), TempDir::new().unwrap());
        site.add("MachineDeployment", &ZONES, 1, "v1", &rolling(1, 0));
        site.start("rolling-update z2 --restart").exits(0);
        for zone in ZONES {
            let labels = json!({"metadata": {"labels": {"pool": "workers"}}});
            site.api.patch(&site.path(&format!("machinedeployments/{zone}")), &labels);
        }
        let manifests = ZONES.map(|zone| object("MachineDeployment", zone, &pool_spec(zone, 1, "v2")).to_string());
        fs::write(checkout.path().join("workers.yaml"), manifests.join("\n---\n")).unwrap();
        let smoke = checkout.path().join("smoke.sh");
        fs::write(&smoke, "#!/bin/sh\ntest -n \"$MCMCTL_NODES\"\n").unwrap();
        fs::set_permissions(smoke, fs::Permissions::from_mode(0o755)).unwrap();
        Self { site, checkout }
    }

    #[track_caller]
    fn job(&self, shell_flags: &str, script: &str, variables: &[(&str, &str)], code: i32) -> Ran {
        let folder = Path::new(env!("CARGO_BIN_EXE_mcmctl")).parent().unwrap();
        let mut shell = Command::new("bash");
        shell.env_clear().env("PATH", format!("{}:{PATH}", folder.display())).env("KUBECONFIG", &self.site.kubeconfig);
        shell.envs(variables.iter().copied()).current_dir(&self.checkout).stdin(Stdio::null());
        start(shell.args(shell_flags.split(' ')).args(["-c", script]), "").exits(code)
    }

    /// The value in a file of one `NAME=VALUE` line.
    fn variable(&self, file: &str, name: &str) -> String {
        let line = fs::read_to_string(self.checkout.path().join(file)).unwrap();
        line.trim_end().strip_prefix(&format!("{name}=")).unwrap().to_owned()
    }
}

fn the_github_recipe_rolls_three_zones(server: &Server) {
    let (project, jobs) = (Project::new(server), &recipe("## GitHub Actions")["jobs"]);
    let (canary, rollout) = (&jobs["canary"]["steps"][1], &jobs["rollout"]["steps"][1]);
    assert_eq!((&canary["id"], &canary["shell"]), (&json!("roll"), &json!("bash")));
    assert_eq!(jobs["canary"]["outputs"]["approval"], "${{ steps.roll.outputs.approval }}");
    assert_eq!(rollout["env"]["APPROVAL"], "${{ needs.canary.outputs.approval }}");

    let variables = [("GITHUB_SHA", "abc123"), ("GITHUB_OUTPUT", "outputs")];
    let events = project.job("-e -o pipefail", canary["run"].as_str().unwrap(), &variables, 0).events();
    let results = events.iter().filter(|event| event["event"] == "result");
    assert_eq!(Vec::from_iter(results.map(|zone| zone["revision"].clone())), [2, 3, 2]);
    project.site.await_running("v2", 3);
    assert_eq!(project.site.referee.read(|log| log.running("v1")), 3, "no old machine goes before the approval");

    let approval = project.variable("outputs", "approval");
    project.job("-e", rollout["run"].as_str().unwrap(), &[("APPROVAL", &approval)], 0);
    project.site.settled("v2", 3);
}

fn the_gitlab_recipe_rolls_or_aborts_three_zones(server: &Server) {
    let (project, jobs) = (Project::new(server), recipe("## GitLab CI"));
    let script = |job: &str| {
        let lines = jobs[job]["script"].as_array().unwrap().iter().map(|line| line.as_str().unwrap());
        lines.collect::<Vec<_>>().join("\n")
    };
    let stop_at_canaries = || {
        project.job("-e", &script("canary"), &[], 0);
        project.variable(jobs["canary"]["artifacts"]["reports"]["dotenv"].as_str().unwrap(), "APPROVAL")
    };

    let approval = stop_at_canaries();
    project.job("-e", &script("abort"), &[], 0);
    project.job("-e", &script("rollout"), &[("APPROVAL", &approval)], 1).says("another target");
    project.site.settled("v1", 3);

    project.job("-e", &script("rollout"), &[("APPROVAL", &stop_at_canaries())], 0);
    project.site.settled("v2", 3);
}

fn the_nightly_recipe_rolls_a_little_each_night_until_it_exits_0(server: &Server) {
    let (project, job) = (Project::new(server), &recipe("## A little each night")["nightly"]);
    assert_eq!(job["allow_failure"]["exit_codes"], json!([7]));
    let night = |opens_in: i64, closes_in: i64, code: i32| {
        let clock = |seconds: i64| (Timestamp::now() + seconds.seconds()).strftime("%T").to_string();
        let window = format!("{}-{} UTC", clock(opens_in), clock(closes_in));
        project.job("-e", job["script"][0].as_str().unwrap(), &[("WINDOW", &window)], code)
    };
    let set_min_ready = |seconds: u32| {
        project
            .site
            .api
            .patch(&project.site.path("machinedeployments/z2"), &json!({"spec": {"minReadySeconds": seconds}}));
    };

    night(3600, 7200, 7).says("has not begun");
    set_min_ready(30);
    night(-60, 6, 7);
    assert!(project.site.referee.read(|log| log.running("v1")) >= 2, "the second zone cannot have ended");
    set_min_ready(0);
    night(-60, 3600, 0);
    project.site.settled("v2", 3);
}

/// A Prometheus with one alert, which fires.
struct Prometheus {
    process: Child,
    _folder: TempDir,
}

impl Prometheus {
    fn start(port: u16, severity: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let rule = json!({"alert": "Trouble", "expr": "vector(1)", "labels": {"severity": severity}});
        let config = json!({"global": {"evaluation_interval": "200ms"}, "rule_files": ["rules.yaml"]});
        fs::write(folder.path().join("rules.yaml"), json!({"groups": [{"name": "test", "rules": [rule]}]}).to_string())
            .unwrap();
        fs::write(folder.path().join("config.yaml"), config.to_string()).unwrap();
        let flags = [
            "--config.file=config.yaml",
            "--storage.tsdb.path=data",
            &format!("--web.listen-address=127.0.0.1:{port}"),
        ];
        let process =
            Command::new("prometheus").args(flags).current_dir(&folder).stderr(Stdio::null()).spawn().unwrap();
        let prometheus = Self { process, _folder: folder };
        until("the alert fires", || {
            let answer = Command::new("curl")
                .env_clear()
                .env("PATH", PATH)
                .args(["-s", &format!("127.0.0.1:{port}/api/v1/query?query=ALERTS")])
                .output();
            String::from_utf8_lossy(&answer.unwrap().stdout).contains("firing")
        });
        prometheus
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn the_brake_recipe_holds_unless_prometheus_says_that_no_critical_alert_fires(server: &Server) {
    let (project, port) = (Project::new(server), free_port());
    fs::write(project.checkout.path().join("no-alerts.sh"), block("## A brake", "sh")).unwrap();
    let command = "mcmctl rolling-update -f workers.yaml --while 'sh no-alerts.sh' --when-closed=stop";
    let roll = |code: i32| project.job("-e", command, &[("PROMETHEUS", &format!("http://127.0.0.1:{port}"))], code);

    roll(7).says("--while to pass");
    let critical = Prometheus::start(port, "critical");
    roll(7).says("--while to pass");
    drop(critical);
    assert_eq!(project.site.referee.read(|log| log.running("v1")), 3);
    let _warning = Prometheus::start(port, "warning");
    roll(0);
    project.site.settled("v2", 3);
}
