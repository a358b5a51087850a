//! The steps of `guard`, from top to bottom.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, sleep};

use super::pool_guard::PoolGuard;
use super::state::{Choice, GuardSettings, GuardState, ROUND, TRY_AGAIN_AFTER};
use super::vitals::Vitals;
use super::{listener, setup};
use crate::cluster::Mirror;
use crate::driver::locate;
use crate::driver::observer::Observer;
use crate::driver::rollout::lease::{self, Lease, LeaseId};
use crate::driver::session::Session;
use crate::model::pool::{PoolId, Snapshot};
use crate::model::problem::{Exit, Problem, list_some};
use crate::plan::guard::marks;

/// With `--once`, how long nothing must have moved before the update counts as over. Its zones come one by one.
const LULL: Duration = Duration::from_secs(2);
const LOOK_AGAIN_EVERY: Duration = Duration::from_secs(60);
const NAMES_SHOWN: usize = 10;

/// `choose` says which pools the command line means.
pub async fn run(
    session: &Session,
    settings: &GuardSettings,
    choose: impl Fn(&Snapshot) -> Result<Choice, Problem>,
) -> Result<Exit, Problem> {
    session.announce();
    let vitals = Rc::new(Vitals::starting());
    let _listener = match settings.listen.filter(|_| !settings.dry_run) {
        Some(address) => {
            let (address, task) = listener::start(address, &vitals).await?;
            session.say(None, format!("listening on {address}"));
            Some(task)
        }
        None => None,
    };
    let is_lasting = settings.goal.intent.is_lasting_guard() && !settings.dry_run;
    let mut last_trouble = String::new();
    loop {
        let problem = match read_pools(session).await {
            Ok(pools) => {
                let choice = choose(&pools.snapshot())?;
                let observer = Observer::new(session, pools);
                let state = GuardState::new(&observer, settings, choice, &vitals);
                match setup::check(&state).await {
                    Ok(first_pools) => return guard(&state, first_pools).await,
                    // A person reads a refusal. A service has nobody to read it, and would only be started again.
                    Err(problem) if settings.listen.is_none() => return Err(problem),
                    Err(problem) => problem,
                }
            }
            Err(problem) => problem,
        };
        if !is_lasting {
            return Err(problem);
        }
        if std::mem::replace(&mut last_trouble, problem.message.clone()) != problem.message {
            session.warn(None, format!("guarding nothing yet, and trying again: {problem}"));
        }
        sleep(TRY_AGAIN_AFTER).await;
    }
}

async fn read_pools(session: &Session) -> Result<Rc<Mirror>, Problem> {
    let pools = locate::load_pools(session).await?;
    locate::load_machines(&pools, &[]).await?;
    Ok(pools)
}

async fn guard<'a>(state: &'a GuardState<'a>, first_pools: Vec<PoolId>) -> Result<Exit, Problem> {
    let (observer, session, settings) = (state.observer, &state.observer.session, state.settings);
    if settings.dry_run {
        session.say(None, format!("would be guarding {} (dry run)", names(&first_pools)));
        return Ok(Exit::Done);
    }

    let _orderly_stop = session.signals.guard();
    observer.follow(true);
    state.wanted.replace(first_pools.clone());
    let pool_guards = take_on(state, first_pools).await?;
    session.control.never_give_up();
    session.target.never_give_up();
    if !state.is_once() {
        session.control.outlast_refusals();
    }
    if pool_guards.is_empty() && state.ending().is_none() {
        session.say(None, "guarding no pool yet, since none matches".to_owned());
    }

    let result = tokio::select! {
        biased;
        result = supervise(state, pool_guards) => result,
        never = keep_looking(state) => match never {},
    };
    if state.leaves_its_marks() && !state.wanted.borrow().is_empty() {
        session.say(
            None,
            "the pools stay marked, so their updates wait for the next guard; `mcmctl release --all` ends that"
                .to_owned(),
        );
    }
    result
}

fn names(pools: &[PoolId]) -> String {
    if pools.is_empty() { "no pool".to_owned() } else { list_some(pools, NAMES_SHOWN) }
}

