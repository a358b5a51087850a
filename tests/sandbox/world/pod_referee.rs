//! Judges what a client's write does to the Pods and to the cordons, from the server's raw JSON.

use std::collections::BTreeSet;

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::request::{Request, Verb};
use mcmctl::testkit::model::values::time::Time;
use mcmctl::testkit::sandbox::images::image_of;
use mcmctl::testkit::sandbox::server::store::Store;
use serde_json::Value;

use super::referee::{class, has_our_cordon, is_running, name, objects, pool_of, replicas};

pub const BAD_CLASS: &str = "pods-never-ready";
/// The images on which no application works, for one cause or another.
pub const BAD_FOR_PODS: [&str; 3] = [BAD_CLASS, "pods-crash", "tainted"];

fn is_bad(class: &str) -> bool {
    BAD_FOR_PODS.contains(&image_of(class)) || image_of(class) == "daemons-crash"
}

pub fn app(pod: &Value) -> &str {
    pod["metadata"]["labels"]["app"].as_str().unwrap_or("")
}

pub fn is_ready(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null() && has_condition(pod, "Ready", "True")
}

fn has_condition(object: &Value, kind: &str, status: &str) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == kind && condition["status"] == status)
}

pub fn is_movable(pod: &Value) -> bool {
    pod["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet" && pod["status"]["phase"] != "Succeeded"
}

fn find<'a>(store: &'a Store, kind: Kind, wanted: &str) -> Option<&'a Value> {
    objects(store, kind).find(|object| object["metadata"]["name"] == wanted)
}

/// A rollout that drains.
pub struct Drains {
    target: String,
    /// It is going forwards to a class on which no application works, and has a surge to find that out with.
    must_cost_nothing: bool,
    is_replace: bool,
    pub is_forwards: bool,
}

/// The rollout of this pool, if it drains and has not stopped. `has_surge` is asked with the rollout's record.
pub fn drains_of(store: &Store, pool: &str, has_surge: impl Fn(&Value) -> bool) -> Option<Drains> {
    let record = record_of(store, pool).filter(|record| record["options"]["drain"] == true)?;
    let target = class(&record["target"]["template"]).to_owned();
    let is_forwards = record["purpose"]["kind"] != "abort";
    let must_cost_nothing = is_bad(&target) && is_forwards && has_surge(&record);
    let is_only_resized = matches!(record["stop"]["stage"].as_str(), Some("reopened" | "standingBy"));
    (!is_only_resized).then(|| Drains {
        target,
        must_cost_nothing,
        is_forwards,
        is_replace: record["replacing"].is_object(),
    })
}

pub fn record_of(store: &Store, pool: &str) -> Option<Value> {
    let bare_sets = objects(store, Kind::Set).filter(|set| set["metadata"]["ownerReferences"].is_null());
    let holders = objects(store, Kind::Deployment).chain(bare_sets).filter(|holder| pool_of(holder) == pool);
    let records = holders.filter_map(|holder| holder["metadata"]["annotations"]["mcmctl/rollout"].as_str());
    let records = records.filter_map(|text| serde_json::from_str::<Value>(text).ok());
    records.max_by_key(|record| record["bare"]["sequence"].as_u64())
}

pub fn pool_with_node<'a>(store: &'a Store, node: &str) -> &'a str {
    find(store, Kind::Machine, node).map_or("", pool_of)
}

/// A cordon that mcmctl sets carries its mark, and it neither marks nor lifts any other.
pub fn judge_cordon(before: &Value, after: &Value) -> Result<(), String> {
    let is_cordoned = |node: &Value| node["spec"]["unschedulable"] == true;
    let was_a_persons = is_cordoned(before) && !has_our_cordon(before);
    let is_a_persons = is_cordoned(after) && !has_our_cordon(after);
    match (was_a_persons, is_a_persons) {
        (true, false) => Err("a person's cordon was lifted or claimed".to_owned()),
        (false, true) => Err("a cordon was left without its mark".to_owned()),
        _ => Ok(()),
    }
}

/// No old machine is given up with a Pod or with data on it, and none for the sake of a bad class.
pub fn judge_deletions(store: &Store, drains: &Drains, given_up: &BTreeSet<String>, now: Time) -> Result<(), String> {
    let machines = given_up.iter().filter_map(|name| find(store, Kind::Machine, name));
    let is_old = |machine: &&Value| match drains.is_replace {
        true => find(store, Kind::Node, &name(machine)).is_some_and(has_our_cordon),
        false => class(machine) != drains.target,
    };
    for machine in machines.filter(is_old) {
        let node = name(machine);
        let is_live = find(store, Kind::Node, &node).is_some_and(|node| !is_dead(node, now));
        let stranded = objects(store, Kind::Pod).find(|pod| pod["spec"]["nodeName"] == node && is_movable(pod));
        if let Some(pod) = stranded.filter(|_| is_live) {
            return Err(format!("{node} was given up while {} was on it", name(pod)));
        }
        if objects(store, Kind::Claim).any(|claim| claim["spec"]["volumeName"] == format!("disk-of-{node}")) {
            return Err(format!("{node} was given up with the data of a claim"));
        }
        let has_applications = objects(store, Kind::Pod).any(is_movable);
        if drains.must_cost_nothing && has_applications && is_running(machine) && !is_bad(class(machine)) {
            return Err(format!("{node} was given up for the bad class {}", drains.target));
        }
    }
    Ok(())
}

