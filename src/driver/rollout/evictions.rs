//! Carries out a drain's requests about Pods: evicting them, patching them, and reading them and their controllers.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};

use crate::cluster::{ApiResult, Connection, Fault, Mirror};
use crate::model::event::{DrainStage, Event};
use crate::model::objects::Kind;
use crate::model::pods::{ControllerReading, WorkloadId};
use crate::model::problem::list_some;
use crate::model::request::{Request, Verb};
use crate::plan::run::Memory;
use crate::plan::step::{Eviction, Look, PatchResult, PodPatch};

const REQUESTS_AT_ONCE: usize = 8;
const NAMES_SHOWN: usize = 3;

/// Sends each eviction once, and returns an event for each machine that has lost Pods.
pub async fn evict(nodes: &Mirror, evictions: &[Eviction], memory: &mut Memory) -> ApiResult<Vec<Event>> {
    let answers = send_all(nodes, evictions.iter().map(|eviction| (&eviction.request, eviction.pod.as_str()))).await;
    let mut news = News::new();
    for (eviction, answer) in evictions.iter().zip(answers) {
        let result = answer.map_err(|error| error.during(format_args!("remove {}", eviction.pod)))?;
        if result.is_ok() {
            let done = if matches!(eviction.request.verb, Verb::Delete(_)) { "deleted the dead" } else { "evicted" };
            news.entry((DrainStage::Evicted, done, &eviction.machine)).or_default().push(eviction.pod.clone());
        }
        memory.eviction_ended(eviction, result.map_err(|error| error.message), nodes.connection.now());
    }
    Ok(as_events(news))
}

/// The same for the patches of `--surge-pods`.
pub async fn patch(nodes: &Mirror, patches: &[PodPatch], memory: &mut Memory) -> ApiResult<Vec<Event>> {
    let answers = send_all(nodes, patches.iter().map(|patch| (&patch.request, patch.pod.as_str()))).await;
    let mut news = News::new();
    for (patch, answer) in patches.iter().zip(answers) {
        let result = match answer.map_err(|error| error.during(&patch.request))? {
            Ok(()) => PatchResult::Landed,
            Err(error) if error.is_stale() => PatchResult::Stale,
            Err(error) if error.may_pass() => PatchResult::Failed(error.message),
            Err(error) => PatchResult::Refused(error.message),
        };
        if let (PatchResult::Landed, Some((stage, machine))) = (&result, &patch.news) {
            let done = if *stage == DrainStage::Surged { "starting replacements for" } else { "no longer replacing" };
            news.entry((*stage, done, machine)).or_default().push(patch.pod.clone());
        }
        memory.course.drains.surge.patch_ended(patch, result, nodes.connection.now());
    }
    Ok(as_events(news))
}

/// A refusal is an answer like any other, which the planner deals with. Only a missing right or a failed login is an error.
async fn send_all<'a>(
    nodes: &Mirror,
    requests: impl Iterator<Item = (&'a Request, &'a str)>,
) -> Vec<ApiResult<ApiResult<()>>> {
    let send = async |(request, pod): (&Request, &str)| {
        let answer = nodes.connection.cluster.send(request).await;
        // The next plan must not take the Pod for what it was, and a request whose answer was lost may have landed.
        let reread = nodes.reread(Kind::Pod, pod).await;
        match answer {
            Err(error) if error.fault == Fault::Unauthorized || error.is_missing_right() => Err(error),
            answer => reread.map(|()| answer.map(drop)),
        }
    };
    stream::iter(requests).map(send).buffered(REQUESTS_AT_ONCE).collect().await
}

/// The Pods, by what has become of them, the words for that and their machine.
type News<'a> = BTreeMap<(DrainStage, &'static str, &'a str), Vec<String>>;

fn as_events(news: News) -> Vec<Event> {
    let event = |((stage, done, machine), pods): ((DrainStage, &str, &str), Vec<String>)| {
        let place = if stage == DrainStage::Evicted { "from" } else { "on" };
        let message = format!("{done} {} {place} {machine}", list_some(pods.iter(), NAMES_SHOWN));
        Event::Drain { stage, machines: vec![machine.to_owned()], pods, message }
    };
    news.into_iter().map(event).collect()
}

/// What each workload's controller says, or `None` if it cannot be read.
pub async fn read_controllers(
    connection: &Connection,
    requests: &[(WorkloadId, Request)],
) -> Vec<(WorkloadId, Option<ControllerReading>)> {
    let read = async |(workload, request): &(WorkloadId, Request)| {
        let found = connection.find(request).await.ok();
        (*workload, found.map(|controller| controller.as_ref().map(ControllerReading::from).unwrap_or_default()))
    };
    stream::iter(requests).map(read).buffered(REQUESTS_AT_ONCE).collect().await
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
