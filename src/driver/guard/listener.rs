//! `--listen`: serves the metrics and the probes. It takes no command, and reads no request's body.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Response, StatusCode, header};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

use super::metrics;
use super::vitals::Vitals;
use crate::cluster::Task;
use crate::model::problem::Problem;

/// Beyond this many the oldest is dropped, so that clients who say nothing cannot keep a probe out.
const MOST_CONNECTIONS: usize = 64;
const CONNECTION_LIMIT: Duration = Duration::from_secs(10);
/// It is the least that hyper allows.
const LONGEST_REQUEST: usize = 8192;
/// The rollouts share the thread, so a flood of requests is kept to a small part of its time.
const PAUSE_BETWEEN_CONNECTIONS: Duration = Duration::from_millis(2);

/// Serves until the task is dropped. Returns the address too, which has the port if the system was left to choose one.
pub async fn start(address: SocketAddr, vitals: &Rc<Vitals>) -> Result<(SocketAddr, Task), Problem> {
    let cannot_listen = |error: std::io::Error| Problem::new(format!("cannot listen on {address}: {error}"));
    let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
    let (address, vitals) = (listener.local_addr().map_err(cannot_listen)?, vitals.clone());
    let accept = async move {
        let mut connections = VecDeque::new();
        loop {
            if let Ok((stream, _)) = listener.accept().await {
                connections.truncate(MOST_CONNECTIONS - 1);
                connections.push_front(Task::spawn(serve(stream, vitals.clone())));
            }
            sleep(PAUSE_BETWEEN_CONNECTIONS).await;
        }
    };
    Ok((address, Task::spawn(accept)))
}

async fn serve(stream: TcpStream, vitals: Rc<Vitals>) {
    let service = service_fn(|request: http::Request<_>| {
        std::future::ready(Ok::<_, Infallible>(answer(request.method(), request.uri().path(), &vitals)))
    });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .max_buf_size(LONGEST_REQUEST)
        .serve_connection(TokioIo::new(stream), service);
    // What a client does wrong is its own affair.
    timeout(CONNECTION_LIMIT, connection).await.ok();
}

fn answer(method: &Method, path: &str, vitals: &Vitals) -> Response<Full<Bytes>> {
    let probe = |is_well: bool, trouble: &str| match is_well {
        true => (StatusCode::OK, "ok\n".to_owned()),
        false => (StatusCode::SERVICE_UNAVAILABLE, format!("{trouble}\n")),
    };
    let (status, body) = match path {
        _ if ![Method::GET, Method::HEAD].contains(method) => (StatusCode::METHOD_NOT_ALLOWED, String::new()),
        "/healthz" => probe(vitals.is_healthy(), "the guard's loop has hung"),
        "/readyz" => probe(vitals.is_ready(), "a cluster that the guard needs is out of sight"),
        "/metrics" => match metrics::render(vitals) {
            Ok(text) => (StatusCode::OK, text),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        },
        _ => (StatusCode::NOT_FOUND, String::new()),
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(prometheus::TEXT_FORMAT));
    response
}
