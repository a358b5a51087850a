//! The stored formats. The examples are what each version writes with every field in use, and are never edited.

use mcmctl::testkit::model::pods::owner::WorkloadName;
use mcmctl::testkit::model::stored::format::{self, Unreadable};
use mcmctl::testkit::model::stored::history::History;
use mcmctl::testkit::model::stored::lock::Lock;
use mcmctl::testkit::model::stored::record;
use mcmctl::testkit::model::stored::replaced::Replaced;
use mcmctl::testkit::model::stored::runs::{Run, Runs};
use serde_json::{Value, json};

const V1_DEPLOYMENT: &str = include_str!("../stored/v1-deployment-record.json");
const V1_BARE: &str = include_str!("../stored/v1-bare-record.json");
const V2_DEPLOYMENT: &str = include_str!("../stored/v2-deployment-record.json");
const V2_REPLACE: &str = include_str!("../stored/v2-replace-record.json");

const V3_DEPLOYMENT: &str = include_str!("../stored/v3-deployment-record.json");
const V3_ABORT: &str = include_str!("../stored/v3-abort-record.json");

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// The record as this release would write it back.
fn rewritten(stored: &Value) -> Value {
    parsed(&record::open(&stored.to_string()).unwrap().encode())
}

fn patched(text: &str, patch: Value) -> Value {
    let mut record = parsed(text);
    json_patch::merge(&mut record, &patch);
    record
}

/// Every field of the example is either as it was, or named in the patch with where it has gone.
#[track_caller]
fn assert_migrates(text: &str, mut changes: Value) {
    changes["version"] = json!(3);
    assert_eq!(rewritten(&parsed(text)), patched(text, changes));
}

#[test]
fn records_of_version_1_open_whole_and_do_not_drain() {
    let stop = json!({
        "cause": "failed", "stage": "complete", "message": "no progress for 10m", "pauseAsked": true,
        "pausedStrategy": parsed(V1_DEPLOYMENT)["pausedStrategy"],
    });
    let options = json!({"drain": false, "allowUnfenced": true});
    let changes = json!({
        "purpose": {"kind": "update"}, "options": options, "stop": stop,
        "failure": null, "pauseAsked": null, "pausedStrategy": null,
    });
    assert_migrates(V1_DEPLOYMENT, changes);

    let purpose = json!({"kind": "rollback", "revisionGiven": true});
    assert_migrates(V1_BARE, json!({"purpose": purpose, "options": {"drain": false}, "revisionGiven": null}));
}

#[test]
fn records_of_version_2_open_whole() {
    let stop = json!({
        "cause": "failed", "stage": "complete", "message": "1 machine could not be drained", "pauseAsked": true,
        "at": "2026-01-01T02:30:00Z", "by": "system:serviceaccount:machines:mcmctl", "hasBlockedDrain": true,
        "parkedRevision": 2, "pausedWith": 1, "pausedStrategy": parsed(V2_DEPLOYMENT)["pausedStrategy"],
    });
    // The example has `resizing` beside `stop`, and `updateOptions` in an update. The next test has them in earnest.
    let changes = json!({
        "purpose": {"kind": "update", "byController": true}, "stop": stop, "options": {"allowUnfenced": true},
        "failure": null, "pauseAsked": null, "pausedStrategy": null, "stoppedAt": null, "stoppedBy": null,
        "parkedRevision": null, "pausedWith": null, "drainBlocked": null, "begunByController": null,
        "resizing": null, "updateOptions": null,
        "readyBefore": null, "displaced": {"3342408003": [8, 0, 1, 0], "995537063": [3, 0, 1, 0]},
    });
    assert_migrates(V2_DEPLOYMENT, changes);
    assert_migrates(V2_REPLACE, json!({"purpose": {"kind": "update"}, "options": {"drain": false}}));

    let web =
        WorkloadName { namespace: "shop".into(), is_built_in: true, kind: "Deployment".into(), name: "web".into() };
    assert_eq!(record::open(V2_DEPLOYMENT).unwrap().displaced[&web.id()].ready, 8);
    assert_eq!(record::open(V2_REPLACE).unwrap().replacing.unwrap().count(), 2);
}

#[test]
fn records_of_version_3_open_whole() {
    for text in [V3_DEPLOYMENT, V3_ABORT] {
        assert_eq!(rewritten(&parsed(text)), parsed(text));
    }
}

#[test]
fn each_way_in_which_an_earlier_record_could_stand_has_its_stop() {
    let stop_of = |fields: Value| rewritten(&patched(V2_REPLACE, fields))["stop"].clone();
    assert_eq!(stop_of(json!({})), Value::Null);
    assert_eq!(
        stop_of(json!({"pauseAsked": true})),
        json!({"cause": "operator", "stage": "asked", "pauseAsked": true})
    );
    assert_eq!(stop_of(json!({"resizing": "canary"})), json!({"cause": "canary", "stage": "reopened"}));
    assert_eq!(stop_of(json!({"failure": "why"})), json!({"cause": "failed", "stage": "standingBy", "message": "why"}));
    assert_eq!(
        stop_of(json!({"failure": "why", "stop": "operator"})),
        json!({"cause": "failed", "stage": "complete", "message": "why", "pauseAsked": true})
    );

    let undoing = json!({"purpose": "abort", "failure": "why", "updateOptions": {"canary": 1}});
    let abort = rewritten(&patched(V2_REPLACE, undoing));
    let purpose = json!({"kind": "abort", "failure": "why", "updateOptions": {"canary": 1, "drain": false, "allowUnfenced": true}});
    assert_eq!((&abort["purpose"], &abort["stop"]), (&purpose, &Value::Null));
}

#[test]
fn a_record_that_is_cut_short_or_lacks_a_part_is_damaged() {
    let is_damaged = |text: &str| matches!(record::open(text), Err(Unreadable::Damaged(_)));
    for whole in [parsed(V1_BARE), rewritten(&parsed(V1_BARE))].map(|record| record.to_string()) {
        assert!((0..whole.len()).all(|length| is_damaged(&whole[..length])));
        for part in ["version", "run", "purpose", "source", "target", "options", "bare"] {
            assert!(is_damaged(&patched(&whole, json!({part: null})).to_string()), "without {part}");
        }
    }
}

#[test]
fn each_format_has_a_version_of_its_own() {
    let later = |version, newest_known| Unreadable::Later { version, newest_known };
    assert_eq!(record::open(&patched(V2_REPLACE, json!({"version": 4})).to_string()).unwrap_err(), later(4, 3));
    assert_eq!(Runs::open(r#"{"version": 3, "runs": []}"#).unwrap_err(), later(3, 2));
}

#[test]
fn the_history_the_runs_the_lock_and_the_replaced_names_open_whole() {
    let history = include_str!("../stored/v1-history.json");
    assert_eq!(parsed(&format::open::<History>(history, 1).unwrap().encode()), parsed(history));

    let runs = include_str!("../stored/runs-v1.json");
    assert_eq!(parsed(&Runs::open(runs).unwrap().encode()), patched(runs, json!({"version": 2})));
    let runs = include_str!("../stored/runs-v2.json");
    assert_eq!(parsed(&Runs::open(runs).unwrap().encode()), parsed(runs));
    let lock = include_str!("../stored/lock-v1.json");
    assert_eq!(parsed(&Lock::read(lock).encode()), parsed(lock));

    let text = include_str!("../stored/v1-replaced-names.json");
    let names = format::open::<Replaced>(text, 1).unwrap();
    assert_eq!(parsed(&names.encode()), parsed(text));
    assert!(names.has("workers-7vckd-4nc96") && !names.has("workers-7vckd-zb44k"));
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
