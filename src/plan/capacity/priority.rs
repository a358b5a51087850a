//! Steers which machines MCM deletes on a scale-down, through their priority.

use serde_json::{Value, json};

use crate::model::objects::{Kind, Machine, keys};
use crate::model::pool::PoolView;
use crate::model::request::Request;
use crate::plan::step::Step;

/// Has MCM delete the machines before any of the given priority. It takes preserved ones last in any case.
pub fn put_before<'a>(priority: i64, machines: impl Iterator<Item = &'a Machine>) -> Step {
    Step::write_all(requests_to_go_before(priority, machines), "MCM would otherwise delete a machine that has to stay")
}

pub fn requests_to_go_before<'a>(priority: i64, machines: impl Iterator<Item = &'a Machine>) -> Vec<Request> {
    let demote = |machine: &Machine| annotate(machine, &annotations_to_go_before(priority, machine));
    machines.filter(|machine| machine.preserved_until.is_none()).map(demote).collect()
}

pub fn annotations_to_go_before(priority: i64, machine: &Machine) -> Value {
    let own = machine.meta.annotation(keys::PRIORITY_BEFORE).or(machine.meta.annotation(keys::PRIORITY));
    json!({keys::PRIORITY: priority.saturating_sub(1).to_string(), keys::PRIORITY_BEFORE: own.unwrap_or_default()})
}

/// `own` is the priority to put back if the machine stays. An empty one stands for none.
pub fn set(machine: &Machine, priority: Option<&str>, own: Option<&str>) -> Request {
    annotate(machine, &json!({keys::PRIORITY: priority, keys::PRIORITY_BEFORE: own}))
}

fn annotate(machine: &Machine, annotations: &Value) -> Request {
    Request::merge(Kind::Machine, &machine.meta, json!({"metadata": {"annotations": annotations}}))
}

/// Puts back the priority of machines that were demoted and then stayed.
pub fn restore(view: &PoolView) -> Step {
    let put_back = |machine: &Machine| {
        let own = machine.meta.annotation(keys::PRIORITY_BEFORE)?;
        Some(set(machine, Some(own).filter(|own| !own.is_empty()), None))
    };
    let requests = view.sets.iter().flat_map(|set| set.survivors()).filter_map(put_back).collect();
    Step::write_all(requests, "these machines were demoted, and have stayed")
}
