//! A command with `-A`: a few namespaces at a time, each with its own pools one after another.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::command::run_pools;
use super::job::Order;
use super::summary::{self, Entry, Manner};
use crate::cluster::Fault;
use crate::cluster::out_of_reach::OutOfReach;
use crate::driver::locate;
use crate::driver::session::Session;
use crate::model::event::{Event, NamespaceCounts, Outcome, Report, Summary, Verdict};
use crate::model::objects::Kind;
use crate::model::pool::{PoolId, Snapshot};
use crate::model::problem::{Exit, Problem};
use crate::model::request::Request;

/// A namespace whose target cluster has not answered by then lets the next one go first.
const PATIENCE: Duration = Duration::from_secs(2);

/// Says what to do in a namespace. It is asked at the start, and again when the namespace's turn has come.
pub type OrderFor<'a> = &'a dyn Fn(&Snapshot) -> Order;

/// The namespaces that have a pool to work on, in the order of their names.
pub struct Itinerary<'a> {
    namespaces: Vec<(String, Vec<PoolId>)>,
    order_for: OrderFor<'a>,
    manner: Manner,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Done,
    Failed,
    Unreachable,
    NotStarted,
}

/// What the namespaces of one run share.
struct Tour<'a> {
    session: &'a Session,
    itinerary: &'a Itinerary<'a>,
    /// Those who wait for one of these get it in the order in which they came.
    slots: Semaphore,
    max_failures: u64,
    failures: Cell<u64>,
    first_failure: Cell<Option<Exit>>,
}

/// A namespace's session, once its target cluster has answered or has been given up.
struct Contact {
    session: Session,
    is_reachable: bool,
}

impl<'a> Itinerary<'a> {
    pub fn new(snapshots: Vec<Snapshot>, order_for: OrderFor<'a>) -> Self {
        let (mut namespaces, mut manner) = (Vec::new(), Manner::default());
        for snapshot in snapshots {
            let order = order_for(&snapshot);
            manner = Manner::of(&order);
            if !order.jobs.is_empty() {
                let pools = order.jobs.into_iter().map(|job| job.id).collect();
                namespaces.push((snapshot.place.namespace.to_string(), pools));
            }
        }
        Self { namespaces, order_for, manner: Manner { spans_namespaces: true, ..manner } }
    }

    pub fn pool_count(&self) -> usize {
        self.namespaces.iter().map(|(_, pools)| pools.len()).sum()
    }

    /// No further namespace is started once more than `max_failures` have failed.
    pub async fn run(&self, session: &Session, max_failures: u64) -> Exit {
        // After a signal there is still a summary to give.
        let _orderly_stop = session.signals.guard();
        let tour = Tour {
            session,
            itinerary: self,
            slots: Semaphore::new(self.manner.parallel),
            max_failures,
            failures: Cell::new(0),
            first_failure: Cell::new(None),
        };
        let visits = join_all(self.namespaces.iter().map(|(namespace, pools)| tour.visit(namespace, pools))).await;
        let (exit, summary) = tour.sum_up(&visits);
        session.reporter.event(None, Event::Summary(Box::new(summary)));
        exit
    }
}

