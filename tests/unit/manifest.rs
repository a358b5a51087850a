//! Manifests in the forms in which people save them.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use mcmctl::testkit::manifest;
use mcmctl::testkit::manifest::files::read_from;
use mcmctl::testkit::manifest::{Limits, schema, yaml};
use mcmctl::testkit::model::problem::Problem;
use mcmctl::testkit::model::values::text::inert_json;

const CLEAN: &str = r#"apiVersion: machine.sapcloud.io/v1alpha1
kind: MachineDeployment
metadata:
  name: workers
spec:
  paused: false
  selector:
    matchLabels:
      name: workers
  template:
    metadata:
      labels:
        name: workers
    spec:
      disableHealthTimeout: true
      nodeConditions: "yes"
      class:
        name: v2
"#;

/// The objects, if they pass the checks of a server that knows no newer fields.
fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<Value>, Problem> {
    let manifests = read_from("pool.yaml", bytes.as_ref(), Limits::MANIFEST)?;
    for manifest in &manifests {
        schema::check(manifest)?.pop().map_or(Ok(()), |unknown| Err(unknown.problem))?;
    }
    Ok(manifests.into_iter().map(|manifest| manifest.json).collect())
}

fn clean() -> Value {
    read(CLEAN).unwrap().remove(0)
}

#[track_caller]
fn reads_clean(bytes: impl AsRef<[u8]>) {
    assert_eq!(read(bytes), Ok(vec![clean()]));
}

#[track_caller]
fn is_refused(bytes: impl AsRef<[u8]>, cause: &str) {
    let problem = read(bytes).unwrap_err();
    let said = format!("{} ({})", problem.message, problem.hints.join("; "));
    assert!(said.contains(cause), "{said}");
}

#[test]
fn the_clean_file_has_its_values() {
    let spec = &clean()["spec"]["template"]["spec"];
    assert_eq!(*spec, json!({"disableHealthTimeout": true, "nodeConditions": "yes", "class": {"name": "v2"}}));
}

#[test]
fn json_in_any_layout() {
    reads_clean(clean().to_string());
    reads_clean(format!("{:#}", clean()).replace("  ", "\t"));
    assert_eq!(read(format!("{0}\n{0}{0}", clean())).unwrap().len(), 3);
    assert_eq!(read(json!({"kind": "List", "items": vec![clean(); 2000]}).to_string()).unwrap().len(), 2000);
    is_refused(format!("\n{:#}", clean()).replace("paused", "pasued"), "pool.yaml:9: spec.pasued");
}

