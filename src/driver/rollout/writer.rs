//! Sends the writes that the planner has decided on, and never sends one twice.

use std::time::Duration;

use futures::{StreamExt, stream};

use crate::cluster::{ApiError, ApiResult, Backoff, Fault, Mirror};
use crate::model::request::Request;

const WRITES_AT_ONCE: usize = 8;
/// A write that the server accepts this often in a row is not having its effect.
const MOST_REPEATS: u32 = 10;

pub struct Writer<'a> {
    backoff: Backoff<'a>,
    /// The last write that landed, and how often it has been repeated.
    last_write: Option<(Request, u32)>,
}

impl<'a> Writer<'a> {
    pub fn new(pools: &'a Mirror) -> Self {
        Self { backoff: pools.connection.backoff(), last_write: None }
    }

    /// For how long writes have been failing.
    pub fn failing_for(&self) -> Duration {
        self.backoff.lasted()
    }

    pub fn forget_failures(&mut self) {
        self.backoff.reset();
    }

    /// Waits after a write that someone else has sent, or gives the error back.
    pub async fn sit_out(&mut self, error: ApiError) -> ApiResult<()> {
        self.backoff.after_write(error).await
    }

    /// Returns whether every write landed. What did not is read again, and left to the next plan: by then the same
    /// write may no longer be the right one, and one whose reply was lost may have landed after all.
    pub async fn write(&mut self, mirror: &Mirror, requests: &[Request]) -> ApiResult<bool> {
        let send = async |request| mirror.write(request).await.err().map(|error| (request, error));
        let results: Vec<_> = stream::iter(requests).map(send).buffer_unordered(WRITES_AT_ONCE).collect().await;
        let failures: Vec<(&Request, ApiError)> = results.into_iter().flatten().collect();
        if failures.is_empty() {
            self.backoff.reset();
            return self.note_landed(&requests[0]).map(|()| true);
        }
        let (_, gravest) = failures.iter().find(|(_, error)| !error.is_stale()).unwrap_or(&failures[0]);
        self.backoff.after_write(gravest.clone()).await?;
        for (request, _) in &failures {
            mirror.reread(request.kind, &request.name).await?;
        }
        Ok(false)
    }

    fn note_landed(&mut self, request: &Request) -> ApiResult<()> {
        match &mut self.last_write {
            Some((last, repeats)) if last == request => *repeats += 1,
            other => *other = Some((request.clone(), 0)),
        }
        if self.last_write.take_if(|(_, repeats)| *repeats >= MOST_REPEATS).is_some() {
            let cause = "the server accepts the change and drops it, as an older CRD or a mutating webhook would";
            return Err(ApiError::new(Fault::Rejected, cause).during(request));
        }
        Ok(())
    }
}
