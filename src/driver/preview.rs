//! `--dry-run`: loads the live pool into the sandbox, and runs the real planner on it.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::runner::Runner;
use super::scene::Scene;
use super::signals::Signals;
use super::{Progress, Reporter, Session, locate};
use crate::cluster::link::Link;
use crate::model::event::{Event, Outcome, Preview, Report, Verdict};
use crate::model::kind::Kind;
use crate::model::machine::Machine;
use crate::model::pool::PoolId;
use crate::model::problem::Problem;
use crate::model::record::Record;
use crate::model::time::Time;
use crate::model::view::PoolView;
use crate::plan::goal::Goal;
use crate::sandbox::cloud::{self, Climate};
use crate::sandbox::store::{Entry, Store};
use crate::sandbox::{CONTROLLER_DELAY, Sandbox, controllers, simulate};

const FIRST_SHOWN: usize = 10;
/// A simulated rollout that has no timeout and cannot end is given up after this long.
const LONGEST: Duration = Duration::from_secs(60 * 24 * 3600);

struct Input {
    objects: Vec<(Kind, Value)>,
    namespace: String,
    id: PoolId,
    goal: Goal,
    boot: Option<Duration>,
    now: Time,
}

pub async fn run(scene: &Scene, id: &PoolId, goal: &Goal, record: &Record) -> Result<Report, Problem> {
    let copy = |view: &PoolView| {
        let workloads = view.deployment.map(|live| &live.0).into_iter().chain(view.sets.iter().map(|set| &set.set.0));
        let machines = view.machines().map(|machine| (Kind::Machine, machine.to_json()));
        let objects = workloads.map(|object| (object.kind, object.json.clone())).chain(machines).collect();
        let continuing = view.template().same_entirely(&record.target.template);
        let from = if continuing { &record.source.template } else { view.template() };
        let (namespace, now) = (view.namespace().to_owned(), scene.session.control.now());
        let input = Input { objects, namespace, id: id.clone(), goal: goal.clone(), boot: view.boot_time(), now };
        (input, from.diff(&record.target.template, ["current", "target"]))
    };
    let (input, diff) = scene.pools.view(id, copy).ok_or_else(|| Problem::deleted(id))?;
    // The simulation needs a clock of its own, and so a thread.
    let simulation = tokio::task::spawn_blocking(move || anyhow::Ok(simulate(rehearse(input))??));
    let mut report = simulation.await.map_err(anyhow::Error::from).flatten()?;
    report.preview.iter_mut().for_each(|preview| preview.template_diff.clone_from(&diff));
    Ok(report)
}

/// Keeps the figures, from the simulated server's own changes and the planner's steps.
#[derive(Default)]
struct Gauge {
    preview: RefCell<Preview>,
    /// The Machines that exist and those that are healthy.
    counts: RefCell<(u32, u32)>,
}

impl Gauge {
    fn observe(&self, entry: &Entry) {
        let decode = |json: &Value| Machine::deserialize(json).ok().filter(|_| entry.kind == Kind::Machine);
        let Some(after) = decode(&entry.after) else { return };
        let before = entry.before.as_deref().and_then(decode);
        let (mut counts, mut preview) = (self.counts.borrow_mut(), self.preview.borrow_mut());
        counts.0 = counts.0 + u32::from(!entry.removed) - u32::from(before.is_some());
        counts.1 =
            counts.1 + u32::from(after.is_healthy()) - u32::from(before.as_ref().is_some_and(Machine::is_healthy));
        preview.peak_machines = preview.peak_machines.max(counts.0);
        preview.min_available = preview.min_available.min(counts.1);
        let deleted = after.meta.deleted.is_some() && before.is_some_and(|before| before.meta.deleted.is_none());
        if deleted && preview.first_to_go.len() < FIRST_SHOWN {
            preview.first_to_go.push(after.meta.name);
        }
    }
}

impl Reporter for Gauge {
    fn event(&self, _: Option<&PoolId>, event: Event) {
        if let Event::Scale(step) = event {
            self.preview.borrow_mut().steps.push(step);
        }
    }

    fn progress(&self, _: &PoolId, _: Progress) {}

    fn heartbeat(&self) -> Duration {
        Duration::from_secs(3600)
    }
}

async fn rehearse(Input { objects, namespace, id, goal, boot, now }: Input) -> Result<Report, Problem> {
    let mut store = Store::default();
    objects.into_iter().for_each(|(kind, object)| store.load(kind, object, now));
    let sandbox = Sandbox::new(store, now);
    let link = Link::new(Rc::new(sandbox.clone()), 0, drop);
    let gauge = Rc::new(Gauge::default());
    let session = Session {
        control: link.clone(),
        target: link.clone(),
        context: String::new(),
        server: String::new(),
        namespace,
        reporter: gauge.clone(),
        signals: Signals::default(),
        run: goal.run.clone(),
        simulated: true,
    };
    let scene = Scene::new(&session, locate::load_pools(&session).await?);
    locate::load_machines(&scene.pools, &[]).await?;
    scene.follow(false);
    if let Some(counts) = scene.pools.view(&id, |view| view.counts()) {
        gauge.counts.replace((counts.total(), counts.available));
        gauge.preview.replace(Preview::at_rest(counts));
    }
    let observer = gauge.clone();
    sandbox.observe(move |entry| observer.observe(entry));

    // No cluster shows how long a drain took, so it is put at a third of a boot.
    let takes = boot.unwrap_or(Duration::from_secs(1)).max(Duration::from_secs(1));
    let climate =
        Climate { boot: (takes, takes), teardown: (takes / 3, takes / 3), flaps_after: None, ..Climate::realistic() };
    let _cloud = cloud::start(&link, &link, &session.namespace, climate).await?;
    let _controllers = controllers::start(&link, &session.namespace, CONTROLLER_DELAY).await?;
    let started = Instant::now();
    let endless = |_| (Outcome::of(Verdict::Failed, Problem::new("the rollout would not end")), id.clone());
    let (outcome, last) =
        timeout(LONGEST, Runner::new(&scene, &id, &goal, None, None).run()).await.unwrap_or_else(endless);
    let (state, revision) = scene.pools.view(&last, |view| (view.state(), view.revision())).unzip();
    let preview = Preview { estimated_seconds: boot.map(|_| started.elapsed().as_secs()), ..gauge.preview.take() };
    Ok(Report { preview: Some(preview), ..Report::new(outcome, state, revision) })
}
