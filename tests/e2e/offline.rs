//! What needs no cluster.

use std::ffi::OsStr;
use std::process::{Command, Stdio};

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::values::time::Time;
use mcmctl::testkit::sandbox::fleet::built_in;
use serde_json::json;

use crate::run::start;
use crate::support::site::{object, pool_spec, rolling};

pub const TESTS: &[(&str, fn())] = &crate::tests![
    the_sandbox_rolls_without_reading_a_kubeconfig,
    the_sandbox_gives_a_guard_an_update_to_catch_and_ends,
    the_sandbox_runs_on_a_dump,
    the_sandbox_skips_the_days_between_windows_and_says_that_it_runs_no_brake,
    the_binary_alone_has_the_roles_and_the_policy,
    the_sandbox_takes_nodes_pods_and_budgets_from_a_dump,
    as_a_kubectl_plugin_it_says_so,
    wrong_usage_exits_2_and_no_kubeconfig_exits_1,
    a_misread_word_gets_the_spelling_that_was_meant,
    timestamps_go_on_lines_of_progress_and_on_no_result,
];

fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().stdin(Stdio::null());
    command
}

pub fn mcmctl() -> Command {
    isolated(env!("CARGO_BIN_EXE_mcmctl"))
}

fn the_sandbox_rolls_without_reading_a_kubeconfig() {
    let ran =
        start(mcmctl().env("KUBECONFIG", "/"), "--sandbox rolling-update workers --class v2 --check false").exits(0);
    assert!(!ran.says("10 machines of class v2, revision 3 (simulated)").says("would check").out.contains('\u{1b}'));
    let events = start(&mut mcmctl(), "--sandbox rollback gpu -o json").exits(0).events();
    assert!(events.iter().all(|event| event["simulated"] == true));
}

fn the_sandbox_gives_a_guard_an_update_to_catch_and_ends() {
    let guard = "--sandbox guard -l worker.gardener.cloud/pool=cpu --timeout 5m";
    start(&mut mcmctl(), guard).exits(0).says("guarding").says("default/shop").says("Gardener is content");
    start(&mut mcmctl(), &format!("{guard} --once")).exits(3).says("default/shop");
    start(&mut mcmctl(), "--sandbox guard system").exits(0).says("no update will come");
    let restart = "--sandbox rolling-update -l worker.gardener.cloud/pool=cpu --restart --min-ready 0";
    assert!(!start(&mut mcmctl(), restart).exits(0).err.contains("someone"));
}

fn the_sandbox_runs_on_a_dump() {
    let mut pool = object("MachineDeployment", "web", &pool_spec("web", 2, "small"));
    json_patch::merge(&mut pool["spec"], &rolling(1, 0));
    let items = [pool, object("MachineClass", "small", &json!({})), object("MachineClass", "large", &json!({}))];
    let dump = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&dump, serde_yaml::to_string(&json!({"kind": "List", "items": items})).unwrap()).unwrap();
    let flag = format!("--sandbox={}", dump.path().display());
    start(&mut mcmctl(), &format!("{flag} rolling-update web --class large"))
        .exits(1)
        .says("no MachineSet and no Machine");

    let fleet = built_in(std::time::SystemTime::now().into());
    let kinds = [Kind::Deployment, Kind::Set, Kind::Machine, Kind::Class];
    let items: Vec<_> = kinds.into_iter().flat_map(|kind| fleet.shared(kind)).map(|item| json!(item)).collect();
    std::fs::write(&dump, serde_yaml::to_string(&json!({"kind": "List", "items": items})).unwrap()).unwrap();
    start(&mut mcmctl(), &format!("{flag} rolling-update workers --class v2")).exits(0).says("10 machines of class v2");
    std::fs::write(&dump, "kind: MachineSet\nmetadata: {name: a}\nspec: {selector: 3}").unwrap();
    start(&mut mcmctl(), &format!("{flag} get")).exits(1).says(":3: spec.selector must be a mapping");
}

fn the_sandbox_takes_nodes_pods_and_budgets_from_a_dump() {
    let fleet = built_in(std::time::SystemTime::now().into());
    let kinds = [Kind::Deployment, Kind::Set, Kind::Machine, Kind::Class, Kind::Node, Kind::Pod];
    let mut items: Vec<_> = kinds.into_iter().flat_map(|kind| fleet.shared(kind)).map(|item| json!(item)).collect();
    let spec = json!({"maxUnavailable": 0, "selector": {"matchLabels": {"app": "db"}}});
    items.push(json!({"kind": "PodDisruptionBudget", "metadata": {"name": "strict"}, "spec": spec}));
    let dump = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&dump, json!({"kind": "List", "items": items}).to_string()).unwrap();
    let command = format!("--sandbox={} rolling-update workers --class v2", dump.path().display());
    start(&mut mcmctl(), &command).exits(3).says("evicted default/web-").says("default/strict allows no eviction");
}

