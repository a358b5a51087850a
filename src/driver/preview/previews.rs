//! Rehearses a rollout on a copy of its pool, and estimates how long the real one would take.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep};

use super::drains::{self, BudgetLoad, Drain};
use super::gauge::{Gauge, Readings};
use super::sample::Sample;
use super::{windows, workloads};
use crate::cluster::Connection;
use crate::driver::observer::Observer;
use crate::driver::rollout::runner::Runner;
use crate::driver::run_ids::RunIds;
use crate::driver::session::Session;
use crate::driver::signals::Signals;
use crate::driver::{forecaster, locate};
use crate::manifest::yaml;
use crate::model::event::{Outcome, Preview, Report, Verdict};
use crate::model::objects::meta::set_entry;
use crate::model::objects::{Kind, keys};
use crate::model::pool::{PoolId, PoolView};
use crate::model::problem::Problem;
use crate::model::stored::record::{Options, Record, ReplaceWhen};
use crate::model::values::Time;
use crate::plan::goal::Goal;
use crate::sandbox::cloud::{self, Climate};
use crate::sandbox::server::store::Store;
use crate::sandbox::{CONTROLLER_DELAY, Sandbox, controllers, pods, simulate};

/// The machine controller takes its steps 5 s apart, so even a machine with no Pods needs this long to go.
const SHORTEST_TEARDOWN: Duration = Duration::from_secs(35);
/// A simulated rollout that has no timeout is given up when it has taken no step for this long.
const LONGEST_STALL: Duration = Duration::from_secs(60 * 24 * 3600);

/// The previews of one command, which read the cluster's budgets once between them.
#[derive(Default)]
pub struct Previews {
    /// Holds `None` if the Nodes, the budgets or their Pods cannot be read.
    budgets: OnceCell<Option<Vec<BudgetLoad>>>,
}

/// What the simulation starts from.
struct Input {
    objects: Vec<(Kind, Value)>,
    has_nodes: bool,
    /// Whether it has all the Pods that would move, and so meets their budgets itself.
    moves_pods: bool,
    id: PoolId,
    goal: Goal,
    boot: Duration,
    teardown: Duration,
    now: Time,
}

struct Rehearsal {
    report: Report,
    readings: Readings,
    took: Duration,
}

impl Previews {
    pub async fn run(&self, observer: &Observer, id: &PoolId, goal: &Goal, record: &Record) -> Result<Report, Problem> {
        let sees_pods = observer.node_cluster.look(|_, pods| pods.last_seen().is_some());
        let drains_first = record.options.drains() && sees_pods;
        let (mut narrowed, now) = (goal.clone(), observer.session.control.now());
        let schedule = windows::hand_over(&observer.session, record, &mut narrowed).await?;
        let sample = observer.look(id, |view, around| Sample::take(&mut narrowed, view?, record, around, now));
        let copy = |view: &PoolView| {
            let boot = view.boot_time();
            let mut input = Input::new(view, id, &narrowed, boot, now);
            // Without drains to make or to undo, no step depends on the Nodes.
            if drains_first || view.withdrawn().next().is_some() && observer.node_cluster.has_seen_nodes() {
                let copied = workloads::copy(view, &observer.node_cluster.mirror.snapshot(), input.now);
                input.objects.extend(copied.objects);
                (input.has_nodes, input.moves_pods) = (true, drains_first && copied.has_all_that_move);
            } else {
                input.leave_drains_out();
            }
            (input, boot.is_some(), template_diff(view, record), possible_drains(view))
        };
        let (input, knows_boot_time, template_diff, possible_drains) =
            observer.pools.view(id, copy).ok_or_else(|| Problem::deleted(id))?;
        let (teardown, moves_pods) = (input.teardown, input.moves_pods);
        // The simulation needs a clock of its own, and so a thread.
        let simulation = tokio::task::spawn_blocking(move || anyhow::Ok(simulate(rehearse(input))??));
        let Rehearsal { mut report, mut readings, took } = simulation.await.map_err(anyhow::Error::from).flatten()?;

        let mut preview = Preview { template_diff, ..std::mem::take(&mut readings.preview) };
        if knows_boot_time {
            let budgets = if moves_pods { Some([].as_slice()) } else { self.budgets(observer).await };
            let removed = readings.removed.iter();
            let drains: Vec<Drain> = removed.filter_map(|machine| possible_drains.get(machine)).cloned().collect();
            let mut rounds = readings.time_draining.div_duration_f64(teardown);
            if record.options.replace_when == Some(ReplaceWhen::Terminating) {
                // Such a run waits for no drain but the last.
                rounds = rounds.min(1.0);
            }
            let delay = drains::delay(budgets.unwrap_or_default(), &drains, rounds);
            preview.in_windows =
                schedule.map(|schedule| windows::count(&schedule, &readings, now + took, delay.likely));
            let took = took.saturating_sub(readings.time_closed);
            preview.estimated_seconds = Some((took + delay.likely).as_secs());
            preview.slow_estimate_seconds = Some((took + delay.slow).as_secs());
            preview.budgets_counted = budgets.is_some();
        }
        if let Some(sample) = sample.filter(|_| report.result == Verdict::Succeeded) {
            sample.extend(&mut preview, &mut report, id);
        }
        windows::amend(&mut report, id, &record.options, readings.first_opening);
        if goal.intent.rolls() {
            preview.forecast = forecaster::forecast(observer, id, Some(record)).await;
        }
        Ok(Report { preview: Some(preview), ..report })
    }

