//! A proxy on loopback, between mcmctl and the API server, that injects faults.

use std::io::Error;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future, stream};
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use serde_json::json;
use tokio::sync::{oneshot, watch};

use crate::support::api::{client, runtime};
use crate::support::site::Site;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The proxy answers with this status itself.
    Status(u16),
    /// The answer of a server whose admission webhook refuses the request.
    Denied,
    /// The server gets the request, and the connection ends in place of its reply.
    LostReply,
    Reset,
    /// No answer, or for a watch no event, ever.
    Hang,
    /// Each event of a watch is this late.
    Late(Duration),
    /// The server's clock seems an hour ahead.
    HourAhead,
    Warning,
}

/// Picks a fault by a request's method and its path with the query.
type Script = Box<dyn FnMut(&str, &str) -> Option<Fault> + Send>;
type Body = UnsyncBoxBody<Bytes, Error>;

pub struct Proxy {
    pub kubeconfig: PathBuf,
    /// While true, every connection is cut.
    pub down: watch::Sender<bool>,
    injected: Arc<Mutex<Vec<Fault>>>,
    _stop: oneshot::Sender<()>,
}

impl Proxy {
    pub fn start(site: &Site, script: impl FnMut(&str, &str) -> Option<Fault> + Send + 'static) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let mut config = site.server.config(json!({}), &site.namespace);
        config["clusters"][0]["cluster"] = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
        let (down, injected, (stop, stopped)) =
            (watch::Sender::new(false), Arc::<Mutex<Vec<Fault>>>::default(), oneshot::channel());
        let (upstream, script, cut, log) = (
            site.kubeconfig.clone(),
            Arc::new(Mutex::new(Box::new(script) as Script)),
            down.subscribe(),
            injected.clone(),
        );
        let serve = async move {
            let (listener, client) = (tokio::net::TcpListener::from_std(listener).unwrap(), client(&upstream).await);
            while let Ok((socket, _)) = listener.accept().await {
                let (client, script, log, mut cut) = (client.clone(), script.clone(), log.clone(), cut.clone());
                let service = hyper::service::service_fn(move |request: Request<Incoming>| {
                    let fault = script.lock().unwrap()(request.method().as_str(), &request.uri().to_string());
                    log.lock().unwrap().extend(fault);
                    forward(client.clone(), request, fault)
                });
                socket.set_nodelay(true).unwrap();
                let connection = hyper::server::conn::http1::Builder::new()
                    .serve_connection(hyper_util::rt::TokioIo::new(socket), service);
                tokio::spawn(async move {
                    tokio::select! { biased; _ = cut.wait_for(|down| *down) => {}, _ = connection => {} }
                });
            }
        };
        std::thread::spawn(move || {
            runtime().block_on(async {
                tokio::select! { _ = stopped => {}, () = serve => {} }
            })
        });
        Self { kubeconfig: site.server.file(config.to_string()), down, injected, _stop: stop }
    }

    pub fn injected(&self) -> Vec<Fault> {
        self.injected.lock().unwrap().clone()
    }
}

async fn forward(
    client: kube::Client,
    request: Request<Incoming>,
    fault: Option<Fault>,
) -> Result<Response<Body>, Error> {
    let (mut head, body) = request.into_parts();
    let (body, is_watch) =
        (body.collect().await.map_err(Error::other)?.to_bytes(), head.uri.to_string().contains("watch=true"));
    match fault {
        Some(Fault::Reset) => return Err(Error::other("reset")),
        Some(Fault::Hang) if !is_watch => future::pending().await,
        Some(Fault::Status(code)) => return Ok(refusal(code, "injected")),
        Some(Fault::Denied) => return Ok(refusal(400, r#"admission webhook "policy" denied the request: not today"#)),
        _ => {}
    }
    head.headers.remove("host");
    head.headers.remove("accept-encoding");
    let (mut head, body) =
        client.send(Request::from_parts(head, body.to_vec().into())).await.map_err(Error::other)?.into_parts();
    head.headers.remove("content-length");
    let mut chunks = body.into_data_stream().map_err(Error::other).boxed();
    match fault {
        Some(Fault::LostReply) => return Err(Error::other("lost")),
        Some(Fault::Hang) => chunks = stream::pending().boxed(),
        Some(Fault::Late(delay)) => {
            chunks =
                chunks.map(move |chunk| tokio::spawn(late(chunk, delay))).buffered(1000).map(Result::unwrap).boxed()
        }
        Some(Fault::Warning) => drop(head.headers.insert("warning", r#"299 - "this \"API\" is old""#.parse().unwrap())),
        Some(Fault::HourAhead) => {
            head.headers.insert(
                "date",
                httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600)).parse().unwrap(),
            );
            chunks = chunks.map_ok(|chunk| an_hour_later(&chunk)).boxed();
        }
        _ => {}
    }
    Ok(Response::from_parts(head, StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync()))
}

fn refusal(code: u16, message: &str) -> Response<Body> {
    let status = json!({"kind": "Status", "code": code, "message": message}).to_string();
    let response = Response::builder().status(code).header("retry-after", if code == 429 { "1" } else { "" });
    response.body(Full::from(status).map_err(Error::other).boxed_unsync()).unwrap()
}

async fn late<T>(value: T, delay: Duration) -> T {
    tokio::time::sleep(delay).await;
    value
}

/// Moves the timestamps of this hour and of the one before. Those inside an annotation are a client's text, and stay.
fn an_hour_later(chunk: &[u8]) -> Bytes {
    let start = SystemTime::now() - Duration::from_secs(3600);
    let hour = |number: u64| {
        format!(":\"{:.14}", humantime::format_rfc3339(start + Duration::from_secs(3600 * number)).to_string())
    };
    String::from_utf8_lossy(chunk).replace(&hour(1), &hour(2)).replace(&hour(0), &hour(1)).into()
}
