//! Judges what a client's write does to the Pods and to the cordons, from the server's raw JSON.

use std::collections::BTreeSet;

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::request::{Request, Verb};
use mcmctl::testkit::sandbox::server::store::Store;
use serde_json::Value;

use super::referee::{class, has_our_cordon, name, objects, replicas};

pub const BAD_CLASS: &str = "pods-never-ready";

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

/// The class that a rollout that drains is going to, if there is one.
pub fn target_of_drains(store: &Store) -> Option<String> {
    let holders = objects(store, Kind::Deployment).chain(objects(store, Kind::Set));
    let records = holders.filter_map(|holder| holder["metadata"]["annotations"]["mcmctl/rollout"].as_str());
    let records = records.map(|text| serde_json::from_str::<Value>(text).unwrap());
    let newest = records.max_by_key(|record| record["bare"]["sequence"].as_u64())?;
    (newest["options"]["drain"] == true).then(|| class(&newest["target"]["template"]).to_owned())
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

/// No machine outside the target is given up while its live Node has a Pod that would have to move.
pub fn judge_deletions(store: &Store, target: &str, given_up: &BTreeSet<String>) -> Result<(), String> {
    for machine in given_up.iter().filter_map(|name| find(store, Kind::Machine, name)) {
        let node = name(machine);
        let is_live = find(store, Kind::Node, &node).is_some_and(|node| !has_condition(node, "Ready", "False"));
        let stranded = objects(store, Kind::Pod).find(|pod| pod["spec"]["nodeName"] == node && is_movable(pod));
        if let Some(pod) = stranded.filter(|_| is_live && class(machine) != target) {
            return Err(format!("{node} was given up while {} was on it", name(pod)));
        }
    }
    Ok(())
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
pub fn judge_eviction(store: &Store, wanted: &str, tries_bad_class: bool) -> Result<(), String> {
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
    // Where no Node has room, a Pod cannot try the new class until its old machine has gone.
    let lacks_room = pods().any(|pod| has_condition(pod, "PodScheduled", "False"));
    if tries_bad_class && short > 1 && !lacks_room {
        return Err(format!("the bad class has cost {wanted} {short} Pods"));
    }
    Ok(())
}
