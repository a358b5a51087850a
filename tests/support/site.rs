//! A namespace with classes, a cloud and a controller: the real one if `MCM_BINARY` names it, or else the models.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use mcmctl::testkit::{Climate, Model, Setup};
use serde_json::{Value, json};

use super::api::{Api, MCM};
use super::pods::kubelets::{BAD_IMAGE, node_status};
use super::referee::Referee;
use super::server::{Server, free_port};
use super::until;

pub struct Options<'a> {
    /// The real controller's executable, and extra flags for it.
    pub controller: Option<(PathBuf, &'a str)>,
    /// The real machine controller's executable. It takes the place of the model of a cloud, and registers no Nodes.
    pub machine_controller: Option<PathBuf>,
    pub climate: Climate,
    /// The cluster that the Nodes join, if it is another.
    pub target: Option<&'a Server>,
}

/// Flags that lift the real controller's rate limit.
pub const UNLIMITED: &str = "--kube-api-qps=1000 --kube-api-burst=2000";

impl Default for Options<'_> {
    fn default() -> Self {
        let millis = |low, high| (Duration::from_millis(low), Duration::from_millis(high));
        let climate = Climate {
            boot: millis(400, 1200),
            teardown: millis(300, 900),
            flaps_after: Some(Duration::from_secs(1)),
            ..Climate::realistic()
        };
        let controller = std::env::var_os("MCM_BINARY").map(|path| (path.into(), UNLIMITED));
        Self { controller, machine_controller: None, climate, target: None }
    }
}

pub struct Site<'a> {
    pub server: &'a Server,
    pub api: Api,
    pub namespace: String,
    pub kubeconfig: PathBuf,
    pub referee: Referee,
    pub controller: Option<Box<dyn Any>>,
    /// What each Node has besides its name and its provider's ID.
    pub node: Value,
    _cloud: Box<dyn Any>,
}

/// The mcmctl that cargo has built, unless `MCMCTL_BINARY` names another.
pub fn binary() -> PathBuf {
    std::env::var_os("MCMCTL_BINARY").map_or_else(|| env!("CARGO_BIN_EXE_mcmctl").into(), PathBuf::from)
}

pub fn pool_spec(name: &str, replicas: usize, class: &str) -> Value {
    let template =
        json!({"metadata": {"labels": {"name": name}}, "spec": {"class": {"kind": "MachineClass", "name": class}}});
    json!({"replicas": replicas, "selector": {"matchLabels": {"name": name}}, "template": template})
}

pub fn rolling(surge: impl Into<Value>, unavailable: impl Into<Value>) -> Value {
    json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge.into(), "maxUnavailable": unavailable.into()}}})
}

pub fn object(kind: &str, name: &str, spec: &Value) -> Value {
    let field = if kind == "MachineClass" { "providerSpec" } else { "spec" };
    json!({"apiVersion": "machine.sapcloud.io/v1alpha1", "kind": kind, "metadata": {"name": name, "labels": {"name": name}}, field: spec})
}

impl<'a> Site<'a> {
    pub fn new(server: &'a Server, options: Options) -> Self {
        static NUMBER: AtomicU32 = AtomicU32::new(0);
        let (api, namespace) = (server.api(), format!("site-{}", NUMBER.fetch_add(1, Ordering::Relaxed)));
        api.create("/api/v1/namespaces", &json!({"metadata": {"name": namespace}}));
        let target = options.target.unwrap_or(server);
        let model = |user: &str, climate| {
            Model::start(Setup {
                control: server.kubeconfig(user),
                target: target.kubeconfig(user),
                namespace: namespace.clone(),
                climate,
            })
            .unwrap()
        };
        let spawn = |program: &Path, flags: &str| {
            let [control, target] =
                [server, target].map(|server| server.kubeconfig("controller").display().to_string());
            let flags = format!(
                "--address=127.0.0.1 --port={} --profiling=false --leader-elect=false --namespace={namespace} \
                 --control-kubeconfig={control} --target-kubeconfig={target} {flags}",
                free_port()
            );
            server.spawn(program, &flags)
        };
        let controller: Box<dyn Any> = match options.controller {
            Some((program, flags)) => Box::new(spawn(&program, flags)),
            None => Box::new(model("controller", None)),
        };
        let mut node = json!({"metadata": {"labels": {"site": namespace}}, "status": node_status()});
        json_patch::merge(&mut node, &options.climate.node);
        let cloud: Box<dyn Any> = match &options.machine_controller {
            Some(program) => Box::new(spawn(program, "")),
            None => Box::new(model("admin", Some(Climate { node: node.clone(), ..options.climate }))),
        };
        let site = Self {
            kubeconfig: server.file(server.config(json!({"token": "operator-secret"}), &namespace).to_string()),
            referee: Referee::start(&server.kubeconfig("admin"), &namespace),
            controller: Some(controller),
            node,
            _cloud: cloud,
            server,
            api,
            namespace,
        };
        let extra = if options.machine_controller.is_some() { site.provider_fields() } else { json!({}) };
        for name in ["v1", "v2", "v3", "never-ready", "quota", "flaps", "stuck-drain", BAD_IMAGE] {
            let mut class = object("MachineClass", name, &json!({}));
            json_patch::merge(&mut class, &extra);
            site.api.create(&site.path("machineclasses"), &class);
        }
        site
    }

    /// Creates a Secret with user data, and returns the fields that the real machine controller needs in a class.
    fn provider_fields(&self) -> Value {
        let secret = json!({"metadata": {"name": "user-data"}, "stringData": {"userData": "none"}});
        self.api.create(&format!("/api/v1/namespaces/{}/secrets", self.namespace), &secret);
        let mut capacity = node_status()["capacity"].take();
        capacity["gpu"] = json!("0");
        json!({
            "provider": "stand-in",
            "secretRef": {"name": "user-data", "namespace": self.namespace},
            "nodeTemplate": {"capacity": capacity, "instanceType": "small", "region": "here", "zone": "here-1"},
        })
    }

    pub fn path(&self, rest: &str) -> String {
        format!("{MCM}/namespaces/{}/{rest}", self.namespace)
    }

    /// Creates pools of one kind, waits for their machines, and starts the referee's figures anew.
    pub fn add(&self, kind: &str, names: &[&str], replicas: usize, class: &str, extra: &Value) {
        let (plural, before) = (format!("{}s", kind.to_lowercase()), self.referee.read(|log| log.running(class)));
        for name in names {
            let mut spec = pool_spec(name, replicas, class);
            json_patch::merge(&mut spec, extra);
            self.api.create(&self.path(&plural), &object(kind, name, &spec));
        }
        until("the machines run", || self.referee.read(|log| log.running(class)) == before + replicas * names.len());
        for name in names {
            until("the controller has caught up", || {
                let status = &self.api.get(&self.path(&format!("{plural}/{name}")))["status"];
                status["observedGeneration"].is_u64()
                    && status["availableReplicas"].as_u64().unwrap_or(0) == replicas as u64
            });
        }
        self.referee.reset();
    }

    /// mcmctl, with an environment from which it can reach nothing but this site.
    pub fn mcmctl(&self) -> Command {
        let mut command = Command::new(binary());
        command.env_clear().env("PATH", "/usr/bin:/bin").env("KUBECONFIG", &self.kubeconfig).stdin(Stdio::null());
        command
    }
}
