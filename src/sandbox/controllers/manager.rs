//! Runs the two controller models against a cluster, simulated or real.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::label_index::LabelIndex;
use super::{deployment_controller, deployment_status, set_controller};
use crate::cluster::{ApiResult, Change, Connection, Fault, Mirror, Task};
use crate::model::objects::{Kind, Object};
use crate::model::pool::Snapshot;
use crate::model::request::Request;
use crate::model::values::Selector;

/// How long the simulated controllers take to react.
pub const CONTROLLER_DELAY: Duration = Duration::from_millis(100);

/// MCM's safety controller looks at the sets this often, and whenever a Machine is created.
const SAFETY_PERIOD: Duration = Duration::from_secs(60);

struct Manager {
    mirror: Rc<Mirror>,
    /// What has changed since the last pass. Only that is looked at, so a pass does not grow with the namespace.
    touched: Touched,
    /// The same since the safety controller's last round, with the deployments whose writes were denied.
    for_next_round: Touched,
    label_index: LabelIndex,
    safety_due: Instant,
}

#[derive(Clone, Default)]
struct Touched {
    sets: BTreeSet<String>,
    deployments: BTreeSet<String>,
}

impl Touched {
    fn everything(world: &Snapshot) -> Self {
        Self { sets: world.sets.keys().cloned().collect(), deployments: world.deployments.keys().cloned().collect() }
    }

    fn add(&mut self, other: Self) {
        self.sets.extend(other.sets);
        self.deployments.extend(other.deployments);
    }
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
        let touched = Touched::everything(&mirror.snapshot());
        let mut manager = Manager {
            mirror,
            for_next_round: touched.clone(),
            touched,
            label_index: LabelIndex::default(),
            safety_due,
        };
        loop {
            tokio::time::sleep(delay).await;
            let mut machine_was_created = false;
            while let Ok(change) = changes.try_recv() {
                machine_was_created |= manager.note(&change);
            }
            if !manager.reconcile_all(machine_was_created).await {
                continue;
            }
            if let Ok(Some(change)) = timeout_at(manager.safety_due, changes.recv()).await
                && manager.note(&change)
            {
                manager.safety_due = Instant::now();
            }
        }
    }))
}

impl Manager {
    /// One pass of the set, safety and deployment controllers, in that order. Returns whether every write landed.
    async fn reconcile_all(&mut self, machine_was_created: bool) -> bool {
        let Self { mirror, touched, for_next_round, label_index, safety_due } = self;
        let mut all_landed = true;
        for name in &touched.sets {
            let reconcile = |world: &Snapshot| {
                let set = world.sets.get(name)?;
                Some(set_controller::reconcile_suspecting(world, set, &label_index.suspects(world, set)))
            };
            all_landed &= act(mirror, Kind::Set, name, reconcile).await;
        }
        for_next_round.add(touched.clone());
        if machine_was_created || Instant::now() >= *safety_due {
            let round = std::mem::take(for_next_round);
            for name in &round.sets {
                let check = |world: &Snapshot| Some(set_controller::check_safety(world, world.sets.get(name)?));
                if !act(mirror, Kind::Set, name, check).await {
                    for_next_round.sets.insert(name.clone());
                }
            }
            touched.deployments.extend(round.deployments);
        }
        for name in &touched.deployments {
            all_landed &= reconcile_deployment(mirror, name, &mut for_next_round.deployments).await;
        }
        if Instant::now() >= *safety_due {
            *safety_due = Instant::now() + SAFETY_PERIOD;
        }
        if all_landed {
            *touched = Touched::default();
        }
        all_landed
    }

    /// Notes the set and the deployment that a change concerns. Returns whether it is the creation of a Machine.
    fn note(&mut self, change: &Change) -> bool {
        self.label_index.note(change);
        let (Change::Updated(object) | Change::Deleted(object)) = change else { return false };
        let world = self.mirror.snapshot();
        let set = match object {
            Object::Deployment(deployment) => {
                self.touched.deployments.insert(deployment.name().to_owned());
                self.for_next_round.sets.extend(world.sets_of(deployment).map(|set| set.name().to_owned()));
                return false;
            }
            Object::Set(set) => Some(set),
            _ => object.meta().controller().and_then(|owner| world.sets.get(&owner.name)),
        };
        match set.map(|set| (set, set.meta.controller())) {
            Some((set, Some(owner))) => {
                self.touched.sets.insert(set.name().to_owned());
                self.touched.deployments.insert(owner.name.clone());
            }
            // Anything may adopt what has no owner.
            Some((set, None)) => {
                self.touched.add(Touched { sets: [set.name().to_owned()].into(), ..Touched::everything(&world) })
            }
            None => self.touched.add(Touched::everything(&world)),
        }
        matches!(object, Object::Machine(machine) if machine.meta.finalizers.is_empty() && machine.meta.deleted.is_none())
    }
}

/// Returns whether the reconcile has done what it can. A denied write is not repeated until something changes or the
/// safety period is over, as MCM too backs off.
async fn reconcile_deployment(mirror: &Mirror, name: &str, denied: &mut BTreeSet<String>) -> bool {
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
                denied.insert(name.to_owned());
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
