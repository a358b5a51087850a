//! The Lease that keeps two runs, or two guards, off one pool.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::{ApiError, ApiResult, Connection, Fault, Task};
use crate::driver::session::Session;
use crate::driver::user;
use crate::model::objects::meta::text;
use crate::model::objects::template::{hashed_name, stable_hash};
use crate::model::objects::{Kind, Meta};
use crate::model::pool::PoolId;
use crate::model::problem::{Exit, Problem};
use crate::model::request::Request;
use crate::model::right::Right;
use crate::model::values::Time;

/// A Lease that has not changed for this long is abandoned.
pub const DURATION: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// How long after sending a renewal its holder may write. The rest of [`DURATION`] is for writes in flight.
const VALID_FOR: Duration = Duration::from_secs(7);
/// Two missed renewals. Enough to call a rollout abandoned, though not to take it over.
pub const OVERDUE: Duration = Duration::from_secs(5);
/// How long the release of a Lease may take, and how long after a signal.
const RELEASE_LIMIT: Duration = Duration::from_secs(30);
const HURRIED_RELEASE_LIMIT: Duration = Duration::from_millis(400);
const REQUEST_LIMIT: Duration = Duration::from_secs(4);
const LOOK_EVERY: Duration = Duration::from_millis(400);

/// Which of a pool's two Leases is meant.
#[derive(Clone)]
pub struct LeaseId {
    pool: PoolId,
    is_guards: bool,
}

impl LeaseId {
    /// The Lease of the run that holds the pool.
    pub fn to_drive(pool: &PoolId) -> Self {
        Self { pool: pool.clone(), is_guards: false }
    }

    /// The Lease that shows its guard to be alive. It leaves the pool free for others to drive.
    pub fn to_guard(pool: &PoolId) -> Self {
        Self { pool: pool.clone(), is_guards: true }
    }

    fn name(&self) -> String {
        let role = if self.is_guards { "guard" } else { self.pool.kind.short() };
        name_for(role, &self.pool)
    }

    fn read_request(&self) -> Request {
        Request::get(Kind::Lease, &self.pool.place.namespace, &self.name())
    }
}

/// The name of the Lease that has this role for the pool.
pub fn name_for(role: &str, pool: &PoolId) -> String {
    let name = format!("mcmctl-{role}-{}", pool.name);
    if name.len() > 253 { hashed_name(&name, stable_hash(&[&name])) } else { name }
}

/// A Lease as it was read.
#[derive(Clone, Debug)]
pub struct SeenLease {
    meta: Box<Meta>,
    pub holder: String,
    /// By the cluster's clock, which holders write it in.
    pub renewed: Time,
}

impl SeenLease {
    pub fn of(lease: &Value) -> Self {
        Self {
            meta: Box::new(Meta::deserialize(&lease["metadata"]).unwrap_or_default()),
            holder: text(&lease["spec"]["holderIdentity"]).to_owned(),
            renewed: Time::parse(text(&lease["spec"]["renewTime"])).unwrap_or_default(),
        }
    }

    /// Whether it has been renewed lately. That is enough to report on, though not to take it over.
    pub fn is_recent(&self, now: Time) -> bool {
        now.since(self.renewed) < OVERDUE
    }

    pub fn busy(&self, LeaseId { pool, is_guards }: &LeaseId) -> Problem {
        if *is_guards {
            let problem = Problem::new(format!("another mcmctl is guarding {pool}: {}", self.holder));
            return problem.exit(Exit::Busy).hint("stop that guard first");
        }
        Problem::new(format!("another mcmctl is driving {pool}: {}", self.holder))
            .exit(Exit::Busy)
            .hint(format!("to follow it: `mcmctl status {pool} --watch`; to stop it: `mcmctl pause {pool}`"))
            .hint("to take its place, repeat this command with --take-over")
    }
}

/// Whether a run that is alive has the Lease.
pub enum Standing {
    Vacant(Vacancy),
    Live(SeenLease),
}

/// A Lease that has been found free to take. There is no other way to take one.
pub struct Vacancy {
    id: LeaseId,
    /// What a dead run has left, or the Lease of a run that is to be taken over.
    pub left: Option<SeenLease>,
    takes_over: bool,
}

