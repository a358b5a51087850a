//! What a command can see: the pools, their Nodes, and the budgets that block drains.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Progress, Session, budgets};
use crate::cluster::error::ApiResult;
use crate::cluster::mirror::Mirror;
use crate::cluster::task::Task;
use crate::model::kind::Kind;
use crate::model::pool::PoolId;
use crate::model::selector::Selector;
use crate::model::view::PoolView;
use crate::plan::diagnose::{Budgets, Cause, PATIENCE, Reason, Surroundings, diagnose, is_neglected};
use crate::plan::rules::Rules;

/// A drain that has lasted this long makes it worth asking which budgets block it; and so often again.
const BUDGET_PERIOD: Duration = Duration::from_secs(30);

pub struct Scene {
    pub session: Session,
    pub pools: Rc<Mirror>,
    nodes: RefCell<Option<Rc<Mirror>>>,
    /// Whether this run may mark the Nodes.
    pub marks_nodes: Cell<bool>,
    /// How many pools this run is driving at the moment.
    pub lanes: Cell<u32>,
    budgets: RefCell<Budgets>,
    budgets_read: Cell<Option<Instant>>,
    neglected: RefCell<BTreeMap<PoolId, (u64, Instant)>>,
    watches: RefCell<Vec<Task>>,
}

impl Scene {
    pub fn new(session: &Session, pools: Rc<Mirror>) -> Rc<Self> {
        Rc::new(Self {
            session: session.clone(),
            pools,
            nodes: RefCell::default(),
            marks_nodes: Cell::new(false),
            lanes: Cell::new(0),
            budgets: RefCell::default(),
            budgets_read: Cell::new(None),
            neglected: RefCell::default(),
            watches: RefCell::default(),
        })
    }

    pub fn nodes(&self) -> Option<Rc<Mirror>> {
        self.nodes.borrow().clone()
    }

    /// Lists the Nodes, and keeps them if they are these pools'. Returns whether they are.
    pub async fn load_nodes(&self, pools: &[PoolId]) -> ApiResult<bool> {
        let nodes = Mirror::new(&self.session.target, "");
        nodes.load(Kind::Node, Selector::default()).await?;
        let (mut joined, mut matched) = (false, false);
        for id in pools {
            self.pools.view(id, |view| {
                joined |= view.counts().available > 0;
                matched |= view.machines().any(|machine| nodes.snapshot().node_of(machine).is_some());
            });
        }
        // With no healthy machine there is nothing to tell by.
        let ours = matched || !joined;
        self.nodes.replace(ours.then_some(nodes));
        Ok(ours)
    }

    /// Starts watching what has been loaded, and sits out outages from now on.
    pub fn follow(&self, nodes_too: bool) {
        self.session.control.be_patient();
        self.session.target.be_patient();
        let nodes = self.nodes().filter(|_| nodes_too);
        self.watches.borrow_mut().extend(self.pools.follow().into_iter().chain(nodes.iter().flat_map(Mirror::follow)));
    }

    /// Reads the budgets if the Nodes are known. Without the right to, causes go unnamed.
    pub async fn load_budgets(&self) {
        self.budgets_read.set(Some(Instant::now()));
        if self.nodes().is_some()
            && let Ok(budgets) = budgets::blocking(&self.session.target).await
        {
            self.budgets.replace(budgets);
        }
    }

    pub async fn load_budgets_for_slow_drains(&self, id: &PoolId) {
        let now = self.session.control.now();
        let slow = self.pools.view(id, |view| {
            let mut began =
                view.sets.iter().flat_map(|set| set.members.leaving()).filter_map(|machine| machine.meta.deleted);
            began.any(|began| now.since(began) >= BUDGET_PERIOD)
        });
        if slow == Some(true) && self.budgets_read.get().is_none_or(|read| read.elapsed() >= BUDGET_PERIOD) {
            self.load_budgets().await;
        }
    }

    /// Reads the pool, or `None` if it is gone, together with its surroundings.
    pub fn look<T>(&self, id: &PoolId, read: impl FnOnce(Option<&PoolView>, Surroundings) -> T) -> T {
        let (pools, nodes, budgets) = (self.pools.snapshot(), self.nodes(), self.budgets.borrow());
        let nodes = nodes.as_ref().map(|nodes| nodes.snapshot());
        read(PoolView::of(&pools, id).as_ref(), Surroundings { nodes: nodes.as_deref(), budgets: Some(&budgets) })
    }

    /// What the pool is waiting for. `overdue` says that the controller has had time to act.
    pub fn causes(&self, id: &PoolId, overdue: bool) -> Vec<Cause> {
        let causes = self.look(id, |view, around| {
            let rules = Rules::new(view?, view?.record).ok()?;
            Some(diagnose(view?, &rules, around, overdue, self.session.control.now()))
        });
        causes.unwrap_or_default()
    }

    /// Whether the controller has left the pool unattended, without a sign of life, for longer than it ever needs.
    fn is_overdue(&self, id: &PoolId) -> bool {
        let signs_of_life = self.pools.view(id, |view| {
            let unseen = view.deployment.is_some_and(|live| !live.is_held() && !live.is_observed());
            let observed = view.sets.iter().filter_map(|set| set.set.status()["observedGeneration"].as_u64());
            (unseen || view.sets.iter().copied().any(is_neglected)).then(|| observed.sum::<u64>())
        });
        let mut neglected = self.neglected.borrow_mut();
        let before = neglected.remove(id);
        let Some(signs) = signs_of_life.flatten() else { return false };
        let since = before.filter(|(earlier, _)| *earlier == signs).map_or_else(Instant::now, |(_, since)| since);
        neglected.insert(id.clone(), (signs, since));
        since.elapsed() >= PATIENCE
    }

    pub fn progress(&self, id: &PoolId, by_choice: Option<&str>) -> Option<Progress> {
        let (counts, bounds) =
            self.pools.view(id, |view| Some((view.counts(), Rules::new(view, view.record).ok()?.bounds)))??;
        let causes = self.causes(id, self.is_overdue(id));
        let grave = causes.first().filter(|cause| cause.reason < Reason::NodeNotReady);
        let trouble = grave.map(|cause| format!("{:?} {:?}", cause.reason, cause.machines));
        let awaited = match (grave, by_choice, causes.first()) {
            (Some(cause), ..) | (None, None, Some(cause)) => cause.message.clone(),
            (None, Some(choice), _) => choice.to_owned(),
            (None, None, None) => "waiting for the controller".to_owned(),
        };
        Some(Progress { counts, bounds, awaited, trouble, time_left: None })
    }
}
