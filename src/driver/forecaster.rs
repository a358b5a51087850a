//! Reads what the forecast needs, with no right but to list.

use std::collections::BTreeSet;

use serde_json::Value;

use super::observer::Observer;
use crate::driver::rollout::evictions::read_controllers;
use crate::model::forecast::Forecast;
use crate::model::objects::Kind;
use crate::model::pods::WorkloadId;
use crate::model::pool::PoolId;
use crate::model::request::Request;
use crate::model::stored::record::Record;
use crate::plan::forecast::{self, Question};

/// A Deployment beyond these, or one that cannot be read, is taken to have the default strategy.
const MOST_DEPLOYMENTS_READ: usize = 500;

/// `None` if the pool's Nodes or the Pods cannot be read. For the meaning of `record`, see [`Question`].
pub async fn forecast(observer: &Observer, id: &PoolId, record: Option<&Record>) -> Option<Forecast> {
    let session = &observer.session;
    observer.node_cluster.list_pods().await;
    observer.node_cluster.look(|_, pods| pods.last_seen().map(drop))?;

    let own_class = || observer.pools.view(id, |view| view.template().class().to_owned());
    let class_name = record.map(|record| record.target.template.class().to_owned()).or_else(own_class)?;
    let class = session.control.find(&Request::get(Kind::Class, &id.place.namespace, &class_name)).await;
    let class = class.ok().flatten().unwrap_or_default();

    let never_surged = deployments_that_never_surge(observer, id, record).await;
    observer.look(id, |view, around| {
        let (nodes, pods) = around.last_seen()?;
        let question = Question { view: view?, record, class: &class, nodes, pods, now: session.target.now() };
        Some(forecast::forecast(&question, &never_surged))
    })
}

async fn deployments_that_never_surge(
    observer: &Observer,
    id: &PoolId,
    record: Option<&Record>,
) -> BTreeSet<WorkloadId> {
    let requests = observer.look(id, |view, around| {
        let ((nodes, pods), now) = (around.last_seen()?, observer.session.target.now());
        let question = Question { view: view?, record, class: &Value::Null, nodes, pods, now };
        let names: BTreeSet<_> =
            forecast::surge_candidates(&question).filter_map(|pod| pod.shape.workload.as_ref()).collect();
        Some(Vec::from_iter(
            names.iter().take(MOST_DEPLOYMENTS_READ).filter_map(|name| Some((name.id(), name.read()?))),
        ))
    });
    let readings = read_controllers(&observer.session.target, &requests.unwrap_or_default()).await;
    readings.into_iter().filter_map(|(id, reading)| (reading?.surge == 0).then_some(id)).collect()
}
