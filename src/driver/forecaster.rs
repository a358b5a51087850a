//! Reads what the forecast needs, with no right but to list.

use super::observer::Observer;
use crate::model::forecast::Forecast;
use crate::model::objects::Kind;
use crate::model::pool::PoolId;
use crate::model::request::Request;
use crate::model::stored::record::Record;
use crate::plan::forecast::{self, Question};

/// `None` if the pool's Nodes or the Pods cannot be read. For the meaning of `record`, see [`Question`].
pub async fn forecast(observer: &Observer, id: &PoolId, record: Option<&Record>) -> Option<Forecast> {
    let session = &observer.session;
    observer.node_cluster.list_pods().await;
    observer.node_cluster.look(|_, pods| pods.last_seen().map(drop))?;

    let own_class = || observer.pools.view(id, |view| view.template().class().to_owned());
    let class_name = record.map(|record| record.target.template.class().to_owned()).or_else(own_class)?;
    let class = session.control.find(&Request::get(Kind::Class, &id.place.namespace, &class_name)).await;
    let class = class.ok().flatten().unwrap_or_default();

    observer.look(id, |view, around| {
        let (nodes, pods) = around.last_seen()?;
        Some(forecast::forecast(&Question {
            view: view?,
            record,
            class: &class,
            nodes,
            pods,
            now: session.target.now(),
        }))
    })
}
