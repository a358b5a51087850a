//! Opens a session on the cluster that the flags choose, real or simulated.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal;
use serde_json::json;
use tokio::time::sleep;

use super::dial::{Dialer, NamedTargets};
use super::global::Global;
use crate::cluster::kubeconfig::{self, Choice};
use crate::cluster::{Cluster, Connection, Task};
use crate::driver::reporter::Reporter;
use crate::driver::run_ids::RunIds;
use crate::driver::session::Session;
use crate::driver::signals::Signals;
use crate::manifest::{self, Limits, Manifest};
use crate::model::objects::meta::count;
use crate::model::objects::{Kind, Object};
use crate::model::problem::{Exit, Problem};
use crate::model::values::Time;
use crate::model::values::names::parse_name;
use crate::report::{Line, Tone, Ui};
use crate::sandbox::cloud::{self, Climate};
use crate::sandbox::fleet::{self, node_of};
use crate::sandbox::server::store::Store;
use crate::sandbox::{self, CONTROLLER_DELAY, Sandbox, controllers, gardener, pods};

/// How much faster than life the sandbox runs on a terminal.
const SANDBOX_SPEED: u32 = 70;
/// Between two windows, a day passes in three seconds.
const SPEED_WHILE_CLOSED: u32 = 28_800;
/// A simulation that waits for something which never comes has to end some time. A window comes.
const SANDBOX_LIMIT: Duration = Duration::from_secs(7 * 24 * 3600);

const HOW_TO_DUMP: &str =
    "make a dump with `kubectl get machinedeployments,machinesets,machines,machineclasses -o yaml`";

pub struct Connected {
    pub session: Session,
    /// The sandbox's controllers, cloud, Pods and pace.
    _simulation: Vec<Task>,
    /// Whether it was the sandbox that sent the signal to stop.
    show_is_over: Rc<Cell<bool>>,
}

impl Connected {
    pub async fn bounded(
        &self,
        ui: &Ui,
        command: impl Future<Output = Result<Exit, Problem>>,
    ) -> Result<Exit, Problem> {
        let endless = async {
            loop {
                let opening = ui.last_opening();
                sleep(SANDBOX_LIMIT + opening.map_or(Duration::ZERO, |opens| opens.since(self.session.control.now())))
                    .await;
                if ui.last_opening() == opening {
                    break Problem::new("a simulated week has passed, and this would never end").exit(Exit::Failed);
                }
            }
        };
        let result = tokio::select! { biased; result = command => result, problem = endless, if self.session.simulated => Err(problem) };
        match result {
            Ok(Exit::Signal(_)) | Err(Problem { exit: Exit::Signal(_), .. }) if self.show_is_over.get() => {
                Ok(Exit::Done)
            }
            result => result,
        }
    }
}

pub async fn open(global: &Global, ui: &Rc<Ui>, signals: Signals) -> Result<Connected, Problem> {
    match &global.sandbox {
        Some(dump) => open_sandbox(global, dump.as_deref(), ui, signals).await,
        None => Ok(Connected {
            session: open_real(global, ui, signals).await?,
            _simulation: Vec::new(),
            show_is_over: Rc::default(),
        }),
    }
}

/// A session on one cluster, which has the Nodes too.
pub fn session_on(cluster: Rc<dyn Cluster>, namespace: &str, ui: &Rc<Ui>, seed: u64) -> Session {
    let clock = Rc::downgrade(&cluster);
    ui.set_clock(move || clock.upgrade().map_or_else(|| SystemTime::now().into(), |cluster| cluster.now()));
    let reporter = ui.clone();
    let connection = Connection::new(cluster, seed, move |event| reporter.event(None, event));
    Session {
        control: connection.clone(),
        target: connection,
        targets: None,
        context: "sandbox".to_owned(),
        server: "(simulated)".to_owned(),
        namespace: namespace.to_owned(),
        reporter: ui.clone(),
        signals: Signals::default(),
        run_ids: RunIds::starting_at(seed),
        simulated: true,
        checker: None,
        notices: Default::default(),
        user: Default::default(),
    }
}

async fn open_real(global: &Global, ui: &Rc<Ui>, signals: Signals) -> Result<Session, Problem> {
    let dialer = Dialer::new(global, ui);
    let (path, context) = (global.kubeconfig.clone(), global.context.clone());
    let control =
        kubeconfig::resolve(&Choice { path, context, user: global.as_user.clone(), groups: global.as_group.clone() })
            .await?;
    let (context, server) = (control.context.clone(), control.server());
    let namespace = parse_name(global.namespace.as_ref().unwrap_or(&control.config.default_namespace))
        .map_err(|cause| Problem::new(format!("in the context {context}, the namespace {cause}")))?;
    ui.console.set_default_namespace(&namespace);
    Ok(Session {
        context,
        server,
        signals,
        simulated: false,
        checker: Some(Rc::new(crate::driver::check::Shell)),
        targets: NamedTargets::of(global, &dialer),
        ..session_on(dialer.api(control), &namespace, ui, fastrand::u64(..))
    })
}