    async fn budgets(&self, observer: &Observer) -> Option<&[BudgetLoad]> {
        let read = async || {
            observer.node_cluster.list_pods().await;
            observer
                .node_cluster
                .look(|_, pods| pods.last_seen().filter(|pods| pods.knows_budgets).map(drains::budget_loads))
        };
        self.budgets.get_or_init(read).await.as_deref()
    }
}

impl Input {
    fn new(view: &PoolView, id: &PoolId, goal: &Goal, boot: Option<Duration>, now: Time) -> Self {
        let deployment = view.deployment.map(|live| &live.0);
        let pool_objects = deployment.into_iter().chain(view.real_sets().map(|set| &set.set.0));
        let machines = view.machines().map(|machine| (Kind::Machine, machine.to_json()));
        let objects = pool_objects.map(|object| (object.kind, object.json.clone())).chain(machines);
        let objects = objects.chain(other_zones(view)).collect();
        let boot = boot.unwrap_or_default().max(Duration::from_secs(1));
        // No cluster shows how long its cloud takes to delete a VM. One that boots slowly is taken to be slow at that too.
        let teardown = (boot / 3).max(SHORTEST_TEARDOWN);
        let goal = Goal { is_rehearsal: true, ..goal.clone() };
        Self { objects, has_nodes: false, moves_pods: false, id: id.clone(), goal, boot, teardown, now }
    }

    /// Without the Nodes, the simulation can show the machines' steps and no more.
    fn leave_drains_out(&mut self) {
        self.goal.options = Options { drain: Some(false), drain_timeout: None, ..self.goal.options.clone() };
        for (_, machine) in self.objects.iter_mut().filter(|(kind, _)| *kind == Kind::Machine) {
            set_entry(machine, "annotations", keys::DRAIN, None);
        }
    }
}

/// The other zones of the worker pool lend their surge. With no selector, the controller leaves them alone.
fn other_zones(view: &PoolView) -> Vec<(Kind, Value)> {
    let others = view.zones().into_iter().filter(|zone| zone != view.id);
    let copy = |zone: PoolId| {
        let mut json = view.snapshot.deployments[&zone.name].json.clone();
        json["spec"]["selector"] = Value::Null;
        (Kind::Deployment, json)
    };
    others.map(copy).collect()
}

fn template_diff(view: &PoolView, record: &Record) -> String {
    let continuing = view.template().same_entirely(&record.target.template);
    let from = if continuing { &record.source.template } else { view.template() };
    yaml::diff(from, &record.target.template, ["current", "target"])
}

/// The drain that each machine with a Node would need, by the machine's name.
fn possible_drains(view: &PoolView) -> HashMap<String, Drain> {
    let with_nodes = view.machines().filter_map(|machine| {
        let drain = Drain { node: machine.node()?.to_owned(), limit: machine.drain_timeout };
        Some((machine.name().to_owned(), drain))
    });
    with_nodes.collect()
}

async fn rehearse(input: Input) -> Result<Rehearsal, Problem> {
    let Input { objects, has_nodes, id, goal, boot, teardown, now, .. } = input;
    let mut store = Store::default();
    objects.into_iter().for_each(|(kind, object)| store.load(kind, object, now));
    let climate = Climate {
        boot: (boot, boot),
        teardown: (teardown, teardown),
        // No class is faulty, so every Pod that fits becomes ready.
        flaps_after: None,
        drains_pods: false,
        ..Climate::realistic().for_pods_in(&store)
    };
    let sandbox = Sandbox::new(store, now);
    let _kubernetes = pods::start(&sandbox, &id.place.namespace, &climate);
    let connection = Connection::new(Rc::new(sandbox.clone()), 0, drop);
    let gauge = Rc::new(Gauge::default());
    let session = Session {
        control: connection.clone(),
        target: connection.clone(),
        targets: None,
        context: String::new(),
        server: id.place.cluster.to_string(),
        namespace: id.place.namespace.to_string(),
        reporter: gauge.clone(),
        signals: Signals::default(),
        run_ids: RunIds::default(),
        simulated: true,
        checker: None,
        notices: Default::default(),
        user: Default::default(),
    };
    let observer = Observer::new(&session, locate::load_pools(&session).await?);
    locate::load_machines(&observer.pools, &[]).await?;
    if has_nodes {
        observer.load_nodes_and_pods(std::slice::from_ref(&id)).await.map_err(|blindness| blindness.problem())?;
        observer.marks_nodes.set(true);
    }
    observer.follow(has_nodes);
    observer.pools.view(&id, |view| gauge.start_from(view.counts()));
    let shared_gauge = gauge.clone();
    sandbox.observe(move |entry| shared_gauge.observe(entry));

    let _cloud = cloud::start(&connection, &connection, &session.namespace, climate).await?;
    let _controllers = controllers::start(&connection, &session.namespace, CONTROLLER_DELAY).await?;
    let started = Instant::now();
    let (outcome, last) = tokio::select! {
        biased;
        ended = Runner::new(&observer, &id, &goal, None).run() => ended,
        () = stalled(&gauge) => (Outcome::of(Verdict::Failed, Problem::new("the rollout would not end")), id.clone()),
    };
    let (state, revision) = observer.pools.view(&last, |view| (view.state(), view.revision())).unzip();
    Ok(Rehearsal { report: Report::new(outcome, state, revision), readings: gauge.finish(), took: started.elapsed() })
}

/// Ends when the rollout has stopped taking steps. A large pool may go on taking them for months.
async fn stalled(gauge: &Gauge) {
    loop {
        let steps_before = gauge.steps_taken();
        sleep(LONGEST_STALL).await;
        if gauge.steps_taken() == steps_before && !gauge.is_closed() {
            return;
        }
    }
}
