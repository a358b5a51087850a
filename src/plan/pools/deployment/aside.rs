//! Takes a set out of a paused controller's sight, and brings it back.
//!
//! The set loses the labels that the deployment selects by, and its owner reference ceases to be a controller. One patch
//! does both and notes why, so no crash can leave a set that belongs to no pool. Its machines go on healing.

use std::rc::Rc;
use std::time::Duration;

use crate::model::edit::Edit;
use crate::model::objects::{Deployment, Kind, Owner, Set, keys};
use crate::model::pool::{PoolView, SetView};
use crate::model::values::Time;
use crate::plan::run::{Memory, Timer};
use crate::plan::step::Step;

const RETURNED_SETS: Timer = Timer("the controller's cache of returned sets");
/// The controller watches sets and deployments separately. It must not get the pool before it sees all of its sets.
const RETURN_WAIT: Duration = Duration::from_millis(500);

fn others_in_use<'a>(view: &PoolView<'a>, staying: SetView<'a>) -> impl Iterator<Item = &'a Set> {
    view.sets.iter().filter(move |set| !set.is(staying) && set.set.replicas > 0).map(|set| set.set)
}

/// Whether every set in use but this one can be put aside. Gardener counts a deployment's machines by their labels.
pub fn is_possible<'a>(view: &PoolView<'a>, staying: SetView<'a>) -> bool {
    let can_go_and_return = |set: &Set| {
        let (mut labels, of_template) = (set.meta.labels.clone(), set.template.labels());
        labels.retain(|key, _| !view.head.selector.mentions(key));
        let would_be_adopted = |other: &Rc<Deployment>| !other.selector.is_empty() && other.selector.matches(&labels);
        view.head.selector.matches(&of_template) && !view.snapshot.deployments.values().any(would_be_adopted)
    };
    !view.is_gardeners() && others_in_use(view, staying).all(can_go_and_return)
}

/// Leaves the deployment this set alone, of those in use.
pub fn all_but<'a>(view: &PoolView<'a>, memory: &mut Memory, staying: SetView<'a>, now: Time) -> Step {
    let going: Vec<&Set> = others_in_use(view, staying).collect();
    let returning = view.sets_aside().filter(|set| !going.iter().any(|other| other.name() == set.set.name()));
    bring_back(view, memory, returning)
        .then(|| wait_until_seen(memory, now))
        .then(|| Step::for_any(going.iter().filter(|set| set.aside_from().is_none()), |set| put_aside(view, set)))
}

fn put_aside(view: &PoolView, set: &Set) -> Step {
    let owner = Owner { controller: false, ..view.head.meta.as_owner(Kind::Deployment) };
    let edit = view.head.selector.keys().fold(Edit::new(set), |edit, key| edit.label(key, None));
    let edit = edit.annotate(keys::ASIDE, Some("true")).metadata("ownerReferences", owners_with(set, owner));
    Step::edit(edit, "the paused controller would take this set to 0")
}

/// The deployment comes first, where the autoscaler looks for it.
fn owners_with(set: &Set, deployment: Owner) -> Vec<Owner> {
    let mut owners = set.meta.owners.clone();
    owners.retain(|owner| owner.uid != deployment.uid);
    owners.insert(0, deployment);
    owners
}

pub fn bring_all_back(view: &PoolView, memory: &mut Memory) -> Step {
    bring_back(view, memory, view.sets_aside())
}

fn bring_back<'a>(view: &PoolView, memory: &mut Memory, mut sets: impl Iterator<Item = SetView<'a>>) -> Step {
    let Some(SetView { set, .. }) = sets.next() else { return Step::Done };
    memory.has_returned_a_set = true;
    let edit = view.head.selector.keys().fold(Edit::new(set), |edit, key| edit.label(key, set.template.label(key)));
    let owners = owners_with(set, view.head.meta.as_owner(Kind::Deployment));
    Step::edit(
        edit.annotate(keys::ASIDE, None).metadata("ownerReferences", owners),
        "the set was put aside, and is needed again",
    )
}

/// Comes before the controller gets the pool.
pub fn wait_until_seen(memory: &mut Memory, now: Time) -> Step {
    if std::mem::take(&mut memory.has_returned_a_set) {
        memory.course.timers.restart(RETURNED_SETS, RETURN_WAIT, now);
    }
    Step::wait_until(
        memory.course.timers.end_of(RETURNED_SETS, now),
        "the controller has yet to see a set that was put aside",
    )
}
