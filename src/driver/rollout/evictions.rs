//! Carries out the requests of a drain that are not patches: evictions, and reading Pods and their controllers.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};

use crate::cluster::{ApiResult, Fault, Mirror};
use crate::model::event::{DrainStage, Event};
use crate::model::objects::Kind;
use crate::model::objects::meta::{count, items, text};
use crate::model::problem::list_some;
use crate::model::request::{Request, Verb};
use crate::plan::run::{ControllerReading, Memory};
use crate::plan::step::{Eviction, Look};

const REQUESTS_AT_ONCE: usize = 8;
const NAMES_SHOWN: usize = 3;

/// Sends each eviction once, and returns an event for each machine that has lost Pods.
///
/// A refusal is an answer like any other, which the planner waits out. Only a missing right or a failed login is an error.
pub async fn evict(nodes: &Mirror, evictions: &[Eviction], memory: &mut Memory) -> ApiResult<Vec<Event>> {
    let send = async |eviction: &Eviction| {
        let answer = nodes.connection.cluster.send(&eviction.request).await;
        // The next plan must not count the Pod as ready, and an eviction whose answer was lost may have landed.
        (answer, nodes.reread(Kind::Pod, &eviction.pod).await)
    };
    let answers: Vec<_> = stream::iter(evictions).map(send).buffered(REQUESTS_AT_ONCE).collect().await;
    let mut evicted: BTreeMap<(&str, &str), Vec<String>> = BTreeMap::new();
    for (eviction, (answer, reread)) in evictions.iter().zip(answers) {
        let result = match answer {
            Ok(_) => Ok(()),
            Err(error) if error.fault == Fault::Unauthorized || error.is_missing_right() => {
                return Err(error.during(format_args!("remove {}", eviction.pod)));
            }
            Err(error) => Err(error.message),
        };
        reread?;
        if result.is_ok() {
            let done = if matches!(eviction.request.verb, Verb::Delete(_)) { "deleted the dead" } else { "evicted" };
            evicted.entry((&eviction.machine, done)).or_default().push(eviction.pod.clone());
        }
        memory.eviction_ended(eviction, result, nodes.connection.now());
    }
    let event = |((machine, done), pods): ((&str, &str), Vec<String>)| {
        let message = format!("{done} {} from {machine}", list_some(pods.iter(), NAMES_SHOWN));
        Event::Drain { stage: DrainStage::Evicted, machines: vec![machine.to_owned()], pods, message }
    };
    Ok(evicted.into_iter().map(event).collect())
}

/// What the workload's controller says, or `None` if it cannot be read.
pub async fn read_controller(nodes: &Mirror, request: &Request) -> Option<ControllerReading> {
    let Some(controller) = nodes.connection.find(request).await.ok()? else {
        return Some(ControllerReading::default());
    };
    let mut conditions = items(&controller["status"]["conditions"]).iter();
    let failure = conditions.find(|condition| condition["type"] == "ReplicaFailure" && condition["status"] == "True");
    let complaint = failure.map(|condition| text(&condition["message"]).to_owned());
    Some(ControllerReading { size: count(&controller["spec"]["replicas"]), complaint })
}

/// Reads these Pods and Nodes afresh.
pub async fn look(nodes: &Mirror, look: &Look) -> ApiResult<()> {
    let look_at_node = async |name: &String| {
        // Only a Node that seems to be gone or dead excuses its Pods, so only that has to be confirmed.
        if !nodes.snapshot().nodes.get(name).is_some_and(|node| node.is_ready) {
            nodes.reread(Kind::Node, name).await?;
        }
        nodes.relist_pods_on(name).await
    };
    let look_at_pod = async |name: &String| nodes.reread(Kind::Pod, name).await;
    stream::iter(&look.nodes).map(look_at_node).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await?;
    stream::iter(&look.pods).map(look_at_pod).buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
}
