//! The steps of `guard`, from top to bottom.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, sleep};

use super::post::{Orders, Post, ROUND};
use super::sentry::Sentry;
use super::setup;
use crate::cluster::mirror::Mirror;
use crate::driver::locate;
use crate::driver::observer::Observer;
use crate::driver::rollout::lease::{self, Lease, LeaseId};
use crate::driver::session::Session;
use crate::model::event::Event;
use crate::model::pool::id::PoolId;
use crate::model::problem::{Exit, Problem, list_some};
use crate::plan::guard::marks;

/// With `--once`, how long nothing must have moved before the update counts as over. Its zones come one by one.
const LULL: Duration = Duration::from_secs(2);
const LOOK_AGAIN_EVERY: Duration = Duration::from_secs(60);
const NAMES_SHOWN: usize = 10;

pub async fn run(session: &Session, pools: Rc<Mirror>, orders: &Orders) -> Result<Exit, Problem> {
    session.announce();
    locate::load_machines(&pools, &[]).await?;
    let observer = Observer::new(session, pools);
    let post = Post::new(&observer, orders);
    let first_pools = setup::check(&post).await?;
    if orders.dry_run {
        say(session, format!("would be guarding {} (dry run)", names(&first_pools)));
        return Ok(Exit::Done);
    }

    let _orderly_stop = session.signals.guard();
    observer.follow(true);
    post.wanted.replace(first_pools.clone());
    let sentries = enlist(&post, first_pools).await?;
    session.control.never_give_up();
    session.target.never_give_up();
    if !post.is_once() {
        session.control.outlast_refusals();
    }
    if sentries.is_empty() && post.ending().is_none() {
        say(session, "guarding no pool yet, since none matches".to_owned());
    }

    let result = tokio::select! {
        biased;
        result = supervise(&post, sentries) => result,
        never = keep_looking(&post) => match never {},
    };
    if post.leaves_its_marks() && !post.wanted.borrow().is_empty() {
        say(
            session,
            "the pools stay marked, so their updates wait for the next guard; `mcmctl release --all` ends that"
                .to_owned(),
        );
    }
    result
}

fn say(session: &Session, message: String) {
    session.reporter.event(None, Event::Step { message });
}

fn names(pools: &[PoolId]) -> String {
    let names: Vec<String> = pools.iter().map(PoolId::to_string).collect();
    if names.is_empty() { "no pool".to_owned() } else { list_some(names.iter().map(String::as_str), NAMES_SHOWN) }
}

/// Takes the guard's Lease of every pool and marks them, or else leaves them all as they were.
async fn enlist<'a>(post: &'a Post<'a>, pools: Vec<PoolId>) -> Result<Vec<Sentry<'a>>, Problem> {
    let (session, take_over) = (&post.observer.session, post.orders.goal.take_over);
    let acquire = async |id: &PoolId| {
        let id = LeaseId::to_guard(id);
        let explain = |error| lease::explain(session, error);
        let replaces = match take_over {
            true => lease::read(session, &id).await.map_err(explain)?,
            false => lease::judge(session, &id, lease::DURATION).await.map_err(explain)?.unless_live(&id)?,
        };
        Lease::acquire(session, &id, &session.run_ids.issue(), replaces, take_over).await
    };
    let Some(acquired) = post.unless_ending(join_all(pools.iter().map(acquire))).await else { return Ok(Vec::new()) };
    if let Some(problem) = acquired.iter().find_map(|lease| lease.as_ref().err().cloned()) {
        join_all(acquired.into_iter().flatten().map(Lease::release)).await;
        return Err(problem);
    }
    // The line promises that an update can come from now on. A mark that fails is left to its sentry to report.
    let mark = |id| post.observer.pools.write_until_settled(id, marks::next_to_put_on);
    let marked = post.unless_ending(join_all(pools.iter().map(mark))).await;
    if marked.is_some_and(|marked| marked.iter().all(Result::is_ok)) && !pools.is_empty() {
        say(session, format!("guarding {}", names(&pools)));
    }
    let sentry = |(id, lease)| Sentry { post, id, lease };
    Ok(pools.into_iter().zip(acquired.into_iter().flatten()).map(sentry).collect())
}

async fn enlist_newcomers<'a>(post: &'a Post<'a>, pools: Vec<PoolId>) -> Result<Vec<Sentry<'a>>, Problem> {
    loop {
        match enlist(post, pools.clone()).await {
            Ok(sentries) => return Ok(sentries),
            Err(problem) => post.sit_out(None, problem).await?,
        }
    }
}

/// Keeps a sentry at each pool that is to be guarded, until the guard has to end and the last of them has left.
async fn supervise<'a>(post: &'a Post<'a>, first: Vec<Sentry<'a>>) -> Result<Exit, Problem> {
    let mut on_duty: BTreeSet<PoolId> = first.iter().map(|sentry| sentry.id.clone()).collect();
    let mut sentries: FuturesUnordered<_> = first.into_iter().map(Sentry::keep_watch).collect();
    let mut recruits = FuturesUnordered::new();
    let (mut trouble, mut last_busy) = (None, Instant::now());
    loop {
        tokio::select! {
            biased;
            Some(id) = sentries.next() => drop(on_duty.remove(&id)),
            Some(enlisted) = recruits.next() => match enlisted {
                Ok(enlisted) => sentries.extend(Vec::into_iter(enlisted).map(Sentry::keep_watch)),
                Err(problem) => trouble = trouble.or(Some(problem)),
            },
            () = sleep(ROUND) => {}
        }
        // A watch ends for good only if the server rejects it outright. A guard that cannot see its pools must not look as if it were at work.
        trouble = trouble.or_else(|| post.observer.pools.broken().map(Problem::from));
        if let Some(problem) = &trouble {
            post.end_with(problem.exit);
        }
        if post.queue.is_busy(&post.observer.pools.snapshot()) {
            last_busy = Instant::now();
        } else if post.is_once() && post.has_seen_an_update.get() && last_busy.elapsed() >= LULL {
            post.end_with(Exit::Done);
        }
        match post.ending() {
            Some(exit) if sentries.is_empty() && recruits.is_empty() => return trouble.map_or(Ok(exit), Err),
            Some(_) => {}
            None => recruits.extend(newcomers(post, &mut on_duty).map(|pools| enlist_newcomers(post, pools))),
        }
    }
}

/// Brings the list of the pools to guard up to date. Returns those that have no sentry yet, if there are any.
fn newcomers(post: &Post, on_duty: &mut BTreeSet<PoolId>) -> Option<Vec<PoolId>> {
    let mut wanted = post.orders.pools.among(&post.observer.pools.snapshot());
    wanted.retain(|id| on_duty.contains(id) || setup::is_guardable(post, id));
    let newcomers: Vec<PoolId> = wanted.iter().filter(|id| on_duty.insert((*id).clone())).cloned().collect();
    post.wanted.replace(wanted);
    Some(newcomers).filter(|newcomers| !newcomers.is_empty())
}

async fn keep_looking(post: &Post<'_>) -> Infallible {
    // With no pool at the start, preflight has loaded nothing.
    if post.wanted.borrow().is_empty() {
        setup::look_for_nodes(post).await;
    }
    loop {
        sleep(LOOK_AGAIN_EVERY).await;
        setup::look_again(post).await;
    }
}
