//! The sockets on which the API server is reached.

use kube::Config;
use mcmctl::testkit::cluster::api::client::tcp_connector;
use tower::ServiceExt;

#[tokio::test]
async fn connections_send_small_writes_at_once() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url: http::Uri = format!("https://{}", listener.local_addr().unwrap()).parse().unwrap();
    let connection = tcp_connector(&Config::new(url.clone())).oneshot(url).await.unwrap();
    assert!(connection.inner().nodelay().unwrap());
}
