//! The stand-in API server: the sandbox with its controllers and its cloud behind HTTP, and Pods of its own.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};
use std::rc::Rc;
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::stream::{self, LocalBoxStream, StreamExt};
use http::{Method, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use mcmctl::testkit::cluster::Cluster;
use mcmctl::testkit::cluster::connection::Connection;
use mcmctl::testkit::cluster::error::Fault;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::objects::meta::text;
use mcmctl::testkit::model::request::{Request, Verb};
use mcmctl::testkit::model::values::time::Time;
use mcmctl::testkit::sandbox::cloud::{self, Climate};
use mcmctl::testkit::sandbox::fleet::{Builder, NAMESPACE, Stage as Revision, rolling};
use mcmctl::testkit::sandbox::{CONTROLLER_DELAY, Sandbox, controllers};
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::sleep;

use super::workloads::{self, Pod, Stage};
use crate::size::node;
use crate::support::api::runtime;

pub const NODES: usize = 1000;
pub const POOL_SIZE: usize = 200;
/// How long a Pod takes to stop, and another to start.
const POD_DELAY: Duration = Duration::from_millis(50);
const KINDS: [Kind; 12] = [
    Kind::Claim,
    Kind::Volume,
    Kind::Deployment,
    Kind::Set,
    Kind::Machine,
    Kind::Class,
    Kind::Node,
    Kind::Lease,
    Kind::Event,
    Kind::Pod,
    Kind::Budget,
    Kind::AccessReview,
];

pub struct StandIn {
    pub address: SocketAddr,
    stop: oneshot::Sender<()>,
    thread: JoinHandle<Traffic>,
}

pub struct Traffic {
    pub pod_bytes: usize,
    pub evictions: usize,
    pub changes: usize,
}

impl StandIn {
    /// Requests wait in the socket's queue until the cluster has been built.
    pub fn start(pods: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (address, (stop, stopped)) = (listener.local_addr().unwrap(), oneshot::channel());
        let thread = std::thread::spawn(move || LocalSet::new().block_on(&runtime(), serve(listener, pods, stopped)));
        Self { address, stop, thread }
    }

    pub fn stop(self) -> Traffic {
        self.stop.send(()).unwrap();
        self.thread.join().unwrap()
    }
}

async fn serve(listener: TcpListener, pods: usize, mut stopped: oneshot::Receiver<()>) -> Traffic {
    let server = Server::new(pods);
    let connection = Connection::new(Rc::new(server.sandbox.clone()), 0, drop);
    let times = (Duration::from_millis(300), Duration::from_millis(900));
    let climate = Climate { boot: times, teardown: times, flaps_after: None, node: node(), ..Climate::realistic() };
    let _cloud = cloud::start(&connection, &connection, NAMESPACE, climate).await.unwrap();
    let _controllers = controllers::start(&connection, NAMESPACE, CONTROLLER_DELAY).await.unwrap();
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    loop {
        let socket = tokio::select! {
            accepted = listener.accept() => accepted.unwrap().0,
            _ = &mut stopped => break,
        };
        socket.set_nodelay(true).unwrap();
        let server = server.clone();
        let service = service_fn(move |request| server.clone().answer(request));
        spawn_local(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
    let pod_bytes = server.pods.borrow().values().next().unwrap().json().len();
    let changes = server.logs.borrow().get(&Kind::Pod).map_or(0, Vec::len);
    Traffic { pod_bytes, evictions: server.evictions.get(), changes }
}

enum Changed {
    Object(Rc<Value>),
    Pod(Pod),
}

struct Change {
    version: u64,
    is_removal: bool,
    what: Changed,
}

impl Change {
    fn line(&self) -> String {
        let object = match &self.what {
            Changed::Object(object) => object.to_string(),
            Changed::Pod(pod) => pod.json(),
        };
        format!("{{\"type\":\"{}\",\"object\":{object}}}\n", if self.is_removal { "DELETED" } else { "MODIFIED" })
    }
}

struct Server {
    sandbox: Sandbox,
    pods: RefCell<BTreeMap<usize, Pod>>,
    /// The Pods that are not on the pool's Nodes, and have yet to change.
    bystanders: RefCell<Vec<usize>>,
    /// The version of the Pods and the budgets.
    version: Cell<u64>,
    logs: RefCell<HashMap<Kind, Vec<Change>>>,
    logged: watch::Sender<()>,
    new_nodes: RefCell<Vec<String>>,
    evictions: Cell<usize>,
}

type Reply = Response<StreamBody<LocalBoxStream<'static, Result<Frame<Bytes>, Infallible>>>>;

fn streamed(code: u16, chunks: impl futures::Stream<Item = String> + 'static) -> Reply {
    let frames = chunks.map(|chunk| Ok(Frame::data(Bytes::from(chunk))));
    Response::builder().status(code).body(StreamBody::new(frames.boxed_local())).unwrap()
}

fn whole(code: u16, body: impl ToString) -> Reply {
    streamed(code, stream::iter([body.to_string()]))
}

fn failure(code: u16, message: &str) -> Reply {
    let reason = if code == 404 { "NotFound" } else { "Conflict" };
    whole(code, json!({"kind": "Status", "code": code, "reason": reason, "message": message}))
}

impl Server {
    fn new(pod_count: usize) -> Rc<Self> {
        let now = Time::from(SystemTime::now());
        let mut builder = Builder::new(now);
        let running =
            Revision { class: "v1", replicas: POOL_SIZE as u32, cause: None, age: Duration::from_secs(86_400) };
        builder.deployment("pool", POOL_SIZE as u32, &rolling(json!(1), json!(0)), &[running]);
        let of_pool: Vec<Value> = builder.store.shared(Kind::Node).map(|node| Value::clone(node)).collect();
        let others = (POOL_SIZE..NODES).map(|number| json!({"metadata": {"name": format!("other-{number}")}}));
        let mut names = Vec::new();
        for mut stored in of_pool.into_iter().chain(others) {
            names.push(text(&stored["metadata"]["name"]).to_owned());
            json_patch::merge(&mut stored, &node());
            builder.store.load(Kind::Node, stored, now);
        }
        let server = Rc::new(Self {
            sandbox: Sandbox::new(builder.store, now),
            pods: RefCell::new(Pod::all(pod_count, &names).map(|pod| (pod.number, pod)).collect()),
            bystanders: RefCell::new((0..pod_count).filter(|number| number % NODES >= POOL_SIZE).collect()),
            version: Cell::new(1),
            logs: RefCell::default(),
            logged: watch::Sender::default(),
            new_nodes: RefCell::default(),
            evictions: Cell::new(0),
        });
        let observer = server.clone();
        server.sandbox.observe(move |entry| {
            let meta = &entry.after["metadata"];
            if entry.kind == Kind::Node && entry.before.is_none() {
                observer.new_nodes.borrow_mut().push(text(&meta["name"]).to_owned());
            }
            let version = text(&meta["resourceVersion"]).parse().unwrap();
            observer.log(
                entry.kind,
                Change { version, is_removal: entry.removed, what: Changed::Object(entry.after.clone()) },
            );
        });
        server
    }

    fn log(&self, kind: Kind, change: Change) {
        self.logs.borrow_mut().entry(kind).or_default().push(change);
        self.logged.send_replace(());
    }

    async fn answer(self: Rc<Self>, request: http::Request<Incoming>) -> Result<Reply, Infallible> {
        let (head, body) = request.into_parts();
        let body: Value = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap_or_default();
        let query: HashMap<_, _> = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).collect();
        let number = |key: &str| query.get(key).map_or(0, |value| value.parse::<u64>().unwrap());
        let kind_named = |plural: &str| KINDS.into_iter().find(|kind| kind.plural() == plural);
        let mut segments = head.uri.path().split('/').skip_while(|segment| kind_named(segment).is_none());
        let Some(kind) = segments.next().and_then(kind_named) else { return Ok(failure(404, "it is not served")) };
        let (name, subresource) = (segments.next().unwrap_or_default(), segments.next());

        let verb = match head.method {
            Method::GET if query.contains_key("watch") => {
                return Ok(self.watch(kind, number("resourceVersion"), Duration::from_secs(number("timeoutSeconds"))));
            }
            Method::GET if let Some(selector) = query.get("fieldSelector") => {
                return Ok(self.list_pods_on(selector.trim_start_matches("spec.nodeName=")));
            }
            Method::GET if name.is_empty() => {
                return Ok(self.list(kind, number("continue") as usize, number("limit") as usize));
            }
            Method::GET if kind == Kind::Pod => {
                let found = self.pods.borrow().get(&Pod::number_in(name)).map(Pod::json);
                return Ok(found.map_or_else(|| failure(404, "the Pod has gone"), |pod| whole(200, pod)));
            }
            Method::POST if kind == Kind::Pod => return Ok(self.evict(Pod::number_in(name))),
            Method::GET => Verb::Get,
            Method::POST => Verb::Create(body),
            Method::DELETE => Verb::Delete(body),
            _ if body.is_array() => Verb::JsonPatch(body),
            _ => Verb::MergePatch(body),
        };
        let request = match verb {
            Verb::Create(body) => Request::create(kind, NAMESPACE, body),
            verb if subresource == Some("status") => Request::new(kind, NAMESPACE, name, verb).to("status"),
            verb => Request::new(kind, NAMESPACE, name, verb),
        };
        Ok(match self.sandbox.send(&request).await {
            Ok(object) => whole(200, object),
            Err(error) => failure(if error.fault == Fault::NotFound { 404 } else { 409 }, &error.message),
        })
    }

    /// Only the Nodes and the Pods are many, and they are listed before anything changes. The rest come in one page.
    fn list(&self, kind: Kind, skipped: usize, limit: usize) -> Reply {
        let (store, pods) = (self.sandbox.store(), self.pods.borrow());
        let (items, version): (Vec<String>, u64) = match kind {
            Kind::Pod => (pods.values().skip(skipped).take(limit).map(Pod::json).collect(), self.version.get()),
            Kind::Budget => (workloads::budgets().map(|budget| budget.to_string()).collect(), self.version.get()),
            Kind::Node => {
                (store.shared(kind).skip(skipped).take(limit).map(ToString::to_string).collect(), store.version())
            }
            _ => (store.shared(kind).map(ToString::to_string).collect(), store.version()),
        };
        let has_more = matches!(kind, Kind::Pod | Kind::Node) && items.len() == limit;
        let next = if has_more { (skipped + limit).to_string() } else { String::new() };
        let metadata = json!({"resourceVersion": version.to_string(), "continue": next});
        whole(200, format!(r#"{{"metadata":{metadata},"items":[{}]}}"#, items.join(",")))
    }

    fn list_pods_on(&self, node: &str) -> Reply {
        let items: Vec<String> = self.pods.borrow().values().filter(|pod| pod.node == node).map(Pod::json).collect();
        whole(
            200,
            format!(r#"{{"metadata":{{"resourceVersion":"{}"}},"items":[{}]}}"#, self.version.get(), items.join(",")),
        )
    }

    fn watch(self: Rc<Self>, kind: Kind, after: u64, lasts: Duration) -> Reply {
        let lines =
            stream::unfold((self.logged.subscribe(), self, after), move |(mut logged, server, after)| async move {
                loop {
                    let next = server.logs.borrow().get(&kind).and_then(|log| {
                        let change = log.get(log.partition_point(|change| change.version <= after))?;
                        Some((change.line(), change.version))
                    });
                    match next {
                        Some((line, version)) => return Some((line, (logged, server, version))),
                        None => logged.changed().await.ok()?,
                    }
                }
            });
        streamed(200, lines.take_until(sleep(lasts)))
    }

    fn next_version(&self) -> u64 {
        self.version.set(self.version.get() + 1);
        self.version.get()
    }

    fn put(&self, pod: Pod, is_removal: bool) {
        let pod = Pod { version: self.next_version(), ..pod };
        match is_removal {
            true => self.pods.borrow_mut().remove(&pod.number),
            false => self.pods.borrow_mut().insert(pod.number, pod.clone()),
        };
        self.log(Kind::Pod, Change { version: pod.version, is_removal, what: Changed::Pod(pod) });
    }

    /// The Pod ends, and another starts on a new Node. Meanwhile some of the Pods on other Nodes change too.
    fn evict(self: Rc<Self>, number: usize) -> Reply {
        let Some(old) = self.pods.borrow().get(&number).cloned() else { return failure(404, "the Pod has gone") };
        let evictions = self.evictions.replace(self.evictions.get() + 1);
        let node = self.new_nodes.borrow().iter().cycle().nth(evictions % NODES).unwrap().clone();
        let new = Pod { number: workloads::FIRST_REPLACEMENT + evictions, node, stage: Stage::Starting, ..old };
        let old = Pod { stage: Stage::Terminating, ..old };
        self.put(old.clone(), false);
        self.put(new.clone(), false);
        if workloads::has_budget(old.workload) {
            let version = self.next_version();
            let budget = Rc::new(workloads::budget(old.workload, version));
            self.log(Kind::Budget, Change { version, is_removal: false, what: Changed::Object(budget) });
        }
        for _ in 1..NODES / POOL_SIZE {
            let bystander = self.bystanders.borrow_mut().pop().map(|number| self.pods.borrow()[&number].clone());
            bystander.into_iter().for_each(|pod| self.put(pod, false));
        }
        spawn_local(async move {
            sleep(POD_DELAY).await;
            self.put(old, true);
            self.put(Pod { stage: Stage::Ready, ..new }, false);
        });
        whole(201, json!({"kind": "Status", "status": "Success"}))
    }
}
