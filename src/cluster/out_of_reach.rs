//! Stands in for a cluster that has been given up, so that nothing waits for it a second time.

use std::cell::Cell;
use std::time::SystemTime;

use async_trait::async_trait;
use serde_json::Value;

use super::boundary::{Changes, Cluster, Page, Scope};
use super::error::{ApiError, ApiResult, Fault};
use crate::model::request::Request;
use crate::model::values::Time;

/// Answers every request with the reason why it was given up.
pub struct OutOfReach {
    pub reason: String,
    was_needed: Cell<bool>,
}

impl OutOfReach {
    pub fn because(reason: String) -> Self {
        Self { reason, was_needed: Cell::new(false) }
    }

    /// Whether anything has asked for the cluster, and so may have failed for want of it.
    pub fn was_needed(&self) -> bool {
        self.was_needed.get()
    }

    fn refusal(&self) -> ApiError {
        self.was_needed.set(true);
        ApiError::new(Fault::Rejected, &self.reason)
    }
}

#[async_trait(?Send)]
impl Cluster for OutOfReach {
    fn now(&self) -> Time {
        SystemTime::now().into()
    }

    async fn send(&self, _: &Request) -> ApiResult<Value> {
        Err(self.refusal())
    }

    async fn list(&self, _: &Scope, _: Option<&str>) -> ApiResult<Page> {
        Err(self.refusal())
    }

    async fn watch(&self, _: &Scope, _: u64) -> ApiResult<Changes> {
        Err(self.refusal())
    }

    async fn document(&self, _: &str) -> ApiResult<Value> {
        Err(self.refusal())
    }
}
