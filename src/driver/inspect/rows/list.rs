//! The rows of `get`, once.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep_until};

use super::health::{Course, Why};
use super::packed;
use super::row::{Doubts, Query, Row, look_at};
use crate::driver::inspect::status::{CONTROLLER_WAIT, about_pods_that_are_out};
use crate::driver::locate;
use crate::driver::observer::Observer;
use crate::driver::session::Session;
use crate::model::pool::PoolId;
use crate::model::problem::Problem;
use crate::plan::diagnose::{PATIENCE, Reason};

/// The pause between two looks doubles. Most doubts have passed by the second look.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const NAMESPACES_AT_ONCE: usize = 4;

/// The pools by namespace and name, or in the order in which they were named. Those that are well are among them.
pub async fn list(session: &Session, query: &Query) -> Result<Vec<Row>, Problem> {
    // A controller at its rate limit can be silent for seconds, and `--problems` may wake someone up.
    let patience = if query.problems_only { PATIENCE } else { CONTROLLER_WAIT };
    let mut doubts = Doubts::new(patience);
    let mut rows = look(session, query, query.namespace(session)).await?;
    if query.selector.is_empty() {
        let namespaces: BTreeSet<&str> = rows.iter().map(|row| row.summary.namespace.as_str()).collect();
        locate::check_choice(session, &query.namespaces, &Vec::from_iter(namespaces))?;
    }
    rows.retain(|row| query.namespaces.stage_of(&row.summary.namespace).is_some());
    let mut doubtful = namespaces_in_doubt(&mut rows, &mut doubts);
    let (limit, mut pause) = (Instant::now() + patience, FIRST_PAUSE);
    while !doubtful.is_empty() && Instant::now() < limit {
        sleep_until(limit.min(Instant::now() + pause)).await;
        pause = LONGEST_PAUSE.min(2 * pause);
        let looks = stream::iter(&doubtful).map(|namespace| look(session, query, namespace));
        let mut fresh = looks.buffered(NAMESPACES_AT_ONCE).try_concat().await?;
        rows.retain(|row| !doubtful.contains(&row.summary.namespace));
        doubtful = namespaces_in_doubt(&mut fresh, &mut doubts);
        rows.append(&mut fresh);
    }
    if !query.everywhere {
        add_what_pods_show(session, &mut rows).await?;
    }
    if query.names.is_empty() {
        rows.sort_by(|a, b| (&a.summary.namespace, &a.summary.id).cmp(&(&b.summary.namespace, &b.summary.id)));
        rows.sort_by_key(|row| query.namespaces.stage_of(&row.summary.namespace));
    }
    Ok(rows)
}

/// Pods can break on a canary that awaits approval. They are read for one namespace only, and only if they can be.
async fn add_what_pods_show(session: &Session, rows: &mut [Row]) -> Result<(), Problem> {
    let mut stopped: Vec<&mut Row> = rows.iter_mut().filter(|row| row.has_unwatched_pods).collect();
    let ids: Vec<PoolId> = stopped.iter().map(|row| row.summary.id.clone()).collect();
    if ids.is_empty() {
        return Ok(());
    }
    let observer = Observer::new(session, locate::load_pools(session).await?);
    locate::load_machines(&observer.pools, &ids).await?;
    if observer.load_nodes(&ids).await.is_ok() {
        observer.node_cluster.list_pods().await;
    }
    for row in &mut stopped {
        if let Some((pods, message)) =
            about_pods_that_are_out(&observer, &row.summary.id).zip(row.health.message.as_mut())
        {
            *message = format!("{message}; {pods}");
        }
        let causes = observer.causes(&row.summary.id, false);
        let of_pods = causes.into_iter().find(|cause| cause.reason == Reason::WorkloadNotReady);
        if let Some((cause, message)) = of_pods.zip(row.health.message.as_mut()) {
            *message = format!("{}; {message}", cause.message);
            if !matches!(row.health.reason, Some(Why::Rollout(Course::Failed | Course::Blocked | Course::PodsOut))) {
                row.health.reason = Some(Why::Diagnosis(cause.reason));
            }
        }
    }
    Ok(())
}

fn namespaces_in_doubt(rows: &mut [Row], doubts: &mut Doubts) -> BTreeSet<String> {
    rows.iter_mut().filter_map(|row| (!doubts.settle(row)).then(|| row.summary.namespace.clone())).collect()
}

async fn look(session: &Session, query: &Query, namespace: &str) -> Result<Vec<Row>, Problem> {
    if query.names.is_empty() {
        return Ok(look_at(session, packed::pools(session, namespace, &query.selector).await?).await);
    }
    let mirror = locate::load_pools(session).await?;
    let ids = query.choose(&mirror.snapshot())?;
    locate::load_machines(&mirror, &ids).await?;
    let snapshot = Rc::new(mirror.snapshot().clone());
    Ok(look_at(session, ids.into_iter().map(|id| (snapshot.clone(), id))).await)
}
