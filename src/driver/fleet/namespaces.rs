//! A command with `-A`: a few namespaces at a time, each with its own pools one after another.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;

use super::command::run_pools;
use super::contact::{self, Contact};
use super::job::Order;
use super::slots::{Slot, Slots};
use super::summary::{self, Entry, Manner};
use crate::driver::locate;
use crate::driver::session::Session;
use crate::model::event::{Event, NamespaceCounts, Outcome, Report, Summary, Verdict};
use crate::model::pool::{PoolId, Snapshot};
use crate::model::problem::{Exit, Problem};
use crate::model::values::Time;
use crate::model::values::namespaces::NamespaceChoice;

/// A namespace whose target cluster has not answered by then lets the next one go first.
const PATIENCE: Duration = Duration::from_secs(2);

/// Says what to do in a namespace. It is asked at the start, and again when the namespace's turn has come.
pub type OrderFor<'a> = &'a dyn Fn(&Snapshot) -> Order;

/// The namespaces that have a pool to work on. Each stage is finished before the next begins.
pub struct Itinerary<'a> {
    stages: Vec<Vec<(String, Vec<PoolId>)>>,
    order_for: OrderFor<'a>,
    manner: Manner,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Done,
    Failed,
    Interrupted,
    Closed,
    Unreachable,
    NotStarted,
}

/// How a namespace has fared, and each of its pools.
type Visit = (Ending, Vec<Entry>);

/// What the namespaces of one run share.
struct Tour<'a> {
    session: &'a Session,
    itinerary: &'a Itinerary<'a>,
    slots: Slots,
    max_failures: u64,
    failures: Cell<u64>,
    first_failure: Cell<Option<Exit>>,
}

impl<'a> Itinerary<'a> {
    pub fn new(snapshots: Vec<Snapshot>, choice: &NamespaceChoice, order_for: OrderFor<'a>, now: Time) -> Self {
        let (mut stages, mut manner) = (BTreeMap::<_, Vec<_>>::new(), Manner::default());
        for snapshot in snapshots {
            let (order, namespace) = (order_for(&snapshot), snapshot.place.namespace.to_string());
            if !order.jobs.is_empty() {
                manner = Manner::of(&order, now);
                let pools = order.jobs.into_iter().map(|job| job.id).collect();
                stages.entry(choice.stage_of(&namespace)).or_default().push((namespace, pools));
            }
        }
        Self { stages: stages.into_values().collect(), order_for, manner: Manner { spans_namespaces: true, ..manner } }
    }

    pub fn pool_count(&self) -> usize {
        self.stages.iter().flatten().map(|(_, pools)| pools.len()).sum()
    }

    /// No further namespace is started once more than `max_failures` have failed.
    pub async fn run(&self, session: &Session, max_failures: u64) -> Exit {
        // After a signal there is still a summary to give.
        let _orderly_stop = session.signals.guard();
        let tour = Tour {
            session,
            itinerary: self,
            slots: Slots::new(self.manner.parallel),
            max_failures,
            failures: Cell::new(0),
            first_failure: Cell::new(None),
        };
        let mut visits = Vec::new();
        for stage in &self.stages {
            let of_stage = join_all(stage.iter().map(|(namespace, pools)| tour.visit(namespace, pools))).await;
            // A stage that waits for another window is not finished.
            if !self.manner.dry_run && of_stage.iter().any(|(ending, _)| *ending == Ending::Closed) {
                tour.slots.call_off();
            }
            visits.push(of_stage);
        }
        let (exit, summary) = tour.sum_up(&visits);
        session.reporter.event(None, Event::Summary(Box::new(summary)));
        exit
    }
}