fn as_a_kubectl_plugin_it_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let [plugin, completer] = ["kubectl-mcm", "kubectl_complete-mcm"].map(|name| {
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_mcmctl"), folder.path().join(name)).unwrap();
        folder.path().join(name)
    });
    start(&mut isolated(&plugin), "rollback --help")
        .exits(0)
        .says("Usage: kubectl mcm rollback")
        .says("  kubectl mcm rollback workers");
    start(&mut isolated(&plugin), "--sandbox rolling-update workers --class quota")
        .exits(3)
        .says("`kubectl mcm --sandbox resume mcd/workers`");
    assert_eq!(start(&mut isolated(&completer), "--sandbox status wo").exits(0).out, "workers\n:4\n");
    assert_eq!(start(&mut isolated(&completer), "rolling-update -f wo").exits(0).out, ":0\n");
}

fn wrong_usage_exits_2_and_no_kubeconfig_exits_1() {
    start(&mut mcmctl(), "rolling-update workers --class v2 --max-surge=-1").exits(2).says("cannot be negative");
    start(&mut mcmctl(), "get").exits(1).says("there is no kubeconfig");
    start(&mut mcmctl(), "version").exits(0).says(env!("CARGO_PKG_VERSION"));
}

fn a_misread_word_gets_the_spelling_that_was_meant() {
    for (words, code, advice) in [
        ("workers --restart cve-1", 1, "write --restart=cve-1"),
        ("--restart cve-1 workers", 1, "write --restart=cve-1"),
        ("mcd/workers mcd/system --restart cve-1", 1, "write --restart=cve-1"),
        ("workers --restart CVE-1", 2, "write --restart=CVE-1"),
        ("--all --restart cve-1", 2, "write --restart=cve-1"),
        ("--restart cve-1 -l zone=a", 2, "write --restart=cve-1"),
        ("edge --restart cve-1 --dry-run", 0, "write --restart=cve-1"),
        ("workers system --restart", 1, "write mcd/system"),
        ("workers edge --class v2", 1, "write mcs/edge"),
        ("workers sistem --restart=cve-1", 1, "did you mean system?"),
    ] {
        let ran = start(&mut mcmctl(), &format!("--sandbox rolling-update {words}")).exits(code).says(advice);
        assert_eq!(ran.err.contains("--restart="), advice.contains("--restart="), "{words}: {}", ran.err);
    }
}

fn timestamps_go_on_lines_of_progress_and_on_no_result() {
    let time_of = |line: &str| Time::parse(line.split(' ').next().unwrap());
    let run = |words: &str, code| start(&mut mcmctl(), &format!("--sandbox --timestamps {words}")).exits(code);
    let ran = run("rolling-update system --class quota --timeout 10m -vv", 3).says("phase=").says("error:");
    for stream in [&ran.out, &ran.err] {
        let times: Vec<Time> = stream.lines().map(|line| time_of(line).unwrap_or_else(|| panic!("{line}"))).collect();
        assert!(times.is_sorted(), "{stream}");
        // The time is the simulated cluster's.
        assert!(times[times.len() - 1].since(times[0]).as_secs() >= 9 * 60, "{stream}");
    }
    for words in ["get", "scale system --replicas 3 -o name", "scale system --replicas 3 -o json"] {
        let printed = run(words, 0).out;
        assert!(!printed.is_empty() && printed.lines().all(|line| time_of(line).is_none()), "{printed}");
    }
}

fn the_binary_alone_has_the_roles_and_the_policy() {
    let printed = |name: &str| start(&mut mcmctl(), &format!("manifest {name}")).exits(0).out;
    assert_eq!(printed("fence-policy"), include_str!("../../docs/deploy/fence-policy.yaml"));
    assert_eq!(printed("rbac"), include_str!("../../docs/deploy/rbac.yaml"));
}

fn the_sandbox_skips_the_days_between_windows_and_says_that_it_runs_no_brake() {
    let in_three_days = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(72)).strftime("%a").to_string();
    let mut command = mcmctl();
    command.args(["--sandbox", "rolling-update", "system", "--window", &format!("{in_three_days} 02:00-03:00 UTC")]);
    let events = start(&mut command, "--class v2 --while false -o json").exits(0).says("would run --while").events();
    assert_eq!(events.iter().filter(|event| event["event"] == "window").count(), 1);
}