fn is_dead(node: &Value, now: Time) -> bool {
    let is_long_unready = |condition: &Value| {
        let since = condition["lastTransitionTime"].as_str().and_then(Time::parse).unwrap_or_default();
        condition["type"] == "Ready" && condition["status"] != "True" && now.since(since).as_secs() >= 300
    };
    node["status"]["conditions"].as_array().into_iter().flatten().any(is_long_unready)
}

/// A Pod that is not dead is only ever evicted, by its UID, and never one that belongs to its Node or that nothing would replace.
pub fn judge_request(request: &Request, pod: &Value) -> Result<(), String> {
    if let Verb::Delete(options) = &request.verb {
        return judge_deletion(options, pod);
    }
    let Verb::Create(eviction) = &request.verb else { return Err("a Pod was changed, and not evicted".to_owned()) };
    if !eviction["deleteOptions"]["preconditions"]["uid"].is_string() {
        return Err("an eviction does not say which Pod of that name it means".to_owned());
    }
    let owner = &pod["metadata"]["ownerReferences"][0]["kind"];
    if owner.is_null() || owner == "DaemonSet" {
        return Err(format!("a Pod whose controller is {owner} was evicted"));
    }
    Ok(())
}

fn judge_deletion(options: &Value, pod: &Value) -> Result<(), String> {
    let has_claim = pod["spec"]["volumes"].to_string().contains("persistentVolumeClaim");
    let is_made_again = pod["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet";
    if is_ready(pod) || has_claim || !is_made_again || options["preconditions"]["uid"] != pod["metadata"]["uid"] {
        return Err(format!("{} was deleted, and not evicted", name(pod)));
    }
    Ok(())
}

/// Judges the state after a ready Pod of this application has been evicted.
pub fn judge_eviction(store: &Store, wanted: &str, drains: Option<&Drains>) -> Result<(), String> {
    let Some(controller) = find(store, Kind::AppDeployment, wanted).or(find(store, Kind::StatefulSet, wanted)) else {
        return Ok(());
    };
    let pods = || objects(store, Kind::Pod).filter(|pod| app(pod) == wanted);
    let ready = pods().filter(|pod| is_ready(pod)).count() as i64;
    let short = replicas(controller) - ready;
    let budget = find(store, Kind::Budget, wanted).map_or(&Value::Null, |budget| &budget["spec"]);
    let too_many_away = budget["maxUnavailable"].as_i64().is_some_and(|most| short > most);
    if too_many_away || budget["minAvailable"].as_i64().is_some_and(|least| ready < least) {
        return Err(format!("{wanted} has {ready} Pods ready, against its budget {budget}"));
    }
    // A Pod on a bad image does not work, whatever it says between two crashes.
    let is_on_bad_image = |pod: &Value| {
        find(store, Kind::Machine, pod["spec"]["nodeName"].as_str().unwrap_or(""))
            .is_some_and(|machine| is_bad(class(machine)))
    };
    let missing = replicas(controller) - pods().filter(|pod| is_ready(pod) && !is_on_bad_image(pod)).count() as i64;
    if drains.is_some_and(|drains| drains.must_cost_nothing) && missing > 1 {
        return Err(format!("the bad class has cost {wanted} {missing} Pods"));
    }
    Ok(())
}

pub fn is_out_of_its_replica_set(pod: &Value) -> bool {
    pod["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet"
        && pod["metadata"]["labels"]["pod-template-hash"].is_null()
}

/// A patch changes nothing that an application could notice, and takes a Pod out only where that can be found and undone.
pub fn judge_patch(store: &Store, before: &Value, after: &Value) -> Result<(), String> {
    let theirs = |pod: &Value| {
        let entries = |map: &str| pod["metadata"][map].as_object().cloned().unwrap_or_default();
        let is_ours =
            |key: &str| key.starts_with("mcmctl/") || key == "pod-template-hash" || key.ends_with("deletion-cost");
        let kept: Vec<_> =
            entries("labels").into_iter().chain(entries("annotations")).filter(|(key, _)| !is_ours(key)).collect();
        (kept, pod["spec"].clone(), pod["metadata"]["ownerReferences"][0]["name"].clone())
    };
    if theirs(before) != theirs(after) {
        return Err(format!("a patch has changed what is the application's: {after}"));
    }
    if is_out_of_its_replica_set(before) || !is_out_of_its_replica_set(after) {
        return Ok(());
    }
    let node = before["spec"]["nodeName"].as_str().unwrap();
    let record = record_of(store, pool_with_node(store, node)).unwrap_or_default();
    let budget = find(store, Kind::Budget, app(before)).map_or(&Value::Null, |budget| &budget["spec"]);
    let faults = [
        (record["options"]["surgePods"] != true, "without --surge-pods"),
        (record["podsOut"] != true, "before the record said so"),
        (find(store, Kind::Node, node).is_none_or(|node| node["spec"]["unschedulable"] != true), "on an open Node"),
        (before["spec"]["volumes"].to_string().contains("persistentVolumeClaim"), "with a claim"),
        (budget["maxUnavailable"] == 0, "against a budget that says never"),
    ];
    faults.iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, how)| Err(format!("a Pod was taken out {how}")))
}

/// Judges the state after a ready Pod that was out of its ReplicaSet has been evicted.
pub fn judge_replacement(store: &Store, wanted: &str) -> Result<(), String> {
    let size = find(store, Kind::AppDeployment, wanted).map_or(0, replicas);
    let ready = objects(store, Kind::Pod).filter(|pod| app(pod) == wanted && is_ready(pod)).count() as i64;
    if ready < size { Err(format!("a surge has left {wanted} with {ready} of its {size} Pods")) } else { Ok(()) }
}
