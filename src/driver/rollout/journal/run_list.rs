//! Where a pool's last runs are kept: in an annotation of a Lease that nobody holds.
//!
//! On the deployment, MCM would copy the list to the sets, and each entry would disturb the guarded writes of a run.
//! Leases are the one other kind that the documented roles let an operator write and a reader read.

use serde::Deserialize;
use serde_json::json;

use crate::cluster::{ApiError, ApiResult, Connection, Fault};
use crate::driver::rollout::lease;
use crate::model::objects::{Kind, Meta, Owner, keys};
use crate::model::pool::{PoolId, PoolView};
use crate::model::request::Request;
use crate::model::stored::runs::Runs;

#[derive(Clone, PartialEq)]
pub struct RunList {
    pub pool: PoolId,
    /// The name that a bare pool has had before, under which runs may still be kept.
    former: Option<PoolId>,
    /// The object with which the garbage collector is to delete the list.
    owner: Option<Owner>,
}

/// One Lease as it was read.
struct Stored {
    meta: Meta,
    runs: Runs,
}

impl RunList {
    pub fn of(view: &PoolView) -> Self {
        let predecessor = view.deployment.is_none().then(|| view.history().ok()?.predecessor).flatten();
        let former = predecessor.filter(|name| !view.snapshot.sets.contains_key(name));
        // A bare pool in mid-rollout has no object that is sure to last.
        let owner = view.bare().is_none().then(|| Owner {
            controller: false,
            block_owner_deletion: false,
            ..view.head.meta.as_owner(view.head.kind)
        });
        Self { pool: view.identity(), former: former.map(|name| view.id.renamed(&name)), owner }
    }

    /// This list, for a pool that had the `earlier` one when the run began.
    pub fn after(self, earlier: &Self) -> Self {
        let former = if self.pool == earlier.pool { self.former } else { Some(earlier.pool.clone()) };
        Self { former, ..self }
    }

    pub async fn read(&self, control: &Connection) -> ApiResult<Runs> {
        let what = format!("read the runs of {}", self.pool);
        Ok(together(&control.retrying(what, async || self.read_both(control).await).await?))
    }

    /// One attempt. It fails with a conflict if another run has written in between.
    pub async fn update(&self, control: &Connection, change: impl FnOnce(&mut Runs)) -> ApiResult<()> {
        let stored = self.read_both(control).await?;
        let mut runs = together(&stored);
        change(&mut runs);
        let owners = Vec::from_iter(&self.owner);
        let mut lease = json!({"metadata": {"annotations": {keys::RUNS: runs.encode()}, "ownerReferences": owners}});
        let [current, former] = stored;
        let request = match current {
            Some(current) => Request::merge_if_unchanged(Kind::Lease, &current.meta, lease),
            None => {
                lease["metadata"]["name"] = json!(lease_name(&self.pool));
                Request::create(Kind::Lease, &self.pool.place.namespace, lease)
            }
        };
        control.cluster.send(&request).await?;
        if let Some(former) = former {
            control.cluster.send(&Request::delete(Kind::Lease, &former.meta, "Background")).await?;
        }
        Ok(())
    }

    async fn read_both(&self, control: &Connection) -> ApiResult<[Option<Stored>; 2]> {
        let former = match self.former.as_ref().filter(|former| **former != self.pool) {
            Some(former) => read_one(control, former).await?,
            None => None,
        };
        Ok([read_one(control, &self.pool).await?, former])
    }
}

fn together([current, former]: &[Option<Stored>; 2]) -> Runs {
    let mut runs = current.as_ref().map(|current| current.runs.clone()).unwrap_or_default();
    if let Some(former) = former {
        runs.absorb(former.runs.clone());
    }
    runs
}

fn lease_name(pool: &PoolId) -> String {
    lease::name_for(&format!("runs-{}", pool.kind.short()), pool)
}

/// A list that cannot be read is an error, so that nothing is ever written over it.
async fn read_one(control: &Connection, pool: &PoolId) -> ApiResult<Option<Stored>> {
    let (namespace, name) = (&pool.place.namespace, lease_name(pool));
    let lease = match control.cluster.send(&Request::get(Kind::Lease, namespace, &name)).await {
        Err(error) if error.fault == Fault::NotFound => return Ok(None),
        other => other?,
    };
    let meta = Meta::deserialize(&lease["metadata"]).unwrap_or_default();
    let runs = meta.annotation(keys::RUNS).map(Runs::open).transpose().map_err(|cause| {
        let way_out = format!("to start a new one: `kubectl -n {namespace} delete lease {name}`");
        ApiError::new(Fault::Rejected, format!("the list {cause}; {way_out}"))
    })?;
    Ok(Some(Stored { meta, runs: runs.unwrap_or_default() }))
}
