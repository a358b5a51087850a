//! What every part of a command shares: its connections, its namespace and where it reports to.

use std::rc::Rc;

use async_trait::async_trait;

use super::check::Checker;
use super::notices::{Notice, Notices};
use super::reporter::Reporter;
use super::run_ids::RunIds;
use super::signals::Signals;
use super::user::User;
use crate::cluster::Connection;
use crate::model::event::{Event, Finding};
use crate::model::pool::{Place, PoolId};
use crate::model::problem::Problem;
use crate::plan::goal::Goal;

/// Finds the cluster that has a namespace's Nodes.
#[async_trait(?Send)]
pub trait Targets {
    /// Reads the kubeconfig, and sends no request.
    async fn of(&self, namespace: &str) -> Result<Rc<Connection>, Problem>;
}

/// What one command works with.
#[derive(Clone)]
pub struct Session {
    pub control: Rc<Connection>,
    /// The cluster that the Nodes are in, which may be the same.
    pub target: Rc<Connection>,
    /// There if the user has named a target cluster. Only [`Self::in_namespace`] then gives a session its `target`.
    pub targets: Option<Rc<dyn Targets>>,
    pub context: String,
    pub server: String,
    pub namespace: String,
    pub reporter: Rc<dyn Reporter>,
    pub signals: Signals,
    pub run_ids: RunIds,
    pub user: User,
    pub notices: Rc<Notices>,
    pub simulated: bool,
    /// A simulation has none, since the operator's check must not run for machines that do not exist.
    pub checker: Option<Rc<dyn Checker>>,
}

impl Session {
    /// The session of one namespace, with a connection of its own to the cluster that has its Nodes.
    pub async fn in_namespace(&self, namespace: &str) -> Result<Self, Problem> {
        let target = match &self.targets {
            Some(targets) => targets.of(namespace).await?,
            None => self.target.clone(),
        };
        Ok(Self { target, namespace: namespace.to_owned(), ..self.clone() })
    }

    /// Where the pools are that the command names.
    pub fn place(&self) -> Place {
        Place::new(&self.server, &self.namespace)
    }

    /// States where the run is about to write.
    pub fn announce(&self) {
        let (context, server, namespace) = (self.context.clone(), self.server.clone(), self.namespace.clone());
        self.report(None, Event::Connected { context, server, namespace });
    }

    /// Reports an event about a pool or, with none, about this session's namespace.
    pub fn report(&self, pool: Option<&PoolId>, event: Event) {
        match pool {
            Some(_) => self.reporter.event(pool, event),
            None => self.reporter.namespace_event(&self.namespace, event),
        }
    }

    pub fn warn(&self, pool: Option<&PoolId>, message: String) {
        self.report(pool, Event::Warning { message });
    }

    pub fn say(&self, pool: Option<&PoolId>, message: String) {
        self.reporter.event(pool, Event::Step { message });
    }

    pub fn notify(&self, goal: &Goal, pool: &PoolId, notice: Notice) {
        self.notices.send(&self.reporter, self.checker.clone(), goal, pool, notice);
    }

    /// Gives the notices that are left a little time before mcmctl ends.
    pub async fn finish_notices(&self) {
        self.notices.finish(self.reporter.as_ref(), self.signals.first().is_some()).await;
    }

    /// Ends preflight with this problem. A dry run says that a real one would stop, and goes on.
    pub fn refuse(&self, check: &'static str, problem: Problem, dry_run: bool) -> Result<(), Problem> {
        let finding =
            Finding { ends_run: !dry_run, ..Finding::stop(check, problem.message.clone(), problem.hints.join("; ")) };
        self.report(None, Event::Finding(finding));
        if dry_run { Ok(()) } else { Err(problem) }
    }
}
