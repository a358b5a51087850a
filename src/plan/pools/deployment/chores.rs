//! What the deployment controller does besides scaling: adoption, the target set, revisions and trimming.

use serde_json::{Value, json};

use super::aside;
use crate::model::edit::Edit;
use crate::model::objects::meta::count;
use crate::model::objects::template::hashed_name;
use crate::model::objects::{Kind, Labels, Owner, Set, Template, keys};
use crate::model::pool::{PoolView, SetView};
use crate::model::request::Request;
use crate::model::stored::record::{Cleanup, Record};
use crate::plan::capacity::detach;
use crate::plan::drain::cordon;
use crate::plan::marks;
use crate::plan::pools::narrow::narrow;
use crate::plan::run::{Memory, Rollout};
use crate::plan::step::Step;

/// The fields of a deployment's spec that its target set mirrors.
const MIRRORED: [&str; 2] = ["minReadySeconds", "autoPreserveFailedMachineMax"];

/// The next chore that has to come before any scaling.
pub fn next(rollout: &Rollout, memory: &mut Memory) -> Step {
    let view = rollout.view;
    let revision = view.revision();
    let returned = match view.split {
        Some(_) => detach::return_failed(view),
        None => cordon::put_back_strays(view, rollout.surroundings).then(|| detach::return_all(view)),
    };
    returned
        .then(|| aside::bring_all_back(view, memory))
        .then(|| release_estranged_set(view))
        .then(|| adopt_set(view, memory))
        .then(|| add_hash_labels(view))
        .then(|| keep_set_for_gardener_during_abort(rollout))
        .then(|| match view.target {
            // The deployment's revision, annotations and settings are those of the update that is being undone.
            Some(_) if rollout.record.keeps_template() => Step::Done,
            Some(target) => update_target(rollout, target, revision),
            None => {
                memory.course.start.note_created_target();
                create_set(rollout, view.template())
            }
        })
        .then(|| {
            let edit = Edit::new(view.head).annotate(keys::REVISION, Some(&revision.to_string()));
            Step::edit(edit, "the deployment notes the revision of its target")
        })
        .then(|| mark_revisions_given_up(rollout))
}

/// Gardener takes MCM to be stuck, and restarts it, if no set has the class that the Shoot asks for.
pub fn keep_set_for_gardener(rollout: &Rollout) -> Step {
    let (view, wanted) = (rollout.view, &rollout.view.head.template);
    if view.is_gardeners() && view.set_with(wanted).is_none() { create_set(rollout, wanted) } else { Step::Done }
}

fn keep_set_for_gardener_during_abort(rollout: &Rollout) -> Step {
    if rollout.record.keeps_template() { keep_set_for_gardener(rollout) } else { Step::Done }
}

fn change_owner(set: &Set, controller: Option<Owner>, message: String, because: &'static str) -> Step {
    let edit = Edit::new(set).metadata("ownerReferences", set.meta.owners_under(controller));
    edit.request().map_or(Step::Done, |request| Step::write_and_say(request, message, because))
}

fn release_estranged_set(view: &PoolView) -> Step {
    let mut owned = view.deployment.into_iter().flat_map(|deployment| view.snapshot.sets_of(deployment));
    let Some(set) = owned.find(|set| !view.head.selector.matches(&set.meta.labels)) else { return Step::Done };
    let message = format!("released {}, which no longer matches the selector", set.name());
    change_owner(set, None, message, "the set no longer matches the selector")
}

fn adopt_set(view: &PoolView, memory: &Memory) -> Step {
    let Some(SetView { set, .. }) = view.sets.iter().find(|set| set.set.meta.controller().is_none()) else {
        return Step::Done;
    };
    memory.freshness.require("a deployment that is being deleted would take the adopted machines with it").then(|| {
        let owner = view.head.meta.as_owner(Kind::Deployment);
        change_owner(
            set,
            Some(owner),
            format!("adopted {}", set.name()),
            "the set matches the selector, and has no owner",
        )
    })
}

fn add_hash_labels(view: &PoolView) -> Step {
    let is_unlabelled = |SetView { set, .. }: &&SetView| {
        !set.selector.mentions(keys::HASH) && set.meta.deleted.is_none() && !set.is_inert()
    };
    let Some(&set) = view.sets.iter().find(is_unlabelled) else { return Step::Done };
    let template = &set.set.template;
    let hash = template.label(keys::HASH).map_or_else(|| template.hash(&set.set.meta.uid).to_string(), str::to_owned);
    narrow(view, set, keys::HASH, &hash)
}

