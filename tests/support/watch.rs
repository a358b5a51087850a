//! Follows one collection in the API server's own stream of changes, on a thread of its own.

use std::path::Path;
use std::sync::mpsc;

use futures::{AsyncBufReadExt, StreamExt};
use serde_json::Value;
use tokio::sync::oneshot;

use super::api::{client, runtime};

/// It runs until it is dropped.
pub struct Watch {
    _stop: oneshot::Sender<()>,
}

impl Watch {
    /// Returns once the server has accepted the watch. `on_change` gets each event's type, such as `ADDED`, and its object.
    pub fn start(kubeconfig: &Path, path: String, mut on_change: impl FnMut(&str, &Value) + Send + 'static) -> Self {
        let (stop, stopped) = oneshot::channel();
        let (accepted, is_accepted) = mpsc::channel();
        let kubeconfig = kubeconfig.to_owned();
        std::thread::spawn(move || {
            let follow = async {
                let client = client(&kubeconfig).await;
                let request = |version: &str| {
                    http::Request::get(format!("{path}?watch=true&resourceVersion={version}")).body(Vec::new()).unwrap()
                };
                // The server ends a watch that falls behind, so it is taken up again where it was.
                let mut version = "0".to_owned();
                while let Ok(stream) = client.request_stream(request(&version)).await {
                    accepted.send(()).ok();
                    let mut lines = std::pin::pin!(stream.lines());
                    while let Some(Ok(line)) = lines.next().await {
                        let event: Value = serde_json::from_str(&line).unwrap();
                        event["object"]["metadata"]["resourceVersion"].as_str().expect(&line).clone_into(&mut version);
                        on_change(event["type"].as_str().unwrap(), &event["object"]);
                    }
                }
            };
            runtime().block_on(async {
                tokio::select! { _ = stopped => {}, () = follow => {} }
            });
        });
        is_accepted.recv().expect("the server refused the watch");
        Self { _stop: stop }
    }
}
