//! The parsers, and the values that the rest is built on.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::objects::object::Object;
use mcmctl::testkit::model::objects::template::{Template, hashed_name};
use mcmctl::testkit::model::pool::id::{PoolId, PoolKind, PoolName};
use mcmctl::testkit::model::pool::snapshot::Snapshot;
use mcmctl::testkit::model::stored::record;
use mcmctl::testkit::model::stored::record::{Options, Record};
use mcmctl::testkit::model::values::bound::{Amount, Bounds, parse_replicas};
use mcmctl::testkit::model::values::duration;
use mcmctl::testkit::model::values::resources::Resources;
use mcmctl::testkit::model::values::selector::Selector;
use mcmctl::testkit::model::values::text::inert;
use mcmctl::testkit::model::values::time::Time;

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
fn durations_are_read_as_people_type_them() {
    for (text, millis) in [
        ("0", 0),
        ("90s", 90_000),
        ("1h30m", 5_400_000),
        ("1.5h", 5_400_000),
        ("0.5s", 500),
        ("30d", 2_592_000_000),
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
        let record = Record { options, ..record::open(include_str!("../stored/v1-deployment-record.json")).unwrap() };
        prop_assert_eq!(record::open(&record.encode()), Ok(record));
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