impl Tour<'_> {
    async fn visit(&self, namespace: &str, pools: &[PoolId]) -> Visit {
        let not_started = || (Ending::NotStarted, untouched(pools));
        let is_signalled = || self.session.signals.first().is_some();
        let Some(mut slot) = self.slots.take().await.filter(|_| !is_signalled()) else { return not_started() };
        let mut making_contact = pin!(contact::make(self.session, namespace));
        let contact = match timeout(PATIENCE, &mut making_contact).await {
            Ok(contact) => Some(contact),
            Err(_) => tokio::select! {
                biased;
                _ = self.session.signals.wait() => None,
                contact = slot.lend_during(making_contact) => contact,
            },
        };
        let Some(contact) = contact.filter(|_| !is_signalled() && !self.has_too_many_failures()) else {
            return not_started();
        };
        let (exit, mut entries) = self.work_in(&contact.session, pools, &mut slot).await;
        let ending = self.judge(exit, &mut entries, &contact);
        if self.has_too_many_failures() {
            self.slots.call_off();
        }
        (ending, entries)
    }

    /// A dry run changes nothing, so it goes on to show every namespace.
    fn has_too_many_failures(&self) -> bool {
        self.failures.get() > self.max_failures && !self.itinerary.manner.dry_run
    }

    async fn work_in(&self, session: &Session, pools: &[PoolId], slot: &mut Slot<'_>) -> (Exit, Vec<Entry>) {
        // A signal ends this namespace at once unless it holds a pool, whatever the others hold.
        let session = &Session { signals: session.signals.with_own_guards(), ..session.clone() };
        let work = async {
            let mirror = locate::load_pools(session).await?;
            let order = (self.itinerary.order_for)(&mirror.snapshot());
            let mut order = Order { parallel: 1, ..order };
            run_pools(session, mirror, &mut order, slot).await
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
    fn judge(&self, exit: Exit, entries: &mut [Entry], contact: &Contact) -> Ending {
        let mut results = entries.iter().filter_map(|entry| entry.result.as_ref());
        let is_untouched =
            results.all(|report| matches!(report.result, Verdict::Refused | Verdict::Unchanged | Verdict::Skipped));
        match (exit, &contact.given_up) {
            (Exit::Done, _) => return Ending::Done,
            (Exit::Closed, _) => return Ending::Closed,
            (Exit::Signal(_), _) => return Ending::Interrupted,
            (_, Some(target)) if target.was_needed() && is_untouched => return Ending::Unreachable,
            (_, Some(target)) => {
                let second_cause = format!("its target cluster cannot be reached either: {}", target.reason);
                for reason in entries.iter_mut().filter_map(|entry| entry.result.as_mut()?.reason.as_mut()) {
                    *reason = format!("{reason}; {second_cause}");
                }
                contact.session.warn(None, second_cause);
            }
            (_, None) => {}
        }
        self.failures.update(|failures| failures + 1);
        self.first_failure.update(|first| first.or(Some(exit)));
        Ending::Failed
    }

    fn sum_up(&self, stages: &[Vec<Visit>]) -> (Exit, Summary) {
        let count = |wanted: Ending| stages.iter().flatten().filter(|(ending, _)| *ending == wanted).count();
        let counts = NamespaceCounts {
            done: count(Ending::Done),
            failed: count(Ending::Failed),
            interrupted: count(Ending::Interrupted),
            unreachable: count(Ending::Unreachable),
            closed: count(Ending::Closed),
            not_started: count(Ending::NotStarted),
        };
        let signal =
            self.session.signals.first().filter(|_| counts.not_started + counts.interrupted > 0).map(Exit::Signal);
        let otherwise = match (counts.unreachable, counts.closed) {
            (0, 0) => Exit::Done,
            (0, _) => Exit::Closed,
            _ => Exit::Error,
        };
        let failure = self.first_failure.get().or(signal);
        let exit = failure.unwrap_or(otherwise);

        let turns: Vec<Vec<&[Entry]>> =
            stages.iter().map(|visits| visits.iter().map(|(_, entries)| entries.as_slice()).collect()).collect();
        // A shoot that is down does not keep the others from getting their approval.
        let of_pools = summary::of(failure.unwrap_or(Exit::Done), &turns, &self.itinerary.manner);
        let mut summary = Summary { exit_code: exit.code(), namespaces: Some(counts), ..of_pools };
        if counts.not_started > 0 && self.has_too_many_failures() {
            summary.hints.push(format!("more namespaces failed than --max-failures={} allows", self.max_failures));
        }
        if self.itinerary.manner.dry_run && self.failures.get() > self.max_failures {
            summary.hints.push(format!(
                "a real run would start no further namespace once more than --max-failures={} had failed",
                self.max_failures
            ));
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