/// Creates an empty set with this template, as the controller would.
pub fn create_set(rollout: &Rollout, template: &Template) -> Step {
    let (view, deployment) = (rollout.view, rollout.view.head);
    let collisions = count(&deployment.status()["collisionCount"]);
    let salt = if collisions == 0 { String::new() } else { collisions.to_string() };
    let hash = template.hash(&salt);
    let name = hashed_name(deployment.name(), hash);
    if view.snapshot.sets.contains_key(&name) {
        let patch = json!({"status": {"collisionCount": collisions + 1}});
        let request = Request::merge(Kind::Deployment, &deployment.meta, patch).to("status");
        return Step::write(request, "another set has the name that the new one would get");
    }

    let mut annotations: Labels = deployment.meta.annotations.clone();
    annotations.retain(|key, _| keys::is_copied(key));
    let own_annotations = [
        (keys::REVISION, view.revision_for(template).to_string()),
        (keys::DESIRED_REPLICAS, rollout.desired().to_string()),
        (keys::MAX_REPLICAS, rollout.rules.bounds.ceiling.to_string()),
        (keys::FENCE, rollout.goal.run.clone()),
    ];
    annotations.extend(own_annotations.map(|(key, value)| (key.to_owned(), value)));
    if rollout.goal.has_fence_policy {
        annotations.insert(keys::HELD.to_owned(), rollout.goal.run.clone());
    }

    let template = template.with_label(keys::HASH, Some(&hash.to_string()));
    let mut selector = deployment.spec()["selector"].clone();
    selector["matchLabels"][keys::HASH] = json!(hash.to_string());
    let owners = [deployment.meta.as_owner(Kind::Deployment)];
    let mut set = json!({
        "metadata": {"name": name, "labels": template.labels(), "annotations": annotations, "ownerReferences": owners},
        "spec": {"replicas": 0, "selector": selector, "template": template},
    });
    for field in MIRRORED.into_iter().filter(|field| !deployment.spec()[field].is_null()) {
        set["spec"][field] = deployment.spec()[field].clone();
    }
    Step::write(Request::create(Kind::Set, view.namespace(), set), "no set has the template yet")
}

/// Renumbers a reused set, and copies to it what the controller would.
fn update_target(rollout: &Rollout, target: SetView, revision: u64) -> Step {
    let (deployment, set) = (rollout.view.head, target.set);
    let mut edit = Edit::new(set);
    for (key, value) in deployment.meta.annotations.iter().filter(|(key, _)| keys::is_copied(key)) {
        edit = edit.annotate(key, Some(value));
    }
    let may_be_tainted = || marks::has_tainted_nodes(target, rollout.surroundings.nodes.current()) != Some(false);
    edit = edit
        .annotate(keys::GIVEN_UP_REVISION, None)
        .annotate(keys::CHANGE_CAUSE, deployment.meta.annotation(keys::CHANGE_CAUSE))
        .annotate(keys::TAINT, set.meta.annotation(keys::TAINT).filter(|_| may_be_tainted()));
    if set.revision() != Some(revision) {
        let earlier: Vec<u64> = set.earlier_revisions().into_iter().chain(set.revision()).collect();
        edit = with_earlier_revisions(edit, &earlier)
            .annotate(keys::REVISION, Some(&revision.to_string()))
            .annotate(keys::ROLLBACK_REVISION, None);
    }
    if !set.template.same_entirely(&deployment.template) {
        edit = edit.spec("template", set.template.with_settings_of(&deployment.template));
    }
    for field in MIRRORED {
        let wanted: &Value = &deployment.spec()[field];
        if count(wanted) != count(&set.spec()[field]) {
            edit = edit.spec(field, wanted);
        }
    }
    Step::edit(edit, "the target set takes its revision, annotations and settings from the deployment")
}

pub fn with_earlier_revisions<'a>(edit: Edit<'a>, earlier: &[u64]) -> Edit<'a> {
    let listed = earlier.iter().map(u64::to_string).collect::<Vec<_>>().join(",");
    edit.annotate(keys::REVISION_HISTORY, Some(listed.as_str()).filter(|listed| !listed.is_empty()))
}

/// The rollout that an abort reverses never ended, and neither did any between a rollout's source and its target.
pub fn mark_revisions_given_up(rollout: &Rollout) -> Step {
    let Rollout { view, record, .. } = *rollout;
    let Some(source) = view.set_with(&record.source.template) else { return Step::Done };
    if record.keeps_template() || record.replacing.is_some() {
        // The Shoot still asks for that revision, and a `replace` makes none.
        return Step::Done;
    }
    if record.is_abort() && !view.is_target(source) {
        return mark_given_up(source.set);
    }
    let between = view.old_sets().filter(|old| old.set.revision() > source.set.revision());
    Step::for_any(between, |old| mark_given_up(old.set))
}

pub fn mark_given_up(set: &Set) -> Step {
    if set.meta.deleted.is_some() {
        return Step::Done;
    }
    let edit = Edit::new(set).annotate(keys::GIVEN_UP_REVISION, set.meta.annotation(keys::REVISION));
    Step::edit(edit, "a later rollback must pass over this revision, which was given up")
}

/// How many old sets survive the rollout; `None` is all.
pub fn history_limit(view: &PoolView, record: &Record) -> Option<usize> {
    let own_limit = view.deployment?.history_limit();
    if record.options.cleanup == Some(Cleanup::Delete) { Some(0) } else { own_limit }
}

/// Deletes the oldest of the sets beyond the limit, unless anything could still be in them.
pub fn trim(rollout: &Rollout) -> Step {
    let limit = history_limit(rollout.view, rollout.record).filter(|_| rollout.record.replacing.is_none());
    let Some(limit) = limit else { return Step::Done };
    let old_sets = rollout.view.old_sets().filter(|old| old.set.meta.deleted.is_none());
    let beyond_limit = old_sets.clone().count().saturating_sub(limit);
    let Some(SetView { set, .. }) = old_sets.take(beyond_limit).find(|old| old.is_empty() && old.set.is_observed())
    else {
        return Step::Done;
    };
    let request = Request::delete(Kind::Set, &set.meta, "Background");
    Step::write_and_say(request, format!("deleted the empty set {}", set.name()), "the history is over its limit")
}
