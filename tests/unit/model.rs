//! The parsers and the stored formats.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::objects::object::Object;
use mcmctl::testkit::model::objects::template::{Template, hashed_name};
use mcmctl::testkit::model::pods::owner::WorkloadName;
use mcmctl::testkit::model::pool::id::{PoolId, PoolKind, PoolName};
use mcmctl::testkit::model::pool::snapshot::Snapshot;
use mcmctl::testkit::model::stored::history::History;
use mcmctl::testkit::model::stored::record::{self, Options, Record, Unreadable};
use mcmctl::testkit::model::stored::runs::{Run, Runs};
use mcmctl::testkit::model::values::bound::{Amount, Bounds, parse_replicas};
use mcmctl::testkit::model::values::duration;
use mcmctl::testkit::model::values::resources::Resources;
use mcmctl::testkit::model::values::selector::Selector;
use mcmctl::testkit::model::values::text::inert;
use mcmctl::testkit::model::values::time::Time;

/// What version 1 writes, with every field in use. Later releases must go on reading these files as they are.
const DEPLOYMENT_RECORD: &str = include_str!("../stored/v1-deployment-record.json");
const BARE_RECORD: &str = include_str!("../stored/v1-bare-record.json");
const HISTORY: &str = include_str!("../stored/v1-history.json");
/// The same for format version 2, which a rollout with `--drain` has.
const DRAIN_RECORD: &str = include_str!("../stored/v2-deployment-record.json");
const RUNS: &str = include_str!("../stored/runs-v1.json");

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn stored_data_of_version_1_opens_whole() {
    for text in [DEPLOYMENT_RECORD, BARE_RECORD] {
        assert_eq!(parsed(&record::open(text).unwrap().encode()), parsed(text));
    }
    assert_eq!(parsed(&record::open_versioned::<History>(HISTORY).unwrap().encode()), parsed(HISTORY));
}

#[test]
fn a_record_of_version_2_opens_whole() {
    let record = record::open(DRAIN_RECORD).unwrap();
    assert_eq!(parsed(&record.encode()), parsed(DRAIN_RECORD));
    // A field that was only carried along as unknown would survive too, without being understood.
    assert!(record.unknown.is_empty() && record.options.unknown.is_empty());
    let web = WorkloadName { namespace: "shop".into(), kind: "Deployment".into(), name: "web".into() };
    assert_eq!(record.ready_before.get(&web.id()), Some(&8));
}

#[test]
fn what_replace_stores_opens_whole() {
    let text = include_str!("../stored/v2-replace-record.json");
    let record = record::open(text).unwrap();
    assert_eq!((parsed(&record.encode()), record.replacing.unwrap().count()), (parsed(text), 2));

    let text = include_str!("../stored/v1-replaced-names.json");
    let names = record::open_versioned::<mcmctl::testkit::model::stored::replaced::Replaced>(text).unwrap();
    assert_eq!(parsed(&names.encode()), parsed(text));
    assert!(names.has("workers-7vckd-4nc96") && !names.has("workers-7vckd-zb44k"));
}

#[test]
fn a_list_of_runs_opens_whole() {
    let list = Runs::open(RUNS).unwrap();
    assert!(list.unknown.is_empty() && list.runs.iter().all(|run| run.unknown.is_empty()));
    assert_eq!(parsed(&list.encode()), parsed(RUNS));
}

#[test]
fn a_list_of_runs_fits_an_annotation_whatever_its_texts() {
    for (letter, fewest_kept) in [("x", 10), ("\u{1}", 3)] {
        let (mut list, long) = (Runs::default(), letter.repeat(300_000));
        for id in 0..12 {
            let (user, change_cause, message) = (Some(long.clone()), Some(long.clone()), Some(long.clone()));
            list.put(Run { id: id.to_string(), command: long.clone(), user, change_cause, message, ..Run::default() });
        }
        let text = list.encode();
        let kept = Runs::open(&text).unwrap().runs;
        assert!(text.len() <= 128 * 1024 && (fewest_kept..=10).contains(&kept.len()));
        assert_eq!(kept.last().unwrap().id, "11");
    }
}