#[test]
fn json_escapes_for_characters_outside_the_basic_plane() {
    let text = clean().to_string().replace(r#""yes""#, r#""\ud83d\ude00 \/""#);
    assert_eq!(read(text).unwrap()[0]["spec"]["template"]["spec"]["nodeConditions"], "😀 /");
}

#[test]
fn a_byte_order_mark_crlf_and_utf_16() {
    let windows = CLEAN.replace('\n', "\r\n");
    reads_clean(format!("\u{feff}{windows}"));
    reads_clean(format!("\u{feff}{}", clean()));
    let units = || "\u{feff}".encode_utf16().chain(windows.encode_utf16());
    reads_clean(units().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    reads_clean(units().flat_map(u16::to_be_bytes).collect::<Vec<u8>>());
    is_refused(units().skip(1).flat_map(u16::to_le_bytes).collect::<Vec<u8>>(), "save the file as UTF-8");
    is_refused([CLEAN.as_bytes(), b"# caf\xe9\n"].concat(), "pool.yaml:19: this is not valid UTF-8");
}

#[test]
fn comments_and_empty_documents() {
    reads_clean(format!(
        "# head\n---\n---\n# nothing\n--- # here\n{}...\n---\n",
        CLEAN.replace("v2\n", "v2 # why\n\n")
    ));
    assert_eq!(read(format!("{CLEAN}---\n\u{feff}{CLEAN}")).unwrap(), [clean(), clean()]);
}

#[test]
fn lists_and_what_kubectl_get_prints() {
    reads_clean(json!({"apiVersion": "v1", "kind": "List", "items": [clean()], "metadata": {}}).to_string());
    let mut exported = clean();
    let metadata =
        json!({"uid": "1", "resourceVersion": "2", "generation": 3, "managedFields": [{}], "finalizers": ["x"]});
    json_patch::merge(&mut exported, &json!({"metadata": metadata, "status": {"replicas": 3, "newer": true}}));
    exported["spec"]["template"]["metadata"]["creationTimestamp"] = Value::Null;
    assert_eq!(read(yaml::print(&exported)), Ok(vec![exported]));
}

#[test]
fn anchors_and_merge_keys() {
    let anchored = CLEAN.replace("matchLabels:", "matchLabels: &own");
    reads_clean(anchored.replace("labels:\n        name: workers", "labels: *own"));
    reads_clean(anchored.replace("labels:\n        name: workers", "labels:\n        <<: [*own, {name: loses}]"));
    reads_clean(anchored.replace("name: v2", "name: v2\n        <<: *own"));
}

#[test]
fn yes_and_no_are_booleans_as_in_kubectl() {
    reads_clean(CLEAN.replace("false", "no").replace("true", "Yes").replace("\"yes\"", "!!str yes"));
    is_refused(
        CLEAN.replace("        name: workers", "        name: no"),
        ":13: spec.template.metadata.labels.name must be a string, not false",
    );
}

#[test]
fn scalars_are_read_as_kubectl_reads_them() {
    let cases = [
        ("OFF", json!(false)),
        ("oFf", json!("oFf")),
        ("nULL", json!("nULL")),
        ("0644", json!(420)),
        ("089", json!(89)),
        ("-0x1F", json!(-31)),
        ("1_000", json!(1000)),
        ("3.0", json!(3)),
        ("1e3", json!(1000)),
        ("1.5", json!(1.5)),
        ("1234e567", json!("1234e567")),
        ("&commit 1234e567", json!("1234e567")),
        ("infinity", json!("infinity")),
        ("12:30", json!("12:30")),
        ("2026-01-31", json!("2026-01-31")),
    ];
    for (spelling, value) in cases {
        let documents = yaml::parse(&format!("# größe\nkey: {spelling} # why\n"), 100).unwrap();
        assert_eq!(documents[0].value["key"], value, "{spelling}");
    }
    is_refused("1: a\n\"1\": b", "pool.yaml:2: the key \"1\" is given twice");
}

#[test]
fn what_joining_files_leaves_behind_is_skipped() {
    reads_clean(format!("{}\u{1a}", CLEAN.replace("\nspec:", "\n\u{feff}spec:")));
}

#[test]
fn a_key_with_a_slash_has_its_own_line() {
    let labels = "        example.com: a\n        example.com/zone: 1";
    is_refused(CLEAN.replace("        name: workers", labels), "pool.yaml:14: ");
}

#[test]
fn errors_name_the_file_the_line_and_the_cause() {
    let cases = [
        (
            "nodeConditions",
            "nodeConditons",
            "pool.yaml:16: spec.template.spec.nodeConditons is not a known field (did you mean nodeConditions?)",
        ),
        (
            "      class:",
            "      clas:",
            "pool.yaml:17: spec.template.spec.clas is not a known field (did you mean class?)",
        ),
        (
            "      labels:",
            "      lables:",
            "pool.yaml:12: spec.template.metadata.lables is not a known field (did you mean labels?)",
        ),
        (
            "MachineDeployment",
            "MachineDeploymnet",
            "pool.yaml:2: mcmctl does not take the kind MachineDeploymnet (did you mean MachineDeployment?)",
        ),
        ("v1alpha1", "v1", "pool.yaml:1: apiVersion must be"),
        ("paused: false", "replicas: -1", "pool.yaml:6: spec.replicas is -1"),
        ("paused: false", "replicas: 50001", "50000 replicas at most"),
        ("paused: false", "paused: false\n  paused: true", "pool.yaml:7: the key \"paused\" is given twice"),
        ("  paused: false", "\tpaused: false", "pool.yaml:6: this is not valid YAML"),
        (
            "disableHealthTimeout: true",
            "drainTimeout: 2d",
            "pool.yaml:15: spec.template.spec.drainTimeout must be a duration",
        ),
        ("name: v2", "name:", "pool.yaml:18: spec.template.spec.class.name is missing"),
        ("name: v2", "name: ../secrets", "is not a valid name"),
        ("kind: MachineDeployment", "", "it needs a kind"),
    ];
    for (right, wrong, cause) in cases {
        is_refused(CLEAN.replace(right, wrong), cause);
    }
}

#[test]
fn a_field_is_kept_if_the_servers_schema_has_it() {
    let manifests = read_from("-", CLEAN.replace("paused", "newer").as_bytes(), Limits::MANIFEST).unwrap();
    let unknown = schema::check(&manifests[0]).unwrap().remove(0);
    let server = |field: &str| {
        let spec = json!({"properties": {field: {"type": "boolean"}}});
        json!({"components": {"schemas": {"x": {"x-kubernetes-group-version-kind": [{"kind": "MachineDeployment"}], "properties": {"spec": spec}}}}})
    };
    assert!(unknown.is_in(&server("newer")) && !unknown.is_in(&server("other")) && !unknown.is_in(&Value::Null));
}

#[test]
fn a_directory_gives_its_manifests_in_name_order() {
    let directory = tempfile::tempdir().unwrap();
    for (file, name) in [("b.yml", "second"), ("a.JSON", "first"), ("notes.txt", "skipped")] {
        std::fs::write(directory.path().join(file), CLEAN.replacen("name: workers", &format!("name: {name}"), 1))
            .unwrap();
    }
    let manifests = manifest::read(directory.path(), Limits::MANIFEST).unwrap();
    assert_eq!(manifests.iter().map(|manifest| manifest.name()).collect::<Vec<_>>(), ["first", "second"]);
}

#[test]
fn size_nesting_and_aliases_are_limited() {
    assert!(read_from("-", std::io::repeat(b'#'), Limits::MANIFEST).unwrap_err().message.contains("limit of 4 MiB"));
    is_refused(format!("{}1{}", "[".repeat(100), "]".repeat(100)), "deeper than the limit of 64");
    is_refused("- ".repeat(100_000), "deeper than the limit of 64");
    let doubling: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    is_refused(format!("a0: &a0 x\n{doubling}"), "limit of 100000 values");
    is_refused(format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(1000)), "limit of 100000 values");
    let deepening: String = (1..100).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    is_refused(format!("a0: &a0 x\n{deepening}"), "deeper than the limit of 64");
    is_refused("a: &a [*a]", "refers to itself");
    is_refused(format!("[{}]", "{a: b},".repeat(500_000)), "limit of 100000 values");
}

fn values() -> impl Strategy<Value = Value> {
    let tricky = "yes|No|on|y|~|null|0o7|1_0|1e3|0x1F|12:30|2026-01-01|<<|=|Q__Q0Q__Q|a: b|a #b| a|a |- a|##\\[x|[a-z .-]{90,120}";
    let text = move || prop_oneof![any::<String>(), tricky, "[\\x00-\\x20\\x7f-\\xa0\u{2028}\u{feff}]{1,3}"];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        text().prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 24, 4, move |inner| {
        let map = prop::collection::vec((text(), inner.clone()), 0..4).prop_map(Value::from_iter);
        prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Value::from), map]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn printed_yaml_and_json_read_back_the_same(value in values()) {
        let printed = yaml::print(&json!({"value": value}));
        prop_assert_eq!(&yaml::parse(&printed, 10_000).unwrap()[0].value["value"], &value, "{}", printed);
        prop_assert_eq!(&serde_json::from_str::<Value>(&inert_json(&value.to_string())).unwrap(), &value);
    }
}
