//! Sends the patches that put a rollout's marks on Nodes, and take them off.

use futures::{StreamExt, stream};

use crate::cluster::error::{ApiError, Fault};
use crate::driver::observer::Observer;
use crate::model::objects::kind::Kind;
use crate::model::pool::id::PoolId;
use crate::model::request::Request;

const MARKS_AT_ONCE: usize = 4;

/// Returns an error if a patch has failed for a cause that is not its Node's alone.
///
/// A Node whose patch is refused, as by a webhook, is named, and is left out from then on.
pub async fn send(observer: &Observer, pool: &PoolId, requests: &[Request]) -> Option<ApiError> {
    send_while(observer, pool, requests, || true).await
}

pub async fn send_while(
    observer: &Observer,
    pool: &PoolId,
    requests: &[Request],
    is_wanted: impl Fn() -> bool,
) -> Option<ApiError> {
    let nodes = &observer.node_cluster.mirror;
    let send = async |request: &Request| {
        if !is_wanted() {
            return None;
        }
        let error = nodes.write(request).await.err()?;
        if error.is_stale() {
            nodes.reread(Kind::Node, &request.name).await.ok();
        } else if matches!(error.fault, Fault::Rejected | Fault::Forbidden) && !error.is_missing_right() {
            if nodes.leave_unmarked(&request.name) {
                observer
                    .session
                    .warn(Some(pool), format!("the marks of the Node {} stay as they are: {error}", request.name));
            }
            return None;
        }
        Some(error)
    };
    let errors = stream::iter(requests).map(send).buffer_unordered(MARKS_AT_ONCE);
    // A conflict says least of all.
    errors
        .fold(None, async |gravest: Option<ApiError>, error| {
            gravest.clone().filter(|known| !known.is_stale()).or(error).or(gravest)
        })
        .await
}
