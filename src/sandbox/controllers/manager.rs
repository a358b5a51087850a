//! Runs the two controller models against a cluster, simulated or real.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::label_index::LabelIndex;
use super::{deployment_controller, deployment_status, set_controller};
use crate::cluster::Change;
use crate::cluster::connection::Connection;
use crate::cluster::error::{ApiResult, Fault};
use crate::cluster::mirror::Mirror;
use crate::cluster::task::Task;
use crate::model::objects::kind::Kind;
use crate::model::objects::object::Object;
use crate::model::pool::snapshot::Snapshot;
use crate::model::request::Request;
use crate::model::values::selector::Selector;

/// How long the simulated controllers take to react.
pub const CONTROLLER_DELAY: Duration = Duration::from_millis(100);

/// MCM's safety controller looks at the sets this often, and whenever a Machine is created.
const SAFETY_PERIOD: Duration = Duration::from_secs(60);

struct Manager {
    mirror: Rc<Mirror>,
    /// The sets that have changed since the last pass. `None` stands for every set.
    touched: Option<BTreeSet<String>>,
    label_index: LabelIndex,
    safety_due: Instant,
}

/// Starts the controllers for one namespace. They act `delay` after a change, and run until the task is dropped.
pub async fn start(connection: &Rc<Connection>, namespace: &str, delay: Duration) -> ApiResult<Task> {
    let mirror = Mirror::new(connection, namespace);
    for kind in [Kind::Deployment, Kind::Set, Kind::Machine] {
        mirror.load(kind, Selector::default()).await?;
    }
    let mut changes = mirror.tap();
    Ok(Task::spawn(async move {
        let _watches = mirror.follow();
        let safety_due = Instant::now() + SAFETY_PERIOD;
        let mut manager = Manager { mirror, touched: None, label_index: LabelIndex::default(), safety_due };
        loop {
            tokio::time::sleep(delay).await;
            let mut machine_was_created = false;
            while let Ok(change) = changes.try_recv() {
                machine_was_created |= manager.note(&change);
            }
            let all_landed = manager.reconcile_all(machine_was_created).await;
            manager.touched = all_landed.then(BTreeSet::new);
            if !all_landed {
                continue;
            }
            match timeout_at(manager.safety_due, changes.recv()).await {
                Ok(Some(change)) => {
                    if manager.note(&change) {
                        manager.safety_due = Instant::now();
                    }
                }
                Ok(None) => {}
                Err(_) => manager.touched = None,
            }
        }
    }))
}

impl Manager {
    /// One pass of the set, safety and deployment controllers, in that order. Returns whether every write landed.
    async fn reconcile_all(&mut self, machine_was_created: bool) -> bool {
        let Self { mirror, touched, label_index, safety_due } = self;
        let mut all_landed = true;

        let sets: Vec<String> = mirror.snapshot().sets.keys().cloned().collect();
        let is_touched = |name: &&String| touched.as_ref().is_none_or(|touched| touched.contains(*name));
        for name in sets.iter().filter(is_touched) {
            let reconcile = |world: &Snapshot| {
                let set = world.sets.get(name)?;
                Some(set_controller::reconcile_suspecting(world, set, &label_index.suspects(world, set)))
            };
            all_landed &= act(mirror, Kind::Set, name, reconcile).await;
        }

        for name in &sets {
            if machine_was_created || Instant::now() >= *safety_due {
                let check = |world: &Snapshot| Some(set_controller::check_safety(world, world.sets.get(name)?));
                act(mirror, Kind::Set, name, check).await;
            }
        }

        let deployments: Vec<String> = mirror.snapshot().deployments.keys().cloned().collect();
        for name in &deployments {
            all_landed &= reconcile_deployment(mirror, name).await;
        }

        if Instant::now() >= *safety_due {
            *safety_due = Instant::now() + SAFETY_PERIOD;
        }
        all_landed
    }

    /// Notes the set that a change concerns. Returns whether it is the creation of a Machine.
    fn note(&mut self, change: &Change) -> bool {
        self.label_index.note(change);
        let (Change::Updated(object) | Change::Deleted(object)) = change else { return false };
        let set = match object {
            Object::Deployment(_) => return false,
            Object::Machine(machine) => machine.meta.controller().map(|owner| &owner.name),
            _ => Some(&object.meta().name),
        };
        match (set, self.touched.as_mut()) {
            (Some(name), Some(names)) => drop(names.insert(name.clone())),
            _ => self.touched = None,
        }
        matches!(object, Object::Machine(machine) if machine.meta.finalizers.is_empty() && machine.meta.deleted.is_none())
    }
}

/// Returns whether the reconcile has done what it can. A denied write is not repeated until something changes or the
/// safety period is over, as MCM too backs off.
async fn reconcile_deployment(mirror: &Mirror, name: &str) -> bool {
    let decide = || {
        let world = mirror.snapshot();
        let deployment = world.deployments.get(name);
        deployment.map(|deployment| deployment_controller::reconcile(&world, deployment)).unwrap_or_default()
    };
    if decide().is_empty() {
        return true;
    }
    if mirror.reread(Kind::Deployment, name).await.is_err() {
        return false;
    }
    for write in decide() {
        match mirror.write(&write).await {
            Ok(()) => {}
            Err(error) if error.fault == Fault::Rejected => {
                let deployment = mirror.snapshot().deployments.get(name).cloned();
                let report = deployment.and_then(|deployment| deployment_status::after_denial(&deployment, &write));
                let Some(report) = report else { return true };
                return mirror.write(&report).await.is_ok();
            }
            Err(_) => return false,
        }
    }
    true
}

/// Like MCM, reads the object afresh before it acts on it. Returns whether every write landed.
async fn act(
    mirror: &Mirror,
    kind: Kind,
    name: &str,
    mut decide: impl FnMut(&Snapshot) -> Option<Vec<Request>>,
) -> bool {
    if decide(&mirror.snapshot()).is_none_or(|writes| writes.is_empty()) {
        return true;
    }
    if mirror.reread(kind, name).await.is_err() {
        return false;
    }
    let writes = decide(&mirror.snapshot()).unwrap_or_default();
    // The object's own status comes last: it says that the Machines have been dealt with.
    let (machines, others): (Vec<_>, Vec<_>) = writes.iter().partition(|write| write.kind == Kind::Machine);
    let mut landed = true;
    for (group, at_once) in [(machines, 8), (others, 1)] {
        let results = stream::iter(group).map(|write| mirror.write(write)).buffered(at_once);
        landed &= results.fold(true, async |all, result| all && result.is_ok()).await;
    }
    landed
}
