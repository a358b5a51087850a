//! The steps of a command on one pool or many, from top to bottom.

use std::rc::Rc;

use super::deferral::Deferral;
use super::job::{Job, Order};
use super::results::{PoolResult, Results};
use super::rollouts::Rollouts;
use super::slots::Slot;
use super::summary::{self, Entry, Manner};
use super::validation::{Ready, validate_all};
use crate::cluster::Mirror;
use crate::driver::locate;
use crate::driver::observer::Observer;
use crate::driver::prerequisites::{classes, fence_policy};
use crate::driver::preview::Previews;
use crate::driver::session::Session;
use crate::model::event::{Event, Report};
use crate::model::objects::Machine;
use crate::model::pool::PoolId;
use crate::model::problem::{Exit, Problem};
use crate::model::stored::record::Criteria;
use crate::plan::admit::Admission;
use crate::plan::goal::{Intent, Selection};

pub async fn run(session: &Session, pools: Rc<Mirror>, mut order: Order) -> Result<Exit, Problem> {
    let (exit, entries) = run_pools(session, pools, &mut order, &mut Slot::of_its_own()).await?;
    if order.summarise || entries.len() > 1 {
        let turns: Vec<&[Entry]> = entries.chunks(1).collect();
        let summary = summary::of(exit, &[turns], &Manner::of(&order, session.control.now()));
        session.reporter.event(None, Event::Summary(Box::new(summary)));
    }
    Ok(exit)
}

/// Everything but the summary. Returns the exit code, and what became of each pool.
///
/// After a wait for a window, the pools that are left are read and validated anew.
pub async fn run_pools(
    session: &Session,
    mut pools: Rc<Mirror>,
    order: &mut Order,
    slot: &mut Slot<'_>,
) -> Result<(Exit, Vec<Entry>), Problem> {
    order.jobs.sort_by(|a, b| a.id.cmp(&b.id));
    let mut entries = Vec::from_iter(order.jobs.iter().map(|job| Entry { id: job.id.clone(), result: None }));
    check_each_is_named_once(&pools, &order.jobs)?;
    session.announce();
    loop {
        let Round { exit, ended, deferral } = run_round(session, pools, order).await?;
        entries
            .iter_mut()
            .filter(|entry| entry.result.is_none())
            .zip(ended)
            .for_each(|(entry, result)| entry.result = result);
        let Some(deferral) = deferral.filter(|_| exit == Exit::Done) else { return Ok((exit, entries)) };
        order.jobs.retain(|job| entries.iter().any(|entry| entry.id == job.id && entry.result.is_none()));
        let id = deferral.id.clone();
        match slot.lend_during(deferral.sit_out(session)).await {
            Some(Ok(waited)) => {
                order.jobs.iter_mut().filter(|job| job.id == id).for_each(|job| job.goal.waited += waited)
            }
            Some(Err(outcome)) => {
                let (exit, report) = (outcome.exit, Report::new(outcome, None, None));
                session.report(Some(&id), Event::Result(Box::new(report.clone())));
                entries.iter_mut().filter(|entry| entry.id == id).for_each(|entry| entry.result = Some(report.clone()));
                return Ok((exit, entries));
            }
            None => return Ok((Exit::Closed, entries)),
        }
        pools = locate::load_pools(session).await?;
    }
}

/// How far the pools have come, up to the first that has to wait for its window.
struct Round {
    exit: Exit,
    /// For each job, in their order.
    ended: Vec<Option<PoolResult>>,
    deferral: Option<Deferral>,
}

async fn run_round(session: &Session, pools: Rc<Mirror>, order: &mut Order) -> Result<Round, Problem> {
    let ids: Vec<PoolId> = order.jobs.iter().map(|job| job.id.clone()).collect();
    let observer = Observer::new(session, pools);
    observer.fence_policy.replace(fence_policy::for_pools(&observer.pools, &ids).await);
    if !order.dry_run {
        session.user.ask(&session.control).await;
    }
    for Job { goal, .. } in &mut order.jobs {
        goal.user = Some(session.user.name());
        goal.run = session.run_ids.issue();
        goal.has_fence_policy = observer.has_fence_policy();
        goal.names_node_cluster = session.targets.is_some();
        goal.is_one_at_a_time = order.parallel <= 1 || ids.len() == 1;
    }
    locate::load_machines(&observer.pools, &ids).await?;
    choose_by_nodes(&observer, &ids, &mut order.jobs).await?;

    let new_classes = classes::missing(session, &order.classes).await?;
    let validated = validate_all(&observer, order, &new_classes).await;

    let results = Results::new(&observer, order.dry_run);
    if order.stops_at_first_failure() && validated.iter().any(Result::is_err) {
        let ended = report_refusals(&results, &order.jobs, validated);
        return Ok(Round { exit: results.exit(), ended, deferral: None });
    }
    let rollouts = Rollouts {
        observer: &observer,
        order,
        results: &results,
        previews: Previews::default(),
        rolling: Default::default(),
        new_classes: new_classes.into(),
        deferral: Default::default(),
    };
    let may_have_to_wait = |ready: &Result<Ready, Problem>| matches!(ready, Ok(Ready::Admitted { admission: Admission::Hold(record), .. }) if record.options.can_be_closed());
    if order.dry_run || !validated.iter().any(may_have_to_wait) {
        rollouts.create_classes().await?;
    }
    let ended = rollouts.run_all(validated).await;
    Ok(Round { exit: results.exit(), ended, deferral: rollouts.deferral.take() })
}

/// A bare pool in mid-rollout goes by the names of both of its sets.
fn check_each_is_named_once(pools: &Mirror, jobs: &[Job]) -> Result<(), Problem> {
    let mut identities: Vec<PoolId> =
        jobs.iter().filter_map(|job| pools.view(&job.id, |view| view.identity())).collect();
    identities.sort();
    match identities.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(twice) => Err(Problem::new(format!("{} is named twice", twice[0]))),
        None => Ok(()),
    }
}

/// The pools that passed validation get no result, as none is started.
fn report_refusals(results: &Results, jobs: &[Job], validated: Vec<Result<Ready, Problem>>) -> Vec<Option<PoolResult>> {
    let problems = validated.into_iter().map(Result::err);
    jobs.iter().zip(problems).map(|(job, problem)| problem.map(|problem| results.refuse(job, problem))).collect()
}

/// Tells each job which machines `--node-selector` means. Admission itself sees no Node.
async fn choose_by_nodes(observer: &Observer, ids: &[PoolId], jobs: &mut [Job]) -> Result<(), Problem> {
    for Job { id, goal, .. } in jobs {
        let Intent::Replace(Selection::Matching(Criteria { node_selector: Some(selector), .. })) = &goal.intent else {
            continue;
        };
        if observer.pools.view(id, |view| view.machines().any(Machine::has_node)) == Some(true) {
            observer.load_nodes(ids).await.map_err(|blindness| blindness.problem())?;
        }
        let on_matching_nodes = observer.look(id, |view, around| {
            let nodes = around.nodes.last_seen()?;
            let matches =
                |machine: &&Machine| nodes.node_of(machine).is_some_and(|node| node.labels.may_match(selector, &[]));
            Some(view?.machines().filter(matches).map(|machine| machine.name().to_owned()).collect())
        });
        goal.machines_on_selected_nodes = on_matching_nodes.unwrap_or_default();
    }
    Ok(())
}
