//! Turns `--drain` on for the commands that drain wherever they can.

use super::rights::{self, Right};
use crate::driver::observer::Observer;

/// Loads the Pods beside the Nodes, which have to be loaded. Returns why the run cannot drain, if it cannot.
pub async fn prepare(observer: &Observer) -> Result<(), String> {
    if observer.nodes().is_none() {
        return Err("the pool's Nodes cannot be found".to_owned());
    }
    let denied = rights::missing(&observer.session.target, "", &Right::TO_DRAIN).await;
    if let Some(finding) = denied.into_iter().find(|finding| finding.stops) {
        return Err(finding.message);
    }
    observer.load_pods().await.map_err(|error| error.message)
}

/// What to tell the operator if [`prepare`] has failed for this reason.
pub fn warning(why: &str) -> String {
    format!("the drains are left to MCM, and no Pod is tried on a new machine first: {why}")
}
