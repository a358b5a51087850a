//! The rows of `get`.

use std::collections::BTreeMap;

use super::summary::{Leases, Summary, summarise};
use crate::cluster::Scope;
use crate::driver::locate;
use crate::driver::session::Session;
use crate::model::objects::kind::Kind;
use crate::model::pool::id::{Place, PoolId, PoolName};
use crate::model::pool::snapshot::Snapshot;
use crate::model::pool::view::PoolView;
use crate::model::problem::Problem;
use crate::model::values::selector::Selector;

/// The pools of the session's namespace, or of all, by namespace and name.
pub async fn list(
    session: &Session,
    everywhere: bool,
    selector: &Selector,
    names: &[PoolName],
) -> Result<Vec<Summary>, Problem> {
    let (connection, namespace) = (&session.control, if everywhere { "" } else { &session.namespace });
    let empty = |namespace: &String| Snapshot::at(Place::new(&session.server, namespace));
    let mut snapshots: BTreeMap<String, Snapshot> = BTreeMap::new();
    for kind in [Kind::Deployment, Kind::Set, Kind::Machine] {
        for object in connection.list(&Scope::all(kind, namespace)).await? {
            snapshots.entry(object.meta().namespace.clone()).or_insert_with_key(empty).update(
                kind,
                object,
                connection.now(),
            );
        }
    }
    if !names.is_empty() {
        snapshots.entry(session.namespace.clone()).or_insert_with_key(empty);
    }
    let mut rows = Vec::new();
    for (namespace, snapshot) in &snapshots {
        let ids: Vec<PoolId> = if names.is_empty() {
            locate::select(snapshot, selector)
        } else {
            names.iter().map(|name| locate::resolve(snapshot, namespace, name)).collect::<Result<_, _>>()?
        };
        for id in ids {
            let Some(view) = PoolView::of(snapshot, &id) else { continue };
            let leases = Leases::read(session, Leases::wanted(&view)).await;
            rows.push(summarise(&view, &leases, connection.now()));
        }
    }
    Ok(rows)
}
