//! Taking a Lease, keeping it and giving it up.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::{DURATION, LeaseId, SeenLease, Vacancy, explain, read, read_alone};
use crate::cluster::{ApiError, Connection, Fault, Task};
use crate::driver::session::Session;
use crate::driver::user;
use crate::model::objects::{Kind, Meta, keys};
use crate::model::problem::Problem;
use crate::model::request::Request;

const RENEW_EVERY: Duration = Duration::from_secs(2);
/// How long after sending a renewal its holder may write. The rest of [`DURATION`] is for writes in flight.
const VALID_FOR: Duration = Duration::from_secs(7);
/// How long the release of a Lease may take, and how long after a signal.
const RELEASE_LIMIT: Duration = Duration::from_secs(30);
const HURRIED_RELEASE_LIMIT: Duration = Duration::from_millis(400);
const REQUEST_LIMIT: Duration = Duration::from_secs(4);
/// How often a guard makes sure that a pool's Lease is still its own.
const CONFIRM_EVERY: Duration = Duration::from_secs(6);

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
    pulse: Option<String>,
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
        self.take_with_pulse(session, run, None).await
    }

    /// A Lease that names a pulse is not renewed itself.
    pub async fn take_with_pulse(self, session: &Session, run: &str, pulse: Option<&str>) -> Result<Lease, Problem> {
        // Nothing else would find the pulse of a dead guard again. A living one makes its own anew.
        if let Some(left) = self.left.as_ref().and_then(|seen| seen.pulse.as_ref()) {
            session.control.send(&Request::delete(Kind::Lease, left, "Background")).await.ok();
        }
        let state = Rc::new(LeaseState {
            session: session.clone(),
            id: self.id,
            holder: user::holder(run),
            pulse: pulse.map(str::to_owned),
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
        // A simulation has no rival, and would spend most of a long wait on renewals.
        let renewal =
            if session.simulated { Task::spawn(async {}) } else { Task::spawn(state.clone().keep_renewing()) };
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
        (elapsed < VALID_FOR || self.session.simulated) && self.lost.borrow().is_none()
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
        let mut lease = json!({"spec": spec});
        if let Some(pulse) = &self.pulse {
            lease["metadata"]["annotations"][keys::PULSE] = json!(pulse);
        }
        let request = match &*self.meta.borrow() {
            Some(meta) => Request::merge_if_unchanged(Kind::Lease, meta, lease),
            None => {
                lease["metadata"]["name"] = json!(self.id.name());
                Request::create(Kind::Lease, namespace, lease)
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

    async fn is_still_ours(&self) -> bool {
        read_alone(&self.session, &self.id).await.is_ok_and(|seen| seen.is_some_and(|seen| seen.holder == self.holder))
    }

    async fn keep_renewing(self: Rc<Self>) {
        let mut backoff = self.session.control.backoff();
        let mut delay = RENEW_EVERY;
        let problem = loop {
            sleep(delay).await;
            while self.pulse.is_some() && self.is_still_ours().await {
                sleep(CONFIRM_EVERY).await;
            }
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
