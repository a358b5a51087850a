//! Adds a label to a live set's selector without its Machines ever ceasing to match. MCM would replace such a Machine.

use serde_json::json;

use crate::model::edit::Edit;
use crate::model::objects::meta::count;
use crate::model::objects::{Kind, Machine};
use crate::model::pool::{PoolView, SetView};
use crate::model::request::Request;
use crate::plan::step::Step;

/// The next step: the template, then the Machines, then the selector.
pub fn narrow(pool: &PoolView, view: SetView, key: &str, value: &str) -> Step {
    let set = view.set;
    if set.template.label(key) != Some(value) {
        let edit = Edit::new(set).spec("template", set.template.with_label(key, Some(value)));
        return Step::edit(edit, "machines that are made from now on need the label that the selector will have");
    }
    if !set.is_observed() {
        return Step::wait("the controller has yet to see the label in the set's template");
    }
    label_machines(pool, view, key, value).then(|| await_controllers_cache(view)).then(|| {
        let selector = json!({"spec": {"selector": {"matchLabels": {key: value}}}});
        let Some(request) = Edit::new(set).label(key, Some(value)).merge(&selector).request() else {
            return Step::Done;
        };
        let message = format!("narrowed the selector of {} with {key}={value}", set.name());
        Step::write_and_say(request, message, "the set must not select the new machines too")
    })
}

fn label_machines(pool: &PoolView, SetView { set, members }: SetView, key: &str, value: &str) -> Step {
    let is_stray =
        |machine: &&Machine| set.selector.matches(&machine.meta.labels) && !machine.meta.labels.contains_key(key);
    let strays = pool.snapshot.ownerless_machines().living().filter(is_stray);
    let lacks_label = |machine: &&Machine| machine.meta.labels.get(key).map(String::as_str) != Some(value);
    let label =
        |machine: &Machine| Request::merge(Kind::Machine, &machine.meta, json!({"metadata": {"labels": {key: value}}}));
    let requests = members.all().chain(strays).filter(lacks_label).map(label).collect();
    Step::write_all(requests, "these machines need the label that the selector will have")
}

/// The controller's own count shows that its cache has the labels too.
fn await_controllers_cache(SetView { set, members }: SetView) -> Step {
    // Machines from before an earlier edit of the template's labels never count as fully labelled.
    let labels = set.template.labels();
    let is_outdated =
        |machine: &&Machine| labels.iter().any(|(key, value)| machine.meta.labels.get(key) != Some(value));
    let outdated = members.all().filter(is_outdated).count() as u32;
    if count(&set.status()["fullyLabeledReplicas"]) + outdated < count(&set.status()["replicas"]) {
        return Step::wait("the controller has yet to see the machines' new label");
    }
    Step::Done
}
