//! The writes that lock and unlock a pool, and the refusal of what a lock is there to prevent.

use serde_json::json;

use crate::model::objects::{PoolObject, keys};
use crate::model::pool::{PoolId, PoolView};
use crate::model::problem::Problem;
use crate::model::request::Request;
use crate::model::stored::lock::Lock;

fn patch(object: &PoolObject, lock: Option<&str>) -> Option<Request> {
    let patch = json!({"metadata": {"annotations": {keys::LOCK: lock}}});
    (object.meta.annotation(keys::LOCK) != lock).then(|| Request::merge(object.kind, &object.meta, patch))
}

/// Each set of a bare pool gets the lock, since either may be the one that is left in the end.
pub fn next_to_lock(view: &PoolView, lock: &Lock) -> Option<Request> {
    let text = lock.encode();
    match view.deployment {
        Some(deployment) => patch(deployment, Some(&text)),
        None => view.sets.iter().find_map(|set| patch(set.set, Some(&text))),
    }
}

/// The controller copies a deployment's lock to its sets, and its own rollback would bring such a copy back.
pub fn next_to_unlock(view: &PoolView) -> Option<Request> {
    let sets = view.real_sets().map(|set| &set.set.0);
    [view.head].into_iter().chain(sets).find_map(|object| patch(object, None))
}

pub fn refusal(id: &PoolId, lock: &Lock) -> Problem {
    Problem::new(format!("{id} is {lock}")).hint(format!("once that no longer holds: `mcmctl unlock {id}`"))
}
