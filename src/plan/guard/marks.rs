//! The mark by which a pool shows that it is guarded.

use serde_json::json;

use crate::model::objects::{PoolObject, keys};
use crate::model::pool::PoolView;
use crate::model::request::Request;
use crate::plan::gardener::hibernation;

fn is_marked(object: &PoolObject) -> bool {
    object.meta.annotation(keys::GUARD).is_some()
}

fn patch(object: &PoolObject, mark: Option<&str>) -> Request {
    Request::merge(object.kind, &object.meta, json!({"metadata": {"annotations": {keys::GUARD: mark}}}))
}

/// The next write for a pool that is being guarded.
///
/// A pool with no set has no machine to lose, and the fence policy must let the controller make its first one.
/// Nor does the controller scale a pool down for a hibernation while its new set is denied.
pub fn next_to_put_on(view: &PoolView) -> Option<Request> {
    if view.sets.is_empty() || hibernation::must_be_let_go(view) {
        return next_to_take_off(view);
    }
    (!is_marked(view.head)).then(|| patch(view.head, Some("true")))
}

/// The next write for a pool that no longer is. The controller has copied the mark to its sets, and a restore from a
/// backup could not create those again.
pub fn next_to_take_off(view: &PoolView) -> Option<Request> {
    let sets = view.sets.iter().map(|set| &set.set.0);
    [view.head].into_iter().chain(sets).find(|object| is_marked(object)).map(|object| patch(object, None))
}
