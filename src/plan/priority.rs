//! Steers which machines MCM deletes on a scale-down, through their priority.

use serde_json::json;

use super::Next;
use crate::model::objects::keys;
use crate::model::objects::kind::Kind;
use crate::model::objects::machine::Machine;
use crate::model::pool::view::PoolView;
use crate::model::request::Request;

/// Has MCM delete the machines before any of the given priority. It takes preserved ones last in any case.
pub fn put_before<'a>(priority: i64, machines: impl Iterator<Item = &'a Machine>) -> Option<Next> {
    let lower = priority.saturating_sub(1).to_string();
    let requests: Vec<Request> = (machines.filter(|machine| machine.preserved_until.is_none()))
        .map(|machine| {
            let before = machine.meta.annotation(keys::PRIORITY_BEFORE);
            let before = before.or(machine.meta.annotation(keys::PRIORITY)).unwrap_or_default();
            set_priority(machine, Some(&lower), Some(before))
        })
        .collect();
    (!requests.is_empty()).then_some(Next::WriteAll(requests))
}

pub fn set_priority(machine: &Machine, priority: Option<&str>, before: Option<&str>) -> Request {
    let annotations = json!({keys::PRIORITY: priority, keys::PRIORITY_BEFORE: before});
    Request::merge(Kind::Machine, &machine.meta, json!({"metadata": {"annotations": annotations}}))
}

/// Puts back the priority of machines that were demoted and then stayed.
pub fn restore_priorities(view: &PoolView) -> Option<Next> {
    let demoted = view.sets.iter().flat_map(|set| set.survivors());
    let requests: Vec<Request> = demoted
        .filter_map(|machine| {
            let before = machine.meta.annotation(keys::PRIORITY_BEFORE)?;
            Some(set_priority(machine, Some(before).filter(|before| !before.is_empty()), None))
        })
        .collect();
    (!requests.is_empty()).then_some(Next::WriteAll(requests))
}