impl Tour<'_> {
    async fn visit(&self, namespace: &str, pools: &[PoolId]) -> (Ending, Vec<Entry>) {
        let not_started = || (Ending::NotStarted, untouched(pools));
        let mut slot = self.slots.acquire().await;
        if !self.may_start() {
            return not_started();
        }
        let mut making_contact = pin!(make_contact(self.session, namespace));
        let contact = match timeout(PATIENCE, &mut making_contact).await {
            Ok(contact) => contact,
            Err(_) => {
                drop(slot);
                let contact = tokio::select! {
                    biased;
                    _ = self.session.signals.wait() => return not_started(),
                    contact = making_contact => contact,
                };
                slot = self.slots.acquire().await;
                contact
            }
        };
        if !self.may_start() {
            return not_started();
        }
        let (exit, entries) = self.work_in(&contact.session, pools).await;
        let ending = self.judge(exit, &entries, contact.is_reachable);
        drop(slot);
        (ending, entries)
    }

    fn may_start(&self) -> bool {
        self.session.signals.first().is_none() && self.failures.get() <= self.max_failures
    }

    async fn work_in(&self, session: &Session, pools: &[PoolId]) -> (Exit, Vec<Entry>) {
        // A signal ends this namespace at once unless it holds a pool, whatever the others hold.
        let session = &Session { signals: session.signals.with_own_guards(), ..session.clone() };
        let work = async {
            let mirror = locate::load_pools(session).await?;
            let order = (self.itinerary.order_for)(&mirror.snapshot());
            let mut order = Order { parallel: 1, ..order };
            run_pools(session, mirror, &mut order).await
        };
        let ended = tokio::select! {
            biased;
            ended = work => ended,
            signal = session.signals.fatal() => Err(Problem::interrupted(signal)),
        };
        ended.unwrap_or_else(|problem| (problem.exit, self.blame_first_pool(session, pools, problem)))
    }

    /// Reports what went wrong with a namespace as a whole.
    fn blame_first_pool(&self, session: &Session, pools: &[PoolId], problem: Problem) -> Vec<Entry> {
        let dry_run = self.itinerary.manner.dry_run;
        let report = Report { dry_run, ..Report::new(Outcome::not_begun(problem), None, None) };
        let mut entries = untouched(pools);
        if let Some(first) = entries.first_mut() {
            session.report(Some(&first.id), Event::Result(Box::new(report.clone())));
            first.result = Some(report);
        }
        entries
    }

    /// A shoot that is down says nothing about the change that is being rolled out, so it counts as no failure.
    fn judge(&self, exit: Exit, entries: &[Entry], is_reachable: bool) -> Ending {
        if exit == Exit::Done {
            return Ending::Done;
        }
        let mut results = entries.iter().filter_map(|entry| entry.result.as_ref());
        let is_untouched = results.all(|report| matches!(report.result, Verdict::Refused | Verdict::Unchanged));
        if !is_reachable && is_untouched {
            return Ending::Unreachable;
        }
        self.failures.update(|failures| failures + 1);
        self.first_failure.update(|first| first.or(Some(exit)));
        Ending::Failed
    }

    fn sum_up(&self, visits: &[(Ending, Vec<Entry>)]) -> (Exit, Summary) {
        let count = |wanted: Ending| visits.iter().filter(|(ending, _)| *ending == wanted).count();
        let counts = NamespaceCounts {
            done: count(Ending::Done),
            failed: count(Ending::Failed),
            unreachable: count(Ending::Unreachable),
            not_started: count(Ending::NotStarted),
        };
        let signal = self.session.signals.first().filter(|_| counts.not_started > 0).map(Exit::Signal);
        let otherwise = if counts.unreachable > 0 { Exit::Error } else { Exit::Done };
        let failure = self.first_failure.get().or(signal);
        let exit = failure.unwrap_or(otherwise);

        let turns: Vec<&[Entry]> = visits.iter().map(|(_, entries)| entries.as_slice()).collect();
        // A shoot that is down does not keep the others from getting their approval.
        let of_pools = summary::of(failure.unwrap_or(Exit::Done), &turns, &self.itinerary.manner);
        let mut summary = Summary { exit_code: exit.code(), namespaces: Some(counts), ..of_pools };
        if counts.not_started > 0 && signal.is_none() {
            summary.hints.push(format!("more namespaces failed than --max-failures={} allows", self.max_failures));
        }
        if exit != Exit::Done && !self.itinerary.manner.dry_run {
            summary.hints.push("the same command again skips the pools that are done".to_owned());
        }
        (exit, summary)
    }
}

fn untouched(pools: &[PoolId]) -> Vec<Entry> {
    pools.iter().map(|id| Entry { id: id.clone(), result: None }).collect()
}

/// A namespace with nothing left to do needs no target cluster, so it gets a session even if that cannot be reached.
async fn make_contact(seed: &Session, namespace: &str) -> Contact {
    match reach(seed, namespace).await {
        Ok(session) => Contact { session, is_reachable: true },
        Err(problem) => {
            let target = OutOfReach::connection(problem.message);
            Contact {
                session: Session { target, namespace: namespace.to_owned(), ..seed.clone() },
                is_reachable: false,
            }
        }
    }
}

async fn reach(seed: &Session, namespace: &str) -> Result<Session, Problem> {
    let session = seed.in_namespace(namespace).await?;
    if session.targets.is_some() {
        // An API server that has lost its etcd still tells its version, so this asks for an object. It need not exist.
        let request = Request::get(Kind::Node, "", "mcmctl-probe");
        let ask = async || session.target.cluster.send(&request).await;
        let answer = session.target.retrying("reach the target cluster", ask).await;
        if let Some(error) = answer.err().filter(|error| !matches!(error.fault, Fault::Forbidden | Fault::NotFound)) {
            return Err(error.into());
        }
    }
    Ok(session)
}
