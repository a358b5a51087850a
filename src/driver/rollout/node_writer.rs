//! The one writer of a pool's Nodes: their marks, which go on beside the loop, and their cordons.

use std::cell::Cell;
use std::rc::Rc;

use futures::{StreamExt, stream};

use super::writer::Writer;
use crate::cluster::{ApiError, ApiResult, Fault, Mirror, Scope};
use crate::driver::observer::Observer;
use crate::model::objects::Kind;
use crate::model::pool::{PoolId, PoolView};
use crate::model::request::Request;
use crate::plan::marks;

const MARKS_A_PASS: usize = 256;
const MARKS_AT_ONCE: usize = 4;

pub struct NodeWriter {
    observer: Rc<Observer>,
    /// The pool as it was named, for warnings.
    label: PoolId,
    /// A patch may have landed that the Nodes' snapshot does not show.
    pub doubt: Cell<bool>,
}

/// What one pass over the marks has come to.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    NothingToDo,
    Done,
    MoreToDo,
    Failed,
}

impl NodeWriter {
    pub fn new(observer: &Rc<Observer>, label: &PoolId) -> Rc<Self> {
        Rc::new(Self { observer: observer.clone(), label: label.clone(), doubt: Cell::new(false) })
    }

    fn nodes(&self) -> &Mirror {
        &self.observer.node_cluster.mirror
    }

    /// Cordons or uncordons. Unlike a mark, that has to land. Returns whether all of it has.
    pub async fn write_cordons(&self, writer: &mut Writer<'_>, requests: &[Request]) -> ApiResult<bool> {
        writer.write(self.nodes(), requests).await
    }

    /// Puts on the marks that are missing, for as long as that `is_wanted`.
    pub async fn mark(&self, id: &PoolId, is_wanted: impl Fn() -> bool) -> Pass {
        let missing = |view: &PoolView| marks::during(view, &self.nodes().snapshot()).take(MARKS_A_PASS).collect();
        let requests: Vec<Request> = self.observer.pools.view(id, missing).unwrap_or_default();
        match (self.send_if_allowed(&requests, is_wanted).await, requests.len()) {
            (Some(_), _) => Pass::Failed,
            (None, 0) => Pass::NothingToDo,
            (None, MARKS_A_PASS) => Pass::MoreToDo,
            (None, _) => Pass::Done,
        }
    }

    pub async fn unmark(&self, id: &PoolId) {
        let nodes = self.nodes();
        let mut backoff = nodes.connection.backoff();
        // A Node that has refused a mark may still have one from before.
        nodes.try_all_marks_again();
        while self.observer.marks_nodes.get() && self.observer.node_cluster.has_seen_nodes() {
            let listed =
                if self.doubt.take() { nodes.relist(&Scope::all(Kind::Node, "")).await.map(drop) } else { Ok(()) };
            let left = |view: &PoolView| marks::undone(view, &nodes.snapshot()).take(MARKS_A_PASS).collect();
            let requests: Vec<Request> = self.observer.pools.view(id, left).unwrap_or_default();
            let result = match listed {
                Ok(()) if requests.is_empty() => return,
                Ok(()) => match self.send_if_allowed(&requests, || true).await {
                    Some(error) => backoff.after_write(error).await,
                    None => {
                        backoff.reset();
                        Ok(())
                    }
                },
                failed => failed,
            };
            if let Err(error) = result {
                return self.warn(format!("some Nodes keep the rollout's marks: {error}"));
            }
        }
    }

    /// A run that may not patch Nodes goes on without marks.
    async fn send_if_allowed(&self, requests: &[Request], is_wanted: impl Fn() -> bool) -> Option<ApiError> {
        let error = self.send_marks(requests, is_wanted).await?;
        self.doubt.update(|doubt| doubt || error.may_pass());
        if error.fault == Fault::Forbidden && self.observer.marks_nodes.replace(false) {
            self.warn(format!("going on without Node marks: {error}"));
        }
        Some(error)
    }

    /// Returns an error if a patch has failed for a cause that is not its Node's alone.
    ///
    /// A Node whose patch is refused, as by a webhook, is named, and is left out from then on.
    pub async fn send_marks(&self, requests: &[Request], is_wanted: impl Fn() -> bool) -> Option<ApiError> {
        let nodes = self.nodes();
        let send = async |request: &Request| {
            let error = nodes.write(Some(request).filter(|_| is_wanted())?).await.err()?;
            if error.is_stale() {
                nodes.reread(Kind::Node, &request.name).await.ok();
            } else if matches!(error.fault, Fault::Rejected | Fault::Forbidden) && !error.is_missing_right() {
                if nodes.leave_unmarked(&request.name) {
                    self.warn(format!("the marks of the Node {} stay as they are: {error}", request.name));
                }
                return None;
            }
            Some(error)
        };
        let errors: Vec<_> = stream::iter(requests).map(send).buffer_unordered(MARKS_AT_ONCE).collect().await;
        // A conflict says least of all.
        errors.into_iter().flatten().min_by_key(ApiError::is_stale)
    }

    fn warn(&self, message: String) {
        self.observer.session.warn(Some(&self.label), message);
    }
}
