//! Arguments and manifests that have to be refused, and how they are quoted back. None of this needs a cluster.

use serde_json::{Value, json};

use crate::offline::mcmctl;
use crate::run::{Running, start};
use crate::support::site::{object, pool_spec};

pub const TESTS: &[(&str, fn())] = &crate::tests![
    a_count_with_a_sign_is_wrong_usage,
    a_bad_argument_cannot_act_on_a_terminal_or_a_log,
    a_value_that_go_cannot_decode_is_refused_with_its_line,
    a_value_at_the_edge_of_what_go_decodes_is_accepted,
];

fn a_count_with_a_sign_is_wrong_usage() {
    for words in [
        "scale workers --replicas +2",
        "scale workers --replicas -0",
        "scale workers --replicas 2 --current-replicas +10",
        "scale workers --replicas 2 --current-replicas -0",
        "pause workers --parallel +2",
        "history workers --revision +1",
        "resume workers --revision +1",
        "rollback workers --to-revision +1",
    ] {
        start(&mut mcmctl(), &format!("--sandbox {words}")).exits(2).says("give the number itself");
    }
    for flag in ["--max-surge +1", "--max-unavailable +10%", "--canary +1"] {
        start(&mut mcmctl(), &format!("--sandbox rolling-update workers --class v2 {flag}")).exits(2);
    }
    start(&mut mcmctl(), "--sandbox scale workers --replicas 9 --current-replicas -1").exits(0);
}

fn a_bad_argument_cannot_act_on_a_terminal_or_a_log() {
    for hostile in ["x\r::error::y", "x\n::error::y", "x\u{8}\u{202e}##[error]y"] {
        let unknown_flag = format!("--{hostile}");
        let lines: [&[&str]; 6] = [
            &[hostile],
            &["get", hostile],
            &["get", &unknown_flag],
            &["get", "-o", hostile],
            &["scale", "workers", "--replicas", hostile],
            &["rollback", "workers", "--timeout", hostile],
        ];
        for arguments in lines {
            let said = start(mcmctl().args(arguments), "").exits(2).err;
            for active in ["\r", "\u{8}", "\u{202e}", "::error::", "##["] {
                assert!(!said.contains(active), "{arguments:?}: {said:?}");
            }
        }
    }
    start(mcmctl().args(["get", "-o", "x\ry"]), "").exits(2).says(r"invalid value 'x\ry'");
}

/// Previews a rollout of a pool and a class, one of which has the value at the dotted path. Returns the run, and the
/// line of the file that has the value.
fn preview_with(path: &str, value: &Value, folder: &tempfile::TempDir) -> (Running, usize) {
    const PLACEHOLDER: &str = "the value goes here";
    let mut pool = object("MachineDeployment", "workers", &pool_spec("workers", 10, "fresh"));
    let mut class = object("MachineClass", "fresh", &json!({}));
    let changed = if path.starts_with("spec.") { &mut pool } else { &mut class };
    let place = path.split('.').fold(changed, |parent, step| match step {
        "0" => {
            *parent = json!([null]);
            &mut parent[0]
        }
        _ => &mut parent[step],
    });
    *place = json!(PLACEHOLDER);
    let text = serde_yaml::to_string(&json!({"kind": "List", "items": [class, pool]})).unwrap();
    let line = text.lines().position(|line| line.contains(PLACEHOLDER)).unwrap() + 1;
    let file = folder.path().join("pool.yaml");
    std::fs::write(&file, text.replace(PLACEHOLDER, &value.to_string())).unwrap();
    (start(mcmctl().args(["--sandbox", "rolling-update", "--dry-run", "-f"]).arg(file), ""), line)
}

fn a_value_that_go_cannot_decode_is_refused_with_its_line() {
    let of_metadata = [
        ("creationTimestamp", json!("null")),
        ("creationTimestamp", json!("")),
        ("creationTimestamp", json!("2026-01-31")),
        ("creationTimestamp", json!("2026-02-30T00:00:00Z")),
        ("creationTimestamp", json!("2026-01-31 12:00:00Z")),
        ("creationTimestamp", json!("2026-01-31T23:59:60Z")),
        ("creationTimestamp", json!("9999-12-31T23:59:59-05:00")),
        ("deletionTimestamp", json!(1_700_000_000)),
        ("deletionGracePeriodSeconds", json!(1.5)),
        ("generation", json!("1")),
        ("generation", json!(1e30)),
        ("uid", json!(1)),
        ("resourceVersion", json!(1)),
        ("selfLink", json!([])),
        ("finalizers", json!("abc")),
        ("finalizers.0", json!(1)),
        ("ownerReferences", json!({})),
        ("ownerReferences.0.controller", json!("true")),
        ("managedFields.0.time", json!("soon")),
    ];
    let mut cases = vec![
        ("spec.template.spec.drainTimeout".to_owned(), json!("9999999h")),
        ("spec.template.spec.healthTimeout".to_owned(), json!("2562047h47m16.854775808s")),
        ("spec.template.spec.creationTimeout".to_owned(), json!("99999999999999999999ns")),
        ("spec.template.spec.maxEvictRetries".to_owned(), json!(2_147_483_648_u32)),
        ("spec.template.spec.nodeTemplate.metadata.finalizers".to_owned(), json!("abc")),
        ("spec.template.spec.nodeTemplate.spec.taints.0.timeAdded".to_owned(), json!("soon")),
        ("spec.template.spec.nodeTemplate.spec.configSource.configMap".to_owned(), json!("name")),
        ("spec.strategy.rollingUpdate.maxSurge".to_owned(), json!(2_147_483_648_u32)),
        ("spec.strategy.inPlaceUpdate.maxUnavailable".to_owned(), json!(0.5)),
        ("nodeTemplate.capacity.memory".to_owned(), json!("16GB")),
        ("nodeTemplate.capacity.cpu".to_owned(), json!("1e1.5")),
        ("nodeTemplate.virtualCapacity.gpu".to_owned(), json!(true)),
        ("nodeTemplate.capacity".to_owned(), json!("large")),
        ("providerSpec".to_owned(), json!("text")),
    ];
    cases.extend(of_metadata.map(|(field, value)| (format!("spec.template.metadata.{field}"), value)));
    let folder = tempfile::tempdir().unwrap();
    for (path, value) in cases {
        let (run, line) = preview_with(&path, &value, &folder);
        run.exits(1).says(&format!("pool.yaml:{line}: {path} must be"));
    }
}

fn a_value_at_the_edge_of_what_go_decodes_is_accepted() {
    let folder = tempfile::tempdir().unwrap();
    for (path, value) in [
        ("spec.template.spec.drainTimeout", json!("2562047h47m16.854775807s")),
        ("spec.template.spec.drainTimeout", json!("+.5h")),
        ("spec.template.metadata.creationTimestamp", json!(null)),
        ("spec.template.metadata.creationTimestamp", json!("0001-01-01T00:00:00Z")),
        ("spec.template.spec.nodeTemplate.spec.taints.0.timeAdded", json!("2024-02-29T12:00:00.5+05:30")),
        ("spec.template.metadata.annotations.note", json!(null)),
        ("spec.strategy.rollingUpdate.maxSurge", json!("25%")),
        ("nodeTemplate.capacity", json!({"cpu": 4, "memory": "1.5Gi", "example.com/gpu": "1e3"})),
    ] {
        preview_with(path, &value, &folder).0.exits(0);
    }
}