pub async fn read(session: &Session, id: &LeaseId) -> ApiResult<Option<SeenLease>> {
    let lease = session.control.find(&id.read_request()).await?;
    Ok(lease.as_ref().map(SeenLease::of))
}

/// What ends a wait for a pool that is held with no live run.
pub fn abandoned(pool: &PoolId, message: String) -> Problem {
    Problem::new(message).exit(Exit::Overruled).hint(format!("run `mcmctl resume {pool}` or `mcmctl pause {pool}`"))
}

/// Names the RBAC rule if that is what is missing.
pub(super) fn explain(session: &Session, error: ApiError) -> Problem {
    match error.fault {
        Fault::Forbidden => Problem::new(error.message).hint(Right::LEASES.rule(&session.namespace)),
        _ => error.into(),
    }
}

/// Watches the Lease until it is renewed, or has stood still for `patience`. No two clocks are compared.
pub async fn judge(session: &Session, id: &LeaseId, patience: Duration) -> Result<Standing, Problem> {
    let read = async || read(session, id).await.map_err(|error| explain(session, error));
    let vacant = |left| Ok(Standing::Vacant(Vacancy { left, ..Vacancy::unseen(id) }));
    let Some(first) = read().await? else { return vacant(None) };
    let since = Instant::now();
    loop {
        sleep(LOOK_EVERY).await;
        let asked = Instant::now();
        match read().await? {
            Some(seen) if seen.meta.version != first.meta.version => return Ok(Standing::Live(seen)),
            Some(_) if asked < since + patience => {}
            left => return vacant(left),
        }
    }
}

/// Refuses a Lease whose holder is alive, unless it is to be taken over.
pub async fn vacancy(session: &Session, id: &LeaseId, takes_over: bool) -> Result<Vacancy, Problem> {
    if takes_over {
        let left = read(session, id).await.map_err(|error| explain(session, error))?;
        return Ok(Vacancy { id: id.clone(), left, takes_over });
    }
    match judge(session, id, DURATION).await? {
        Standing::Vacant(vacancy) => Ok(vacancy),
        Standing::Live(seen) => Err(seen.busy(id)),
    }
}

/// A Lease that this run holds and keeps renewing.
pub struct Lease {
    pub state: Rc<LeaseState>,
    renewal: Task,
}

/// What the renewals have found, shared with everything that writes under the Lease.
pub struct LeaseState {
    session: Session,
    id: LeaseId,
    pub holder: String,
    /// The Lease of the run that this one has taken the place of, until a journal has noted that.
    pub replaced: Cell<Option<SeenLease>>,
    meta: RefCell<Option<Box<Meta>>>,
    /// When the last renewal was sent. The wall clock notices a suspended computer, which the other may not.
    renewed: Cell<(Instant, SystemTime)>,
    lapses: Cell<u32>,
    lost: RefCell<Option<Problem>>,
    /// Fires when the Lease is lost, or renewed after it had run out.
    pub changed: Notify,
}

impl Vacancy {
    /// Taking it fails if anyone has the Lease after all.
    pub fn unseen(id: &LeaseId) -> Self {
        Self { id: id.clone(), left: None, takes_over: false }
    }

    pub async fn take(self, session: &Session, run: &str) -> Result<Lease, Problem> {
        let state = Rc::new(LeaseState {
            session: session.clone(),
            id: self.id,
            holder: user::holder(run),
            replaced: Cell::new(self.left.clone()),
            meta: RefCell::new(self.left.map(|seen| seen.meta)),
            renewed: Cell::new((Instant::now(), SystemTime::now())),
            lapses: Cell::new(0),
            lost: RefCell::default(),
            changed: Notify::new(),
        });
        let mut backoff = session.control.backoff();
        while let Some(error) = state.claim(self.takes_over).await? {
            backoff.after_write(error).await.map_err(|error| explain(session, error))?;
        }
        let renewal = Task::spawn(state.clone().keep_renewing());
        Ok(Lease { state, renewal })
    }
}

