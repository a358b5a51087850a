//! Stands in for a cluster that has been given up, so that nothing waits for it a second time.

use std::rc::Rc;
use std::time::SystemTime;

use async_trait::async_trait;
use serde_json::Value;

use super::boundary::{Changes, Cluster, Page, Scope};
use super::connection::Connection;
use super::error::{ApiError, ApiResult, Fault};
use crate::model::request::Request;
use crate::model::values::Time;

/// Answers every request with the reason why it was given up.
pub struct OutOfReach(ApiError);

impl OutOfReach {
    pub fn connection(reason: String) -> Rc<Connection> {
        Connection::new(Rc::new(Self(ApiError::new(Fault::Rejected, reason))), 0, drop)
    }
}

#[async_trait(?Send)]
impl Cluster for OutOfReach {
    fn now(&self) -> Time {
        SystemTime::now().into()
    }

    async fn send(&self, _: &Request) -> ApiResult<Value> {
        Err(self.0.clone())
    }

    async fn list(&self, _: &Scope, _: Option<&str>) -> ApiResult<Page> {
        Err(self.0.clone())
    }

    async fn watch(&self, _: &Scope, _: u64) -> ApiResult<Changes> {
        Err(self.0.clone())
    }

    async fn document(&self, _: &str) -> ApiResult<Value> {
        Err(self.0.clone())
    }
}