async fn open_sandbox(
    global: &Global,
    dump: Option<&Path>,
    ui: &Rc<Ui>,
    signals: Signals,
) -> Result<Connected, Problem> {
    let now = Time::from(SystemTime::now());
    let (store, namespaces) = match dump {
        Some(path) => load_dump(path, global.namespace.as_deref().unwrap_or(fleet::NAMESPACE), now)?,
        None => (fleet::built_in(now), BTreeSet::from([fleet::NAMESPACE.to_owned()])),
    };
    let sole = namespaces.first().filter(|_| namespaces.len() == 1);
    let namespace = global.namespace.as_ref().or(sole).map_or(fleet::NAMESPACE, String::as_str);
    let climate = Climate::realistic().for_pods_in(&store);
    let cluster = Sandbox::new(store, now);
    let kubernetes = pods::start(&cluster, namespace, &climate);
    let session = Session { signals, ..session_on(Rc::new(cluster.for_mcmctl()), namespace, ui, fastrand::u64(..)) };
    let connection = &Connection::new(Rc::new(cluster.clone()), 0, drop);
    let mut simulation = Vec::from_iter(kubernetes);
    for namespace in &namespaces {
        simulation.push(cloud::start(connection, connection, namespace, climate.clone()).await?);
        simulation.push(controllers::start(connection, namespace, CONTROLLER_DELAY).await?);
    }
    if dump.is_none() {
        cluster.install_fence_policy();
    }
    let show_is_over = Rc::new(Cell::new(false));
    simulation.push(show_for_guard(cluster, &session, ui, show_is_over.clone()));
    // The show has to be looking before the command's first write.
    tokio::task::yield_now().await;
    let mut notice = "sandbox: this cluster is simulated, and nothing is kept".to_owned();
    if ui.has_bars() {
        let (watched, clock) = (ui.clone(), session.control.clone());
        let is_closed =
            move || watched.last_opening().is_some_and(|opens| opens.since(clock.now()) > Duration::from_secs(300));
        simulation
            .push(Task::spawn(sandbox::pace(move || if is_closed() { SPEED_WHILE_CLOSED } else { SANDBOX_SPEED })));
        notice = format!("{notice}; time runs {SANDBOX_SPEED} times as fast");
    }
    ui.console.err(&Line::new(Tone::Aside, notice));
    Ok(Connected { session, _simulation: simulation, show_is_over })
}

/// Gives a guard an update to catch, and then stops it as an operator would. Any other command sees nothing of this.
fn show_for_guard(cluster: Sandbox, session: &Session, ui: &Rc<Ui>, is_over: Rc<Cell<bool>>) -> Task {
    let (namespace, signals, ui) = (session.namespace.clone(), session.signals.clone(), ui.clone());
    Task::spawn(async move {
        let tell = |news: &str| ui.console.err(&Line::new(Tone::Aside, format!("sandbox: {news}")));
        gardener::show_bad_update(&cluster, &namespace, tell).await;
        is_over.set(true);
        signals.raise(Signal::SIGINT as u8);
    })
}

/// The dump's objects, and the namespaces of its pools.
fn load_dump(path: &Path, default_namespace: &str, now: Time) -> Result<(Store, BTreeSet<String>), Problem> {
    let (mut store, mut namespaces) = (Store::default(), BTreeSet::new());
    let (mut kinds, mut wants_machines) = (BTreeSet::new(), false);
    for manifest in manifest::read(path, Limits::DUMP)? {
        let Some(kind) = manifest.kind() else { continue };
        let namespace = manifest.namespace().unwrap_or(default_namespace).to_owned();
        check_dumped(&manifest, kind)?;
        kinds.insert(kind);
        let mut object = manifest.json;
        object["metadata"]["namespace"] = json!(namespace);
        wants_machines |= matches!(kind, Kind::Deployment | Kind::Set) && count(&object["spec"]["replicas"]) > 0;
        store.load(kind, object, now);
        if matches!(kind, Kind::Deployment | Kind::Set) {
            namespaces.insert(namespace);
        }
    }
    if namespaces.is_empty() {
        return Err(
            Problem::new(format!("{} holds no MachineDeployment and no MachineSet", path.display())).hint(HOW_TO_DUMP)
        );
    }
    let lacking = [Kind::Set, Kind::Machine].into_iter().filter(|kind| wants_machines && !kinds.contains(kind));
    if let Some(lacking) =
        lacking.map(|kind| format!("no {}", kind.name())).reduce(|one, other| format!("{one} and {other}"))
    {
        return Err(Problem::new(format!(
            "{} holds {lacking}, so its pools would have nothing to replace",
            path.display()
        ))
        .hint(HOW_TO_DUMP));
    }
    // A dump of a seed has no Nodes, and without them no rollout would be admitted.
    if !kinds.contains(&Kind::Node) {
        let running =
            store.shared(Kind::Machine).filter(|machine| machine["status"]["currentStatus"]["phase"] == "Running");
        for node in Vec::from_iter(running.map(|machine| node_of(machine))) {
            store.load(Kind::Node, node, now);
        }
    }
    Ok((store, namespaces))
}

/// The API server would have refused what the sandbox cannot run.
fn check_dumped(manifest: &Manifest, kind: Kind) -> Result<(), Problem> {
    Object::decode(kind, &manifest.json)
        .map_err(|error| manifest.problem("", format!("this {} cannot be read: {error}", kind.name())))?;
    let not_mapping = |field: &&str| !(manifest.json[field].is_object() || manifest.json[field].is_null());
    if let Some(field) = ["spec", "status"].into_iter().find(not_mapping) {
        return Err(manifest.problem(&format!("/{field}"), format!("{field} must be a mapping")));
    }
    if matches!(kind, Kind::Deployment | Kind::Set) {
        manifest::schema::check_dumped(manifest)?;
    }
    Ok(())
}