impl Lease {
    /// Deletes the Lease, so that the next run need not wait. If that fails it expires by itself.
    pub async fn release(self) {
        let Self { state, renewal } = self;
        let limit = if state.session.signals.first().is_some() { HURRIED_RELEASE_LIMIT } else { RELEASE_LIMIT };
        drop(renewal);
        let connection: &Connection = &state.session.control;
        let delete = async {
            let mut meta = state.meta.take().filter(|_| state.lost().is_none());
            while let Some(known) = meta {
                match connection.send(&Request::delete(Kind::Lease, &known, "Background")).await {
                    // A renewal was still on its way.
                    Err(error) if error.fault == Fault::Conflict => {
                        let seen = read(&state.session, &state.id).await.ok().flatten();
                        meta = seen.filter(|seen| seen.holder == state.holder).map(|seen| seen.meta);
                    }
                    _ => break,
                }
            }
        };
        timeout(limit, delete).await.ok();
    }
}

impl LeaseState {
    pub fn is_valid(&self) -> bool {
        let (monotonic, wall) = self.renewed.get();
        let elapsed = monotonic.elapsed().max(wall.elapsed().unwrap_or_default());
        elapsed < VALID_FOR && self.lost.borrow().is_none()
    }

    /// How often the Lease has been renewed only after it had run out.
    pub fn lapses(&self) -> u32 {
        self.lapses.get()
    }

    pub fn lost(&self) -> Option<Problem> {
        self.lost.borrow().clone()
    }

    /// One attempt to write our name on the Lease. Returns what failed if another attempt may do.
    async fn claim(&self, take_over: bool) -> Result<Option<ApiError>, Problem> {
        let (control, namespace) = (&self.session.control, &*self.id.pool.place.namespace);
        let sent = (Instant::now(), SystemTime::now());
        let spec = json!({
            "holderIdentity": self.holder,
            "leaseDurationSeconds": DURATION.as_secs(),
            "renewTime": control.now().with_micros(),
        });
        let request = match &*self.meta.borrow() {
            Some(meta) => Request::merge_if_unchanged(Kind::Lease, meta, json!({"spec": spec})),
            None => {
                Request::create(Kind::Lease, namespace, json!({"metadata": {"name": self.id.name()}, "spec": spec}))
            }
        };
        let send = async |request: &Request| {
            let silent = || Err(ApiError::new(Fault::Unreachable, "no answer"));
            let answer = timeout(REQUEST_LIMIT, control.cluster.send(request)).await.unwrap_or_else(|_| silent());
            answer.map(|lease| SeenLease::of(&lease)).map_err(|error| error.during(request))
        };
        let error = match send(&request).await {
            Ok(lease) => {
                if !self.is_valid() {
                    self.lapses.update(|lapses| lapses + 1);
                    self.changed.notify_one();
                }
                self.meta.replace(Some(lease.meta));
                self.renewed.set(sent);
                return Ok(None);
            }
            Err(error) if error.is_stale() => error,
            Err(error) => return Ok(Some(error)),
        };
        // Either an earlier attempt of ours landed unheard, or someone else has it.
        match send(&self.id.read_request()).await {
            Ok(seen) if seen.holder == self.holder || take_over => self.meta.replace(Some(seen.meta)),
            Ok(seen) if self.meta.borrow().as_ref().is_some_and(|known| known.version == seen.meta.version) => None,
            Ok(seen) => return Err(seen.busy(&self.id)),
            Err(error) if error.fault == Fault::NotFound => self.meta.take(),
            Err(error) => return Ok(Some(error)),
        };
        Ok(Some(error))
    }

    async fn keep_renewing(self: Rc<Self>) {
        let mut backoff = self.session.control.backoff();
        let mut delay = RENEW_EVERY;
        let problem = loop {
            sleep(delay).await;
            delay = match self.claim(false).await {
                Ok(None) => {
                    backoff.reset();
                    RENEW_EVERY
                }
                Ok(Some(error)) if error.is_stale() => backoff.next_delay().min(RENEW_EVERY),
                Ok(Some(error)) => match backoff.after_lapse(error).await {
                    Ok(()) => Duration::ZERO,
                    Err(error) => break explain(&self.session, error),
                },
                Err(problem) => break problem,
            };
        };
        self.lost.replace(Some(problem));
        self.changed.notify_one();
    }
}
