//! Lets MCM win a race: it acts on a change before any client can have seen that change.

use super::{deployment_controller, deployment_status, set_controller};
use crate::cluster::Cluster;
use crate::model::objects::{Kind, Object};
use crate::model::pool::Snapshot;
use crate::model::request::Verb;
use crate::sandbox::server::api::Sandbox;

/// Reconciles a deployment until nothing is left to do or a write is denied, and then deletes the Machines that its sets
/// have too many of. No other task runs meanwhile. The running controllers do the rest, such as creating Machines.
pub fn act_at_once(sandbox: &Sandbox, namespace: &str, name: &str) {
    while reconcile_deployment(sandbox, namespace, name) {}

    let world = snapshot(sandbox, namespace, &[Kind::Deployment, Kind::Set, Kind::Machine]);
    let Some(deployment) = world.deployments.get(name) else { return };
    let writes = world.sets_of(deployment).flat_map(|set| set_controller::reconcile_suspecting(&world, set, &[]));
    for deletion in writes.filter(|write| matches!(write.verb, Verb::Delete(_))) {
        sandbox.apply(&deletion).ok();
    }
}

/// Returns whether another reconcile may find more to do.
fn reconcile_deployment(sandbox: &Sandbox, namespace: &str, name: &str) -> bool {
    let world = snapshot(sandbox, namespace, &[Kind::Deployment, Kind::Set]);
    let Some(deployment) = world.deployments.get(name) else { return false };
    let version_before = sandbox.store().version();
    let writes = deployment_controller::reconcile(&world, deployment);
    let Some(denied) = writes.iter().find(|write| sandbox.apply(write).is_err()) else {
        return sandbox.store().version() > version_before;
    };
    if let Some(report) = deployment_status::after_denial(deployment, denied) {
        sandbox.apply(&report).ok();
    }
    false
}

fn snapshot(sandbox: &Sandbox, namespace: &str, kinds: &[Kind]) -> Snapshot {
    let (mut world, store) = (Snapshot::default(), sandbox.store());
    for &kind in kinds {
        let stored = store.shared(kind).filter(|object| object["metadata"]["namespace"] == namespace);
        for object in stored.filter_map(|object| Object::decode(kind, &**object).ok()) {
            world.update(kind, object, sandbox.now());
        }
    }
    world
}
