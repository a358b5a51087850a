//! Carries out the requests of a drain that are not patches: evictions, and reading a workload's size.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};

use crate::cluster::error::{ApiResult, Fault};
use crate::cluster::mirror::Mirror;
use crate::model::event::{DrainStage, Event};
use crate::model::objects::kind::Kind;
use crate::model::objects::meta::count;
use crate::model::problem::list_some;
use crate::model::request::Request;
use crate::model::request::Verb;
use crate::plan::run::memory::Memory;
use crate::plan::step::Eviction;

const EVICTIONS_AT_ONCE: usize = 8;
const NAMES_SHOWN: usize = 3;

/// Sends each eviction once, and returns an event for each machine that has lost Pods.
///
/// A refusal is an answer like any other, which the planner waits out. Only a missing right is an error.
pub async fn evict(nodes: &Mirror, evictions: &[Eviction], memory: &mut Memory) -> ApiResult<Vec<Event>> {
    let send = async |eviction: &Eviction| {
        let answer = nodes.connection.cluster.send(&eviction.request).await;
        // The next plan must not count the Pod as ready, and an eviction whose answer was lost may have landed.
        (answer, nodes.reread(Kind::Pod, &eviction.pod).await)
    };
    let answers: Vec<_> = stream::iter(evictions).map(send).buffered(EVICTIONS_AT_ONCE).collect().await;
    let mut evicted: BTreeMap<(&str, &str), Vec<String>> = BTreeMap::new();
    for (eviction, (answer, reread)) in evictions.iter().zip(answers) {
        reread?;
        let result = match answer {
            Ok(_) => Ok(()),
            Err(error) if error.fault == Fault::Forbidden && error.message.contains("in API group") => {
                return Err(error.during(format_args!("remove {}", eviction.pod)));
            }
            Err(error) => Err(error.message),
        };
        if result.is_ok() {
            let done = if matches!(eviction.request.verb, Verb::Delete(_)) { "deleted the dead" } else { "evicted" };
            evicted.entry((&eviction.machine, done)).or_default().push(eviction.pod.clone());
        }
        memory.eviction_ended(eviction, result, nodes.connection.now());
    }
    let event = |((machine, done), pods): ((&str, &str), Vec<String>)| {
        let message = format!("{done} {} from {machine}", list_some(pods.iter().map(String::as_str), NAMES_SHOWN));
        Event::Drain { stage: DrainStage::Evicted, machines: vec![machine.to_owned()], pods, message }
    };
    Ok(evicted.into_iter().map(event).collect())
}

/// The workload's `spec.replicas`, which is 0 if it has been deleted, or `None` if it cannot be read.
pub async fn read_size(nodes: &Mirror, request: &Request) -> Option<u32> {
    let found = nodes.connection.find(request).await.ok()?;
    Some(found.map_or(0, |workload| count(&workload["spec"]["replicas"])))
}
