//! Adds a label to a live set's selector without its Machines ever ceasing to match.

use serde_json::json;

use super::Next;
use crate::model::edit::Edit;
use crate::model::objects::kind::Kind;
use crate::model::objects::machine::Machine;
use crate::model::objects::meta::count;
use crate::model::pool::view::{PoolView, SetView};
use crate::model::request::Request;

/// The next step: the template, then the Machines, then the selector. MCM replaces a Machine that stops matching.
pub fn narrow(pool: &PoolView, SetView { set, members }: SetView, key: &str, value: &str) -> Next {
    if set.template.label(key) != Some(value) {
        let edit = Edit::new(set).spec("template", set.template.with_label(key, Some(value)));
        return Next::edit(edit);
    }
    if !set.is_observed() {
        return Next::IDLE;
    }
    let is_stray =
        |machine: &&Machine| set.selector.matches(&machine.meta.labels) && !machine.meta.labels.contains_key(key);
    let strays = pool.snapshot.ownerless_machines().living().filter(is_stray);
    let unlabelled: Vec<Request> = (members.all().chain(strays))
        .filter(|machine| machine.meta.labels.get(key).map(String::as_str) != Some(value))
        .map(|machine| Request::merge(Kind::Machine, &machine.meta, json!({"metadata": {"labels": {key: value}}})))
        .collect();
    if !unlabelled.is_empty() {
        return Next::WriteAll(unlabelled);
    }
    // The controller's own count shows that its cache has the labels too. Machines from before an earlier edit of
    // the template's labels never count as fully labelled, so they are allowed for.
    let labels = set.template.labels();
    let outdated =
        members.all().filter(|machine| labels.iter().any(|(key, value)| machine.meta.labels.get(key) != Some(value)));
    if count(&set.status()["fullyLabeledReplicas"]) + (outdated.count() as u32) < count(&set.status()["replicas"]) {
        return Next::IDLE;
    }
    let edit =
        Edit::new(set).label(key, Some(value)).merge(&json!({"spec": {"selector": {"matchLabels": {key: value}}}}));
    let message = format!("narrowed the selector of {} with {key}={value}", set.name());
    edit.request().map_or(Next::IDLE, |request| Next::step(request, message))
}
