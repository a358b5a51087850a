//! Runs the command of `--while` and reads the Shoot's maintenance window, again and again.

use std::cell::Cell;
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::cluster::{Fault, Task};
use crate::driver::session::Session;
use crate::model::objects::Kind;
use crate::model::objects::meta::text;
use crate::model::pool::PoolId;
use crate::model::problem::Problem;
use crate::model::request::Request;
use crate::model::right::Right;
use crate::model::stored::record::{Permits, Record};
use crate::model::values::window::{Weekly, Window};
use crate::plan::closure;
use crate::plan::goal::Goal;

/// The pause between two runs of the brake, and between two readings of the Shoot when there is no brake.
const BRAKE_PERIOD: Duration = Duration::from_secs(2);
const SHOOT_PERIOD: Duration = Duration::from_secs(10);
/// A slow server must not keep the brake from being run.
const READ_LIMIT: Duration = Duration::from_secs(5);

/// What there is to ask for one pool.
#[derive(Clone)]
pub struct Questions {
    session: Session,
    pool: PoolId,
    class: String,
    brake: Option<String>,
    reads_shoot: bool,
}

impl Questions {
    pub fn of(session: &Session, goal: &Goal, pool: &PoolId, record: &Record) -> Self {
        if session.checker.is_none() && goal.commands.contains_key(closure::BRAKE) {
            session.say(Some(pool), "would run --while; the sandbox runs no command, and takes it to pass".to_owned());
        }
        // A guard's record may be that of an abort, which gives way to the update again.
        let options = if goal.intent.is_guard() { &goal.options } else { &record.options };
        Self {
            session: session.clone(),
            pool: pool.clone(),
            class: record.target.template.class().to_owned(),
            brake: goal
                .commands
                .get(closure::BRAKE)
                .filter(|_| options.has_brake && session.checker.is_some())
                .cloned(),
            reads_shoot: options.window.contains(&Window::Shoot),
        }
    }

    pub fn without_brake(&self) -> Self {
        Self { brake: None, ..self.clone() }
    }

    /// How long an answer stands, or `None` if none can change.
    pub fn period(&self) -> Option<Duration> {
        let of_shoot = (self.reads_shoot && !self.session.simulated).then_some(SHOOT_PERIOD);
        self.brake.as_ref().map(|_| BRAKE_PERIOD).or(of_shoot)
    }

    pub async fn ask(&self, earlier: &Permits) -> Permits {
        let (brake, shoot_window) = tokio::join!(self.ask_brake(earlier), self.read_window(earlier));
        Permits { brake, shoot_window }
    }

    async fn ask_brake(&self, earlier: &Permits) -> Option<String> {
        let mishap =
            self.session.checker.as_ref()?.ask_brake(self.brake.as_ref()?, &self.pool, &self.class).await.err()?;
        if let Some(words) = mishap.last_words.filter(|_| earlier.brake.is_none()) {
            self.session.say(Some(&self.pool), format!("--while says: {words}"));
        }
        Some(mishap.what)
    }

    /// A server that does not answer has not changed the window.
    async fn read_window(&self, earlier: &Permits) -> Option<Weekly> {
        let request = Some(request_for_cluster(&self.session)).filter(|_| self.reads_shoot)?;
        match timeout(READ_LIMIT, self.session.control.cluster.send(&request)).await {
            Ok(Ok(cluster)) => window_in(&cluster).ok(),
            Ok(Err(error)) if !error.may_pass() => None,
            _ => earlier.shoot_window.clone(),
        }
    }
}

fn request_for_cluster(session: &Session) -> Request {
    Request::get(Kind::Cluster, "", &session.namespace)
}

fn window_in(cluster: &Value) -> Result<Weekly, String> {
    let window = &cluster["spec"]["shoot"]["spec"]["maintenance"]["timeWindow"];
    if window.is_null() {
        return Err("it has none".to_owned());
    }
    Weekly::of_gardener(text(&window["begin"]), text(&window["end"]))
}

/// The Shoot's window, or for preflight the reason why it cannot be had.
pub async fn shoot_window(session: &Session) -> Result<Weekly, Problem> {
    let (name, by_hand) = (&session.namespace, "or give the window itself, as in --window '22:00-23:00 Europe/Berlin'");
    match session.control.find(&request_for_cluster(session)).await {
        Ok(Some(cluster)) => window_in(&cluster).map_err(|cause| {
            let message = format!("the Shoot's maintenance window cannot be read from the Cluster {name}: {cause}");
            Problem::new(message).hint(format!("set spec.maintenance.timeWindow in the Shoot, {by_hand}"))
        }),
        Ok(None) => {
            let message = format!("--window shoot needs Gardener's Cluster {name}, and there is none");
            Err(Problem::new(message).hint(format!("check that the namespace is a shoot's in its seed, {by_hand}")))
        }
        Err(error) if error.fault == Fault::Forbidden => {
            let message = format!(
                "--window shoot needs the Cluster {name}, and you may not get {}",
                Right::SHOOT_WINDOW.resource()
            );
            Err(Problem::new(message)
                .hint(format!("have the role mcmctl-shoot-window bound to you, or {}", Right::SHOOT_WINDOW.rule(""))))
        }
        Err(error) => Err(error.into()),
    }
}

/// Keeps asking beside a run.
pub struct PermitWatch {
    /// `None` while there is no recent answer.
    latest: watch::Receiver<Option<Permits>>,
    /// A guard may stand by a failed update for days, and has no use for answers then.
    pub is_wanted: Rc<Cell<bool>>,
    _asking: Option<Task>,
}

impl PermitWatch {
    /// For a run whose answers cannot change.
    pub fn fixed(permits: Permits) -> Self {
        Self { latest: watch::channel(Some(permits)).1, is_wanted: Rc::default(), _asking: None }
    }

    pub fn start(questions: Questions, first: Option<Permits>) -> Self {
        let has_nothing_to_ask = questions.brake.is_none() && !questions.reads_shoot;
        let first = first.or_else(|| has_nothing_to_ask.then(Permits::default));
        let ((answers, latest), is_wanted) = (watch::channel(first), Rc::new(Cell::new(true)));
        let is_still_wanted = is_wanted.clone();
        let keep_asking = async move {
            let ask = async || {
                let earlier = answers.borrow().clone().unwrap_or_default();
                let answer = if is_still_wanted.get() { Some(questions.ask(&earlier).await) } else { None };
                answers.send_if_modified(|latest| std::mem::replace(latest, answer.clone()) != answer);
            };
            if answers.borrow().is_none() {
                ask().await;
            }
            while let Some(period) = questions.period() {
                sleep(period).await;
                ask().await;
            }
        };
        Self { latest, is_wanted, _asking: Some(Task::spawn(keep_asking)) }
    }

    pub fn latest(&mut self) -> Option<Permits> {
        self.latest.borrow_and_update().clone()
    }

    pub async fn changed(&mut self) {
        if self.latest.changed().await.is_err() {
            pending().await
        }
    }
}
