//! The recipes of `docs/pipelines.md`, with their shell lines exactly as they stand.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::run::{Ran, start};
use crate::support::server::Server;
use crate::support::site::{Options, Site, object, pool_spec, rolling};

pub const TESTS: &[crate::Test] =
    &crate::tests![the_github_recipe_rolls_three_zones, the_gitlab_recipe_rolls_or_aborts_three_zones];

const ZONES: [&str; 3] = ["z1", "z2", "z3"];
const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub fn has_jq() -> bool {
    Command::new("jq").env("PATH", PATH).arg("--version").output().is_ok()
}

/// The first YAML block under the heading.
fn recipe(heading: &str) -> Value {
    let (_, section) = include_str!("../../docs/pipelines.md").split_once(heading).unwrap();
    let (_, block) = section.split_once("```yaml\n").unwrap();
    serde_yaml::from_str(block.split_once("```").unwrap().0).unwrap()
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
