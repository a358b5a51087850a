//! Looks at the Pods before a `scale` that shrinks. One that grows reads none.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use tokio::time::sleep;

use super::Scaling;
use crate::cluster::ApiResult;
use crate::driver::locate;
use crate::driver::observer::Observer;
use crate::driver::session::Session;
use crate::model::objects::Machine;
use crate::model::pool::PoolId;
use crate::model::problem::Problem;
use crate::plan::forecast::Question;
use crate::plan::run::sight::WITHOUT_DRAINS;
use crate::plan::scale::shrink::{self, Shrink};

const WRITES_AT_ONCE: usize = 8;

/// Assesses each of these pools that has a Node. The first that cannot shrink safely refuses the whole command.
pub async fn assess(session: &Session, ids: &[PoolId], scaling: &Scaling) -> Result<BTreeMap<PoolId, Shrink>, Problem> {
    let mut shrinks = BTreeMap::new();
    if ids.is_empty() || !scaling.looks_at_pods {
        return Ok(shrinks);
    }
    let observer = Observer::new(session, locate::load_pools(session).await?);
    locate::load_machines(&observer.pools, ids).await?;
    let has_nodes = |id: &&PoolId| observer.pools.view(id, |view| view.machines().any(Machine::has_node)) == Some(true);
    let ids: Vec<PoolId> = ids.iter().filter(has_nodes).cloned().collect();
    if ids.is_empty() {
        return Ok(shrinks);
    }

    if let Err(blindness) = observer.load_nodes_and_pods(&ids).await {
        session.refuse("nodes", blindness.problem().hint(WITHOUT_DRAINS), scaling.dry_run)?;
        return Ok(shrinks);
    }
    for id in ids {
        let assessed = observer.look(&id, |view, around| {
            let (nodes, pods) = around.current()?;
            let question =
                Question { view: view?, record: None, class: &Value::Null, nodes, pods, now: session.target.now() };
            Some(shrink::assess(&question, scaling.resize.replicas))
        });
        let mut shrink = assessed.ok_or_else(|| Problem::deleted(&id))?;
        shrink.refusal.take().map_or(Ok(()), Err)?;
        shrinks.insert(id, shrink);
    }
    Ok(shrinks)
}

/// Puts the chosen machines first in MCM's order, and gives it time to see that.
pub async fn steer(session: &Session, shrink: &Shrink) -> ApiResult<()> {
    let send = async |request| session.control.find(request).await.map(drop);
    stream::iter(&shrink.steering).map(send).buffer_unordered(WRITES_AT_ONCE).try_collect::<()>().await?;
    if !shrink.steering.is_empty() {
        sleep(shrink::NEW_ORDER_WAIT).await;
    }
    Ok(())
}