#[test]
fn the_hashes_that_clusters_hold_do_not_change() {
    let template =
        Template::from(json!({"metadata": {"labels": {"name": "workers"}}, "spec": {"class": {"name": "v2"}}}));
    assert_eq!(hashed_name("workers", template.hash("")), "workers-d8hl5");
}

#[test]
fn templates_compare_as_in_mcm() {
    let plain = Template::from(
        json!({"metadata": {"labels": {"a": "b"}}, "spec": {"class": {"name": "v1"}, "drainTimeout": "5m"}}),
    );
    let through_go = Template::from(json!({
        "metadata": {"creationTimestamp": null, "labels": {"a": "b", "machine-template-hash": "1"}},
        "spec": {"class": {"name": "v1"}, "drainTimeout": "5m0s", "nodeTemplate": {"metadata": {"creationTimestamp": null}, "spec": {}}},
    }));
    let in_place =
        Template::from(json!({"metadata": {"labels": {"a": "b"}}, "spec": {"class": {"name": "v1", "kind": "X"}}}));
    assert!(plain.same_entirely(&through_go));
    assert!(plain.same_machines(&in_place) && !plain.same_entirely(&in_place));
    for other in [plain.with_class("v2"), plain.with_restart("1"), plain.with_label("c", Some(""))] {
        assert!(!plain.same_machines(&other));
    }
}

#[test]
fn durations_take_the_forms_of_go_and_of_humantime() {
    for (text, millis) in [
        ("0", 0),
        ("90s", 90_000),
        ("1h30m", 5_400_000),
        ("1.5h", 5_400_000),
        (".5s", 500),
        ("2 days", 172_800_000),
        ("1500µs", 1),
    ] {
        assert_eq!(duration::parse(text).unwrap().as_millis(), millis, "{text}");
    }
    for (text, cause) in [
        ("1M", "months"),
        ("2years", "years"),
        ("-1s", "negative"),
        ("5", "90s"),
        ("", "90s"),
        ("1h0", "90s"),
        ("++1s", "90s"),
        ("9999999h", "at most"),
    ] {
        assert!(duration::parse(text).unwrap_err().contains(cause), "{text}");
    }
}

#[test]
fn absurd_sizes_are_refused() {
    assert_eq!(parse_replicas("50000"), Ok(50_000));
    for text in ["-1", "50001", "4294967297", "1e3", "2.5", ""] {
        assert!(parse_replicas(text).is_err(), "{text}");
    }
}

#[test]
fn selectors_match_as_in_kubernetes() {
    let labels = [("a".to_owned(), "1".to_owned())].into();
    for (text, matches) in [
        ("a=1", true),
        ("a==1,b!=2", true),
        ("a in (1, 2),!b", true),
        ("b notin (1)", true),
        ("a!=1", false),
        ("b", false),
        ("a=", false),
    ] {
        let selector: Selector = text.parse().unwrap();
        assert_eq!(selector.matches(&labels), matches, "{text}");
        assert_eq!(selector.to_string().parse(), Ok(selector));
    }
    for text in ["", "a=1,", "a in 1", "a b", "=1", "a>1"] {
        assert!(text.parse::<Selector>().is_err(), "{text}");
    }
}

#[test]
fn a_snapshot_never_goes_back_in_time() {
    let machine = |name: &str, version: u64| {
        Object::decode(
            Kind::Machine,
            &json!({"metadata": {"name": name, "uid": name, "resourceVersion": version.to_string()}}),
        )
        .unwrap()
    };
    let mut snapshot = Snapshot::default();
    let mut takes = |name, version| snapshot.update(Kind::Machine, machine(name, version), Time::default());
    assert_eq!([takes("a", 5), takes("a", 4), takes("b", 6), takes("c", 12)], [true, false, true, true]);
    snapshot.remove(Kind::Machine, machine("a", 8).meta());
    snapshot.complete_list(Kind::Machine, &Selector::default(), 10, &Default::default());
    for (name, version) in [("a", 7), ("b", 9), ("never-seen", 9)] {
        assert!(!snapshot.update(Kind::Machine, machine(name, version), Time::default()));
    }
    assert_eq!(snapshot.machines.keys().collect::<Vec<_>>(), ["c"]);
}

