//! Worlds whose pool runs applications, and what can be seen of those.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::Sandbox;
use mcmctl::testkit::sandbox::fleet::{App, Builder, rolling};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::pod_referee::{app, is_movable, is_out_of_its_replica_set, is_ready};
use super::referee::{has_our_cordon, name, objects};
use super::{World, epoch, stage};

/// A pool on the class `v1`. Each Pod takes half a processor.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub is_bare: bool,
    pub size: u32,
    pub surge: u32,
    pub unavailable: u32,
    pub processors: u32,
    /// A label that a deployment's `nodeTemplate` gives its Nodes, with the value `yes`.
    pub node_label: Option<&'static str>,
}

impl Layout {
    pub const USUAL: Self = Self { is_bare: false, size: 3, surge: 1, unavailable: 0, processors: 8, node_label: None };

    /// As a deployment, and as a bare set.
    pub fn both_kinds(self) -> [Self; 2] {
        [false, true].map(|is_bare| Self { is_bare, ..self })
    }

    /// `budgets` gives applications their `maxUnavailable`.
    pub async fn running(self, apps: &[App<'_>], budgets: &[(&str, u32)]) -> Rc<World> {
        World::with_pods(self.builder(apps, budgets).store, 1).await.judged(self.size, self.surge, self.unavailable)
    }

    fn builder(self, apps: &[App<'_>], budgets: &[(&str, u32)]) -> Builder {
        println!("{self:?}");
        let mut builder = Builder::new(epoch());
        if self.is_bare {
            builder.bare_set("pool", self.size, "v1");
        } else {
            let mut spec = rolling(json!(self.surge), json!(self.unavailable));
            if let Some(label) = self.node_label {
                spec["template"] = json!({"spec": {"nodeTemplate": {"metadata": {"labels": {label: "yes"}}}}});
            }
            builder.deployment("pool", self.size, &spec, &[stage("v1", self.size, 1)]);
        }
        builder.apps("pool", self.processors, apps);
        for (app, most_away) in budgets {
            builder.budget(app, json!({"maxUnavailable": most_away}));
        }
        builder
    }

    /// The command that rolls the pool to a class. A bare set has no bounds of its own, so it gives them.
    pub fn roll(self, class: &str, flags: &str) -> String {
        let Self { surge, unavailable, .. } = self;
        let bounds = format!("--max-surge {surge} --max-unavailable {unavailable}");
        format!("rolling-update pool --class {class} {bounds} {flags}").trim_end().to_owned()
    }
}

pub fn web(replicas: usize) -> App<'static> {
    App::new("Deployment", "web", replicas)
}

/// A Pod that has begun to terminate, whoever asked for that.
#[derive(Clone, Debug)]
pub struct Departure {
    pub app: String,
    pub node: String,
    pub at: Instant,
    /// How many Pods of its application were still ready then.
    pub ready_after: usize,
}

#[derive(Default)]
pub struct PodHistory {
    ready: BTreeMap<String, usize>,
    departures: Vec<Departure>,
    /// The fewest ready Pods of all applications together, after any has left.
    fewest_in_all: Option<usize>,
}

impl PodHistory {
    pub fn follow(history: &Rc<RefCell<Self>>, sandbox: &Sandbox) {
        for pod in objects(&sandbox.store(), Kind::Pod).filter(|pod| is_ready(pod)) {
            *history.borrow_mut().ready.entry(app(pod).to_owned()).or_default() += 1;
        }
        let history = history.clone();
        sandbox.observe(move |change| {
            if change.kind == Kind::Pod {
                history.borrow_mut().note(change.before.as_deref(), &change.after);
            }
        });
    }

    fn note(&mut self, before: Option<&Value>, pod: &Value) {
        let ready = self.ready.entry(app(pod).to_owned()).or_default();
        *ready = *ready + usize::from(is_ready(pod)) - usize::from(before.is_some_and(is_ready));
        let is_leaving = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_string();
        if is_leaving(pod) && !before.is_some_and(is_leaving) && is_movable(pod) {
            let (app, node) = (app(pod).to_owned(), pod["spec"]["nodeName"].as_str().unwrap().to_owned());
            self.departures.push(Departure { app, node, at: Instant::now(), ready_after: *ready });
            let in_all = self.ready.values().sum();
            self.fewest_in_all = Some(self.fewest_in_all.map_or(in_all, |fewest| fewest.min(in_all)));
        }
    }
}

impl World {
    pub fn ready(&self, wanted: &str) -> usize {
        self.pod_history.borrow().ready.get(wanted).copied().unwrap_or(0)
    }

    pub fn departures(&self, wanted: &str) -> Vec<Departure> {
        self.pod_history.borrow().departures.iter().filter(|departure| departure.app == wanted).cloned().collect()
    }

    /// The fewest ready Pods that the application has had.
    pub fn fewest_ready(&self, wanted: &str) -> usize {
        self.departures(wanted).iter().map(|departure| departure.ready_after).fold(self.ready(wanted), usize::min)
    }

    pub fn fewest_ready_in_all(&self) -> Option<usize> {
        self.pod_history.borrow().fewest_in_all
    }

    /// The names of the Pods that are outside their ReplicaSets.
    pub fn pods_out(&self) -> Vec<String> {
        let is_out = |pod: &&Value| is_out_of_its_replica_set(pod) && pod["metadata"]["deletionTimestamp"].is_null();
        self.all(Kind::Pod).iter().filter(is_out).map(name).collect()
    }

    /// The Node of each Pod of the application.
    pub fn nodes_of(&self, wanted: &str) -> Vec<String> {
        let pods = self.all(Kind::Pod).into_iter().filter(|pod| app(pod) == wanted);
        pods.map(|pod| pod["spec"]["nodeName"].as_str().unwrap().to_owned()).collect()
    }

    /// The Nodes that carry a cordon of mcmctl's, but for those whose machine is on its way out.
    pub fn our_cordons(&self) -> Vec<String> {
        let cordoned = self.all(Kind::Node).into_iter().filter(has_our_cordon).map(|node| name(&node));
        let stays = |machine: Value| machine["metadata"]["deletionTimestamp"].is_null();
        cordoned.filter(|node| self.find(Kind::Machine, node).is_some_and(stays)).collect()
    }
}
