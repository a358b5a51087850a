//! Names a bare set's successor, and keeps the two sets' selectors apart.

use serde_json::{Value, json};

use crate::model::edit::Edit;
use crate::model::objects::template::hashed_name;
use crate::model::objects::{Set, Template, keys};
use crate::model::pool::{PoolView, SetView};
use crate::model::problem::Problem;
use crate::model::stored::history::History;
use crate::model::stored::record::{Bare, BareSide, Cleanup, Record};
use crate::model::values::Selector;
use crate::plan::goal::{Goal, Intent, Wanted};

pub fn label_key(goal: &Goal, view: &PoolView) -> String {
    let remembered = || view.history().ok()?.label_key;
    let key = view.bare().map(|bare| bare.label_key.clone()).or_else(|| goal.label_key.clone()).or_else(remembered);
    key.unwrap_or_else(|| keys::HASH.to_owned())
}

/// The side's selector and template, with the label that tells it from the other side.
pub fn labelled(side: &BareSide, key: &str, template: &Template) -> (Value, Template) {
    let mut selector = side.selector.clone();
    if let Some(value) = &side.label {
        selector["matchLabels"][key] = json!(value);
    }
    (selector, template.with_label(key, side.label.as_deref()))
}

/// The name of a successor that was given none. It replaces a suffix that an earlier rollout added.
pub fn derived_name(name: &str, source: &Template, target: &Template) -> String {
    let base = name.rsplit_once('-').map(|(base, _)| base).filter(|base| hashed_name(base, source.hash("")) == name);
    hashed_name(base.unwrap_or(name), target.hash(""))
}

fn side_of(name: &str, size: u32, selector: &Value, key: &str) -> BareSide {
    let mut selector = selector.clone();
    let label = selector.get_mut("matchLabels").and_then(Value::as_object_mut).and_then(|labels| labels.remove(key));
    let label = label.and_then(|value| value.as_str().map(str::to_owned));
    BareSide { name: name.to_owned(), uid: None, size, selector, label, extras: Value::Null }
}

fn existing_side(set: &Set, size: u32, key: &str) -> BareSide {
    BareSide { uid: Some(set.meta.uid.clone()), ..side_of(set.name(), size, &set.spec()["selector"], key) }
}

/// Fills in the bare part of a new record. Returns whether the rollout would change anything.
pub fn describe(goal: &Goal, view: &PoolView, record: &mut Record) -> Result<bool, Problem> {
    let set = &view.snapshot.sets[view.head.name()];
    History::of(set)?;
    let none = Wanted::default();
    let wanted = if let Intent::Manifest(wanted) = &goal.intent { wanted } else { &none };
    let key = label_key(goal, view);
    record.target.template = record.target.template.with_label(&key, None);
    let (from, to) = (&record.source.template, &record.target.template);
    let size = wanted.replicas.unwrap_or(set.replicas);
    let mut source = existing_side(set, set.replicas, &key);

    let named = goal.new_name.clone().or_else(|| wanted.name.clone()).filter(|name| name != set.name());
    let default = if named.is_some() || wanted.generate_name.is_some() { Cleanup::Delete } else { Cleanup::Rename };
    let cleanup = *record.options.cleanup.get_or_insert(default);
    let mut changes = true;
    let target = if to.same_machines(from) && (named.is_none() || cleanup == Cleanup::Rename) {
        let extras_change = Edit::new(set).merge(&wanted.extras).request().is_some();
        changes = size != set.replicas || !to.same_entirely(from) || extras_change;
        BareSide { size, extras: wanted.extras.clone(), ..source.clone() }
    } else {
        let generated = wanted.generate_name.as_ref().map(|prefix| hashed_name(prefix, to.hash("")));
        let name = named.or(generated).unwrap_or_else(|| derived_name(set.name(), from, to));
        let target = match view.snapshot.sets.get(&name) {
            Some(existing) => reuse(view, existing, size, &key, to)?,
            None => create(set, &name, size, wanted, &key, to)?,
        };
        let (_, template) = labelled(&target, &key, to);
        if set.selector.matches(&template.labels()) {
            if set.selector.mentions(&key) {
                let message = format!("the selector of {} would also match the new machines", view.id);
                return Err(Problem::new(message).hint("name another label with --deployment-label-key"));
            }
            source.label =
                Some(set.template.label(&key).map_or_else(|| from.hash(&set.meta.uid).to_string(), Into::into));
        }
        target
    };
    record.bare = Some(Bare {
        id: goal.run.clone(),
        sequence: 0,
        pool: set.name().to_owned(),
        label_key: key,
        source,
        target,
        cleaning: false,
        abort_asked: false,
    });
    Ok(changes)
}

fn create(source: &Set, name: &str, size: u32, wanted: &Wanted, key: &str, to: &Template) -> Result<BareSide, Problem> {
    let given = !Selector::from_value(&wanted.selector).is_empty();
    let mut side = side_of(name, size, if given { &wanted.selector } else { &source.spec()["selector"] }, key);
    side.extras = wanted.extras.clone();
    let (selector, template) = labelled(&side, key, to);
    let selector = Selector::from_value(&selector);
    if !selector.matches(&template.labels()) {
        return Err(Problem::new(format!("the new template's labels do not match the selector {selector}")));
    }
    if selector.matches(&source.template.labels()) || source.selector.matches(&template.labels()) {
        side.label = Some(to.hash(&source.meta.uid).to_string());
    }
    Ok(side)
}

/// An empty set of the same template can serve again, as one that `--cleanup=preserve` left can.
fn reuse(view: &PoolView, set: &Set, size: u32, key: &str, to: &Template) -> Result<BareSide, Problem> {
    let why_not = if let Some(owner) = set.meta.controller() {
        format!("belongs to {} {}", owner.kind, owner.name)
    } else if let Some(record) = &set.record {
        let source = record.as_ref().ok().and_then(|record| record.bare.as_ref()).map(|bare| bare.source.name.as_str());
        format!("is part of another rollout, from {}", source.unwrap_or("an unknown set"))
    } else if set.meta.deleted.is_some() {
        "is being deleted".to_owned()
    } else if SetView::new(view.snapshot, set).is_live() {
        "has machines of its own".to_owned()
    } else if !set.template.with_label(key, None).same_entirely(to) {
        "has another template".to_owned()
    } else if set.selector.matches(&view.head.template.labels()) {
        "selects the old machines too".to_owned()
    } else {
        return Ok(existing_side(set, size, key));
    };
    Err(Problem::new(format!("the set {} exists, and {why_not}", set.name())).hint("name another NEW_SET"))
}