fn amounts() -> impl Strategy<Value = Amount> {
    prop_oneof![(0..=i32::MAX as u32).prop_map(Amount::Count), (0..1000u32).prop_map(Amount::Percent)]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_duration_is_the_sum_of_its_parts(hours in 0..1000u64, tenths in 0..6000u64, millis in 0..5000u64) {
        let parsed = duration::parse(&format!("{hours}h{}.{}m{millis}ms", tenths / 10, tenths % 10));
        prop_assert_eq!(parsed, Ok(Duration::from_millis(hours * 3_600_000 + tenths * 6000 + millis)));
    }

    #[test]
    fn what_a_parser_accepts_it_can_spell_again(text in "[-+0-9.%hmsMµ/a-z ]{0,12}|\\PC{0,8}") {
        if let Ok(span) = duration::parse(&text) {
            prop_assert!(duration::parse(&duration::brief(span)).unwrap() <= span);
        }
        if let Ok(amount) = text.parse::<Amount>() {
            prop_assert_eq!(amount.to_string().parse(), Ok(amount));
        }
        if let Ok(pool) = text.parse::<PoolName>() {
            prop_assert!(text.ends_with(&pool.name) && !pool.name.contains(['/', '%', ' ']) && !pool.name.contains(".."));
        }
    }

    #[test]
    fn bounds_always_leave_room_for_a_step(desired in 1..=50_000u32, surge in amounts(), unavailable in amounts()) {
        let bounds = Bounds::new(desired, surge, unavailable);
        prop_assert!(bounds.floor <= desired && desired <= bounds.ceiling && bounds.floor < bounds.ceiling);
    }

    #[test]
    fn a_pool_is_found_by_each_form_of_its_name(name in "[a-z0-9]([a-z0-9-]{0,20}[a-z0-9])?", bare: bool) {
        let id = PoolId::new(if bare { PoolKind::Bare } else { PoolKind::Deployment }, &name);
        for form in [id.to_string(), id.qualified(), format!("{}/{name}", id.kind.kind().name()), format!("{}/{name}", id.kind.kind().plural())] {
            prop_assert_eq!(form.parse(), Ok(PoolName { kind: Some(id.kind), name: name.clone() }));
        }
    }

    #[test]
    fn a_record_keeps_its_options(surge in amounts(), canary in prop::option::of(amounts()), soak in 0..1u64 << 34, check: bool) {
        let options = Options { max_surge: Some(surge), canary, soak: Some(Duration::from_millis(soak)), check, ..Options::default() };
        let record = Record { options, ..record::open(DEPLOYMENT_RECORD).unwrap() };
        prop_assert_eq!(record::open(&record.encode()), Ok(record));
    }

    #[test]
    fn a_record_that_is_cut_short_or_lacks_a_part_is_damaged(length in 0..BARE_RECORD.trim_end().len(), part in "version|run|purpose|source|target|options|bare") {
        prop_assert!(matches!(record::open(&BARE_RECORD[..length]), Err(Unreadable::Damaged(_))));
        let mut lacking = parsed(BARE_RECORD);
        lacking.as_object_mut().unwrap().remove(&part);
        prop_assert!(matches!(record::open(&lacking.to_string()), Err(Unreadable::Damaged(_))));
    }

    #[test]
    fn inert_text_has_nothing_that_acts(text in "(::|#|\\[|vso|\\s|[\\x00-\\x1f\\x7f-\\x9f]|a){0,12}") {
        let line = inert(&text);
        prop_assert!(!line.contains(char::is_control) && !line.contains("##[") && !line.contains("##vso[") && !line.trim_start().starts_with("::"));
    }
}

#[test]
fn quantities_are_read_in_each_spelling_and_nonsense_is_left_out() {
    let thousandths =
        |quantity: Value| serde_json::from_value::<Resources>(json!({"cpu": quantity})).unwrap().get("cpu");
    assert_eq!(thousandths(json!("250m")), Some(250));
    assert_eq!(thousandths(json!("1.5")), Some(1500));
    assert_eq!(thousandths(json!(4)), Some(4000));
    assert_eq!(thousandths(json!("2e3")), Some(2_000_000));
    assert_eq!(thousandths(json!("2k")), Some(2_000_000));
    assert_eq!(thousandths(json!("16Gi")), Some((16 << 30) * 1000));
    assert_eq!(thousandths(json!("plenty")), None);
    assert_eq!(thousandths(json!("3GB")), None);
}
