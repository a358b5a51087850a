//! Finds and loads the pools that `status` is asked about.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::status::load_surroundings;
use crate::cluster::Scope;
use crate::cluster::error::ApiResult;
use crate::driver::locate;
use crate::driver::observer::Observer;
use crate::driver::session::Session;
use crate::model::objects::kind::Kind;
use crate::model::objects::object::Object;
use crate::model::pool::id::{PoolId, PoolName};
use crate::model::problem::Problem;
use crate::model::values::selector::Selector;

/// Some pools of one namespace, loaded with their Machines and with what explains their waits.
pub struct Selection {
    pub observer: Rc<Observer>,
    pub ids: Vec<PoolId>,
}

impl Selection {
    /// The pools in the order in which they were named, each once.
    pub async fn named(session: &Session, subjects: &[PoolName]) -> Result<Self, Problem> {
        let observer = Observer::new(session, locate::load_pools(session).await?);
        let mut ids = Vec::new();
        for name in subjects {
            let id = locate::resolve(&observer.pools.snapshot(), &session.namespace, name)?;
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
        locate::load_machines(&observer.pools, &ids).await?;
        load_surroundings(&observer, &ids).await;
        Ok(Self { observer, ids })
    }

    pub async fn matching(session: &Session, selector: &Selector) -> Result<Self, Problem> {
        let observer = Observer::new(session, locate::load_pools(session).await?);
        let ids = locate::select(&observer.pools.snapshot(), selector);
        locate::load_machines(&observer.pools, &ids).await?;
        load_surroundings(&observer, &ids).await;
        Ok(Self { observer, ids })
    }
}

/// The namespaces that have a pool whose labels match.
pub async fn namespaces(session: &Session, selector: &Selector) -> ApiResult<BTreeSet<String>> {
    let mut namespaces = BTreeSet::new();
    for kind in [Kind::Deployment, Kind::Set] {
        let take = |_, page: Vec<Object>| {
            let pools = page.iter().map(Object::meta).filter(|meta| kind != Kind::Set || meta.controller().is_none());
            namespaces.extend(pools.map(|meta| meta.namespace.clone()));
        };
        session.control.list_pages(&Scope::all(kind, "").matching(selector.clone()), take).await?;
    }
    Ok(namespaces)
}
