//! Reads what the forecast needs, with no right but to list. The pools of a command share one reading.

use tokio::sync::OnceCell;

use super::observer::Observer;
use super::pod_lists::list_pods;
use super::prerequisites::budgets;
use crate::cluster::connection::Connection;
use crate::model::forecast::Forecast;
use crate::model::objects::kind::Kind;
use crate::model::pods::index::Pods;
use crate::model::pool::id::PoolId;
use crate::model::request::Request;
use crate::model::stored::record::Record;
use crate::plan::forecast::{Question, forecast};

#[derive(Default)]
pub struct Forecaster {
    /// Holds `None` if the Pods cannot be listed.
    listed: OnceCell<Option<Listed>>,
}

struct Listed {
    pods: Pods,
    has_budgets: bool,
}

impl Forecaster {
    /// `None` if the pool's Nodes or the Pods cannot be read. For the meaning of `record`, see [`Question`].
    pub async fn forecast(&self, observer: &Observer, id: &PoolId, record: Option<&Record>) -> Option<Forecast> {
        let (session, mirror) = (&observer.session, observer.nodes()?);
        let has_pods = mirror.snapshot().pods.is_loaded && mirror.broken().is_none();
        let listed = match has_pods {
            true => None,
            false => Some(self.listed.get_or_init(|| list(&session.target)).await.as_ref()?),
        };
        let own_class = || observer.pools.view(id, |view| view.template().class().to_owned());
        let class_name = record.map(|record| record.target.template.class().to_owned()).or_else(own_class)?;
        let class = session.control.find(&Request::get(Kind::Class, &id.place.namespace, &class_name)).await;

        let (nodes, class) = (mirror.snapshot(), class.ok().flatten().unwrap_or_default());
        let (pods, knows_budgets) = listed.map_or((&nodes.pods, true), |listed| (&listed.pods, listed.has_budgets));
        let now = session.target.now();
        observer.pools.view(id, |view| {
            forecast(&Question { view, record, class: &class, nodes: &nodes, pods, knows_budgets, now })
        })
    }
}

async fn list(target: &Connection) -> Option<Listed> {
    let mut pods = list_pods(target).await.ok()?;
    let budgets = budgets::list(target).await;
    let has_budgets = budgets.is_ok();
    pods.budgets.extend(budgets.into_iter().flatten().map(|budget| (budget.name().to_owned(), budget)));
    Some(Listed { pods, has_budgets })
}
