//! The one watch loop. It watches again from where it was, and lists again when that is too long ago.

use std::time::Duration;

use futures::StreamExt;
use tokio::time::{Instant, sleep_until};

use super::boundary::{Change, Scope};
use super::connection::Connection;
use super::error::{ApiError, ApiResult, Fault};

/// The least time between two watches of a kind, so that a server which ends each at once is not hammered.
const REWATCH_PAUSE: Duration = Duration::from_millis(250);

pub enum News {
    Opened,
    Changed(Change),
    /// Everything up to this version has been told.
    Reached(u64),
    /// The watch has failed, and is tried again.
    Failed,
}

/// Watches the changes after `version` until that has failed for good. `relist` returns the version of its list.
pub async fn keep_watching(
    connection: &Connection,
    scope: &Scope,
    mut version: u64,
    relist: impl AsyncFn() -> ApiResult<u64>,
    mut hear: impl FnMut(News),
) -> ApiError {
    let mut backoff = connection.backoff();
    loop {
        let (started, from) = (Instant::now(), version);
        let ended = match watch_once(connection, scope, &mut version, &mut hear).await {
            Err(error) if error.fault == Fault::Expired => relist().await.map(|listed| version = listed),
            other => other.map_err(|error| error.during(format_args!("watch {}", scope.kind.plural()))),
        };
        // A watch that has brought events has worked, however it ended.
        if ended.is_ok() || version != from {
            backoff.reset();
        }
        let Err(error) = ended else {
            hear(News::Reached(version));
            sleep_until(started + REWATCH_PAUSE).await;
            continue;
        };
        hear(News::Failed);
        if let Err(error) = backoff.after_lapse(error).await {
            return error;
        }
    }
}

async fn watch_once(
    connection: &Connection,
    scope: &Scope,
    version: &mut u64,
    hear: &mut impl FnMut(News),
) -> ApiResult<()> {
    let mut changes = connection.cluster.watch(scope, *version).await?;
    hear(News::Opened);
    while let Some(change) = changes.next().await.transpose()? {
        *version = (*version).max(match &change {
            Change::Updated(object) | Change::Deleted(object) => object.meta().version,
            Change::Bookmark(bookmark) => *bookmark,
        });
        hear(News::Changed(change));
        hear(News::Reached(*version));
    }
    Ok(())
}
