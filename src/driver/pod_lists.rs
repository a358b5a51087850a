//! Reads all Pods with nothing but the right to list them. The pools of a command share each reading.

use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::cluster::Scope;
use crate::cluster::connection::Connection;
use crate::cluster::error::ApiResult;
use crate::model::objects::kind::Kind;
use crate::model::objects::object::Object;
use crate::model::pods::index::Pods;

/// The time between two readings grows with the Pods: 10 s for a few, and about 5 minutes for 30,000.
const SHORTEST_PERIOD: Duration = Duration::from_secs(10);
const PERIOD_FOR_EACH_POD: Duration = Duration::from_millis(10);
/// The period for a cluster that has no Pods, or does not let them be listed.
const IDLE_PERIOD: Duration = Duration::from_secs(3600);

pub struct PodLists {
    connection: Rc<Connection>,
    latest: Mutex<Option<Reading>>,
}

#[derive(Clone)]
pub struct Reading {
    /// `None` if they could not be listed.
    pub pods: Option<Rc<Pods>>,
    taken: Instant,
    /// How long it stands for the cluster.
    pub period: Duration,
}

impl PodLists {
    /// It has a connection of its own, so that its failures are not reported, and no run takes them for an outage.
    pub fn new(target: &Connection) -> Self {
        Self { connection: Connection::new(target.cluster.clone(), 0, drop), latest: Mutex::default() }
    }

    pub async fn recent(&self) -> Reading {
        self.reading(|latest| latest.taken.elapsed() < latest.period).await
    }

    pub async fn current(&self) -> Reading {
        let asked = Instant::now();
        self.reading(|latest| latest.taken > asked).await
    }

    async fn reading(&self, will_do: impl Fn(&Reading) -> bool) -> Reading {
        let mut latest = self.latest.lock().await;
        // An old reading is dropped first, so that there are never two in memory.
        if let Some(reading) = latest.take().filter(will_do) {
            return latest.insert(reading).clone();
        }
        let (taken, listed) = (Instant::now(), list_pods(&self.connection).await);
        let period = match listed.as_ref().map(|pods| pods.all().count() as u32) {
            Err(error) if error.may_pass() => SHORTEST_PERIOD,
            Err(_) | Ok(0) => IDLE_PERIOD,
            Ok(count) => SHORTEST_PERIOD + PERIOD_FOR_EACH_POD * count,
        };
        latest.insert(Reading { pods: listed.ok().map(Rc::new), taken, period }).clone()
    }
}

pub async fn list_pods(target: &Connection) -> ApiResult<Pods> {
    let mut pods = Pods::default();
    let take = |is_first: bool, page: Vec<Object>| {
        if is_first {
            pods = Pods::default();
        }
        for object in page {
            if let Object::Pod(pod) = object {
                pods.insert(pod);
            }
        }
    };
    target.list_pages(&Scope::all(Kind::Pod, ""), take).await?;
    Ok(pods)
}
