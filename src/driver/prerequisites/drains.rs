//! Turns `--drain` on for the commands that drain wherever they can.

use super::rights::{self, Right};
use crate::driver::observer::Observer;
use crate::model::pool::id::PoolId;

/// Loads the Pods beside the Nodes, which have to be loaded. Returns why the run cannot drain, if it cannot.
pub async fn prepare(observer: &Observer) -> Result<(), String> {
    if !observer.node_cluster.has_seen_nodes() {
        return Err("the pool's Nodes cannot be found".to_owned());
    }
    let denied = rights::missing(&observer.session.target, "", &Right::TO_DRAIN).await;
    if let Some(finding) = denied.into_iter().find(|finding| finding.stops) {
        return Err(finding.message);
    }
    observer.node_cluster.load_pods().await.map_err(|error| error.message)
}

/// Returns whether the run can drain these pools, and warns if it cannot.
pub async fn turn_on_if_possible(observer: &Observer, pools: &[PoolId]) -> bool {
    // Preflight says what is wrong with the Nodes.
    observer.load_nodes(pools).await.ok();
    let Err(why) = prepare(observer).await else { return true };
    observer
        .session
        .warn(None, format!("the drains are left to MCM, and no Pod is tried on a new machine first: {why}"));
    false
}