/// Takes the guard's Lease of every pool and marks them, or else leaves them all as they were.
async fn take_on<'a>(state: &'a GuardState<'a>, pools: Vec<PoolId>) -> Result<Vec<PoolGuard<'a>>, Problem> {
    let (session, take_over) = (&state.observer.session, state.settings.goal.take_over);
    let acquire = async |id: &PoolId| {
        lease::vacancy(session, &LeaseId::to_guard(id), take_over)
            .await?
            .take_with_pulse(session, &session.run_ids.issue(), Some(&state.pulse.name))
            .await
    };
    let Some(acquired) = state.unless_ending(join_all(pools.iter().map(acquire))).await else { return Ok(Vec::new()) };
    let joined = match acquired.iter().find_map(|lease| lease.as_ref().err().cloned()) {
        Some(problem) => Err(problem),
        None => state.pulse.join(session, &pools).await,
    };
    if let Err(problem) = joined {
        join_all(acquired.into_iter().flatten().map(Lease::release)).await;
        return Err(problem);
    }
    // The line promises that an update can come from now on. A mark that fails is left to the pool's own task to report.
    let mark = |id| state.observer.pools.write_until_settled(id, marks::next_to_put_on);
    let marked = state.unless_ending(join_all(pools.iter().map(mark))).await;
    if marked.is_some_and(|marked| marked.iter().all(Result::is_ok)) && !pools.is_empty() {
        session.say(None, format!("guarding {}", names(&pools)));
    }
    let pool_guard = |(id, lease)| PoolGuard { state, id, lease };
    Ok(pools.into_iter().zip(acquired.into_iter().flatten()).map(pool_guard).collect())
}

async fn take_on_newcomers<'a>(state: &'a GuardState<'a>, pools: Vec<PoolId>) -> Result<Vec<PoolGuard<'a>>, Problem> {
    loop {
        match take_on(state, pools.clone()).await {
            Ok(pool_guards) => return Ok(pool_guards),
            Err(problem) => state.sit_out(None, problem).await?,
        }
    }
}

/// Keeps a task for each pool that is to be guarded, until the guard has to end and the last of them has left.
async fn supervise<'a>(state: &'a GuardState<'a>, first: Vec<PoolGuard<'a>>) -> Result<Exit, Problem> {
    let mut guarded: BTreeSet<PoolId> = first.iter().map(|pool_guard| pool_guard.id.clone()).collect();
    let mut pool_guards: FuturesUnordered<_> = first.into_iter().map(PoolGuard::keep_watch).collect();
    let mut joining = FuturesUnordered::new();
    let (mut trouble, mut last_busy) = (None, Instant::now());
    loop {
        tokio::select! {
            biased;
            Some(id) = pool_guards.next() => drop(guarded.remove(&id)),
            Some(taken_on) = joining.next() => match taken_on {
                Ok(taken_on) => pool_guards.extend(Vec::into_iter(taken_on).map(PoolGuard::keep_watch)),
                Err(problem) => trouble = trouble.or(Some(problem)),
            },
            () = sleep(ROUND) => {}
        }
        // A watch ends for good only if the server rejects it outright. A guard that cannot see its pools must not look as if it were at work.
        trouble = trouble.or_else(|| state.observer.pools.broken().map(Problem::from));
        if let Some(problem) = &trouble {
            state.end_with(problem.exit);
        }
        let drains = state.settings.goal.options.drain != Some(false);
        state.vitals.note_round(state.observer, &state.wanted.borrow(), drains);
        if state.queue.is_busy(&state.observer.pools.snapshot(), state.observer.session.control.now()) {
            last_busy = Instant::now();
        } else if state.is_once() && state.has_seen_an_update.get() && last_busy.elapsed() >= LULL {
            state.end_with(Exit::Done);
        }
        match state.ending() {
            Some(exit) if pool_guards.is_empty() && joining.is_empty() => return trouble.map_or(Ok(exit), Err),
            Some(_) => {}
            None => joining.extend(newcomers(state, &mut guarded).map(|pools| take_on_newcomers(state, pools))),
        }
    }
}

/// Brings the list of the pools to guard up to date. Returns those that have no task yet, if there are any.
fn newcomers(state: &GuardState, guarded: &mut BTreeSet<PoolId>) -> Option<Vec<PoolId>> {
    let mut wanted = state.pools.among(&state.observer.pools.snapshot());
    wanted.retain(|id| guarded.contains(id) || setup::is_guardable(state, id));
    let newcomers: Vec<PoolId> = wanted.iter().filter(|id| guarded.insert((*id).clone())).cloned().collect();
    state.wanted.replace(wanted);
    Some(newcomers).filter(|newcomers| !newcomers.is_empty())
}

async fn keep_looking(state: &GuardState<'_>) -> Infallible {
    // With no pool at the start, preflight has loaded nothing.
    if state.wanted.borrow().is_empty() {
        setup::look_for_nodes(state).await;
    }
    loop {
        sleep(LOOK_AGAIN_EVERY).await;
        setup::look_again(state).await;
    }
}
