//! A blocking client that shares no code with mcmctl's.

use std::path::Path;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::Value;
use tokio::runtime::Runtime;

pub const MCM: &str = "/apis/machine.sapcloud.io/v1alpha1";

pub struct Api {
    runtime: Runtime,
    client: Client,
}

pub fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

pub async fn client(kubeconfig: &Path) -> Client {
    let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
    (config.default_retry, config.proxy_url) = (false, None);
    Client::try_from(config).unwrap()
}

impl Api {
    pub fn new(kubeconfig: &Path) -> Self {
        let runtime = runtime();
        Self { client: runtime.block_on(client(kubeconfig)), runtime }
    }

    pub fn send(&self, method: &str, path: &str, content_type: &str, body: String) -> Result<Value, kube::Error> {
        let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
        let text = self.runtime.block_on(self.client.request_text(request.body(body.into_bytes()).unwrap()))?;
        Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    pub fn try_get(&self, path: &str) -> Result<Value, kube::Error> {
        self.send("GET", path, "application/json", String::new())
    }

    pub fn get(&self, path: &str) -> Value {
        self.try_get(path).unwrap()
    }

    pub fn create(&self, path: &str, body: &Value) -> Value {
        self.send("POST", path, "application/json", body.to_string()).unwrap()
    }

    pub fn patch(&self, path: &str, body: &Value) -> Value {
        self.send("PATCH", path, "application/merge-patch+json", body.to_string()).unwrap()
    }
}
