//! What the deployment controller does besides scaling: adoption, the target set, revisions and trimming.

use serde_json::{Value, json};

use super::memory::Memory;
use super::narrow::narrow;
use super::{Next, Run, marks};
use crate::model::edit::Edit;
use crate::model::objects::keys;
use crate::model::objects::kind::Kind;
use crate::model::objects::meta::{Labels, count};
use crate::model::objects::template::{Template, hashed_name};
use crate::model::objects::workload::{Deployment, Set};
use crate::model::pool::view::SetView;
use crate::model::request::Request;
use crate::model::stored::record::Cleanup;

/// The fields of a deployment's spec that its target set mirrors.
const MIRRORED: [&str; 2] = ["minReadySeconds", "autoPreserveFailedMachineMax"];

/// The next chore that has to come before any scaling.
pub fn next(run: &Run, memory: &mut Memory) -> Option<Next> {
    let deployment = run.view.deployment?;
    let revision = run.view.revision();
    claim_sets(run, memory, deployment)
        .or_else(|| add_hash_labels(run))
        .or_else(|| match run.view.target {
            Some(target) => update_target(run, deployment, target, revision),
            None => {
                memory.course.created_target = true;
                Some(create_set(run, deployment, &deployment.template))
            }
        })
        .or_else(|| {
            Edit::new(deployment).annotate(keys::REVISION, Some(&revision.to_string())).request().map(Next::quietly)
        })
        .or_else(|| note_given_up(run))
}

/// Marks the revisions between the source's and the target's, so that a later `rollback` passes over them.
fn note_given_up(run: &Run) -> Option<Next> {
    let source = run.view.set_with(&run.record.source.template).filter(|_| !run.record.is_abort())?;
    let mut between = run.view.old_sets().filter(|old| old.set.revision() > source.set.revision());
    between.find_map(|old| mark_given_up(old.set))
}

pub fn mark_given_up(set: &Set) -> Option<Next> {
    let edit = Edit::new(set).annotate(keys::GIVEN_UP_REVISION, set.meta.annotation(keys::REVISION));
    edit.request().filter(|_| set.meta.deleted.is_none()).map(Next::quietly)
}

fn claim_sets(run: &Run, memory: &mut Memory, deployment: &Deployment) -> Option<Next> {
    let owners =
        |set: &Set, controller| Edit::new(set).metadata("ownerReferences", set.meta.owners_under(controller)).request();
    let estranged = run.view.snapshot.sets_of(deployment).find(|set| !deployment.selector.matches(&set.meta.labels));
    if let Some(set) = estranged {
        return Some(Next::step(
            owners(set, None)?,
            format!("released {}, which no longer matches the selector", set.name()),
        ));
    }
    let set = run.view.sets.iter().find(|view| view.set.meta.controller().is_none())?.set;
    // A deployment that is being deleted would take the adopted machines with it, so it is read again first.
    if memory.adopting.replace(set.meta.uid.clone()).as_ref() != Some(&set.meta.uid) {
        return Some(Next::Refresh);
    }
    Some(Next::step(owners(set, Some(deployment.meta.as_owner(Kind::Deployment)))?, format!("adopted {}", set.name())))
}

fn add_hash_labels(run: &Run) -> Option<Next> {
    let unlabelled = |view: &&SetView| {
        !view.set.selector.mentions(keys::HASH) && view.set.meta.deleted.is_none() && !view.set.is_inert()
    };
    let view = *run.view.sets.iter().find(unlabelled)?;
    let template = &view.set.template;
    let hash = template.label(keys::HASH).map_or_else(|| template.hash(&view.set.meta.uid).to_string(), str::to_owned);
    Some(narrow(run.view, view, keys::HASH, &hash))
}

/// Creates an empty set with this template, as the controller would.
pub fn create_set(run: &Run, deployment: &Deployment, template: &Template) -> Next {
    let revision = run.view.revision_for(template);
    let collisions = count(&deployment.status()["collisionCount"]);
    let hash = template.hash(&if collisions == 0 { String::new() } else { collisions.to_string() });
    let name = hashed_name(deployment.name(), hash);
    if run.view.snapshot.sets.contains_key(&name) {
        let patch = json!({"status": {"collisionCount": collisions + 1}});
        return Next::quietly(Request::merge(Kind::Deployment, &deployment.meta, patch).to("status"));
    }
    let template = template.with_label(keys::HASH, Some(&hash.to_string()));
    let mut selector = deployment.spec()["selector"].clone();
    selector["matchLabels"][keys::HASH] = json!(hash.to_string());
    let bounds = run.rules.bounds;
    let mut annotations: Labels = deployment.meta.annotations.clone();
    annotations.retain(|key, _| keys::is_copied(key));
    let ours = [
        (keys::REVISION, revision.to_string()),
        (keys::DESIRED_REPLICAS, bounds.desired.to_string()),
        (keys::MAX_REPLICAS, bounds.ceiling.to_string()),
        (keys::FENCE, run.goal.run.clone()),
    ];
    annotations.extend(ours.map(|(key, value)| (key.to_owned(), value)));
    let owners = [deployment.meta.as_owner(Kind::Deployment)];
    let mut set = json!({
        "metadata": {"name": name, "labels": template.labels(), "annotations": annotations, "ownerReferences": owners},
        "spec": {"replicas": 0, "selector": selector, "template": template},
    });
    for field in MIRRORED.into_iter().filter(|field| !deployment.spec()[field].is_null()) {
        set["spec"][field] = deployment.spec()[field].clone();
    }
    Next::quietly(Request::create(Kind::Set, run.view.namespace(), set))
}

/// Renumbers a reused set, and copies to it what the controller would.
fn update_target(run: &Run, deployment: &Deployment, target: SetView, revision: u64) -> Option<Next> {
    let set = target.set;
    let may_be_tainted = || marks::has_tainted_nodes(target, run.surroundings.nodes) != Some(false);
    let copied = deployment.meta.annotations.iter().filter(|(key, _)| keys::is_copied(key));
    let mut edit = (copied.fold(Edit::new(set), |edit, (key, value)| edit.annotate(key, Some(value))))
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
    edit.request().map(Next::quietly)
}

pub fn with_earlier_revisions<'a>(edit: Edit<'a>, earlier: &[u64]) -> Edit<'a> {
    let listed = earlier.iter().map(u64::to_string).collect::<Vec<_>>().join(",");
    edit.annotate(keys::REVISION_HISTORY, Some(listed.as_str()).filter(|listed| !listed.is_empty()))
}

/// How many old sets survive the rollout; `None` is all.
pub fn history_limit(deployment: &Deployment, cleanup: Option<Cleanup>) -> Option<usize> {
    if cleanup == Some(Cleanup::Delete) { Some(0) } else { deployment.history_limit() }
}

/// Deletes the oldest of the sets beyond the limit, unless anything could still be in them.
pub fn trim(run: &Run) -> Option<Next> {
    let limit = history_limit(run.view.deployment?, run.record.options.cleanup)?;
    let old = run.view.old_sets().filter(|old| old.set.meta.deleted.is_none());
    let beyond = old.clone().count().saturating_sub(limit);
    let set = old.take(beyond).find(|old| old.is_empty() && old.set.is_observed())?.set;
    Some(Next::step(
        Request::delete(Kind::Set, &set.meta, "Background"),
        format!("deleted the empty set {}", set.name()),
    ))
}
