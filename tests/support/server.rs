//! etcd and kube-apiserver, with MCM's CRDs: those in `MCM_CRDS`, or else minimal ones.

use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::api::Api;
use super::{assets, until};

/// Each has every right, and its name with `-secret` as its token. All but `admin` are audited.
const USERS: [&str; 3] = ["admin", "controller", "operator"];
pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// A process that ends with its owner.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

pub struct Server {
    processes: Vec<Process>,
    pub url: String,
    /// Signs client certificates that the server accepts.
    pub client_issuer: Issuer<'static, KeyPair>,
    files: AtomicU32,
    pub folder: TempDir,
}

/// A port outside the range that outgoing connections draw from, so that it is still free a moment later.
pub fn free_port() -> u16 {
    std::iter::repeat_with(|| fastrand::u16(20_000..32_000))
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

impl Server {
    pub fn start() -> Self {
        Self::start_with("--client-ca-file=client-ca.crt")
    }

    /// A server that asks for no client certificate, like one behind a load balancer that ends TLS.
    #[allow(dead_code, reason = "only the benchmark uses it")]
    pub fn start_for_tokens_only() -> Self {
        Self::start_with("")
    }

    fn start_with(client_certificate_flag: &str) -> Self {
        let (ca_key, account_key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
        let mut ca = CertificateParams::default();
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let tokens: String = USERS.map(|user| format!("{user}-secret,{user},{user},system:masters\n")).concat();
        let rules = json!([{"level": "None", "users": ["admin", "system:apiserver"]}, {"level": "Metadata"}]);
        let omitted = ["ResponseStarted", "ResponseComplete"];
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": omitted, "rules": rules});
        let folder = TempDir::new().unwrap();
        for (name, content) in [
            ("client-ca.crt", ca.self_signed(&ca_key).unwrap().pem()),
            ("account.key", account_key.serialize_pem()),
            ("account.pub", account_key.public_key_pem()),
            ("tokens.csv", tokens),
            ("audit.json", policy.to_string()),
        ] {
            fs::write(folder.path().join(name), content).unwrap();
        }
        let [client, peer, port] = [(); 3].map(|()| free_port());
        let (url, client_issuer) = (format!("https://127.0.0.1:{port}"), Issuer::new(ca, ca_key));
        let mut server = Self { processes: Vec::new(), url, client_issuer, files: AtomicU32::new(0), folder };
        let (client, peer) = (format!("http://127.0.0.1:{client}"), format!("http://127.0.0.1:{peer}"));
        let etcd = format!(
            "--data-dir=etcd --listen-client-urls={client} --advertise-client-urls={client} --listen-peer-urls={peer} \
             --initial-advertise-peer-urls={peer} --initial-cluster=default={peer} --unsafe-no-fsync"
        );
        let program = assets::find("kube-apiserver").unwrap();
        let help = Command::new(&program).arg("--help").output().unwrap().stdout;
        let legacy = if String::from_utf8_lossy(&help).contains("--insecure-port") { "--insecure-port=0" } else { "" };
        let api_server = format!(
            "--etcd-servers={client} --bind-address=127.0.0.1 --secure-port={port} --advertise-address=127.0.0.1 {legacy} \
             --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24 --cert-dir=certs \
             --token-auth-file=tokens.csv {client_certificate_flag} --authorization-mode=RBAC \
             --service-account-key-file=account.pub --service-account-signing-key-file=account.key \
             --service-account-issuer=https://localhost --api-audiences=tests \
             --disable-admission-plugins=ServiceAccount,TaintNodesByCondition \
             --audit-policy-file=audit.json --audit-log-path=audit.log --audit-log-maxsize=4000"
        );
        server.processes =
            vec![server.spawn(&program, &api_server), server.spawn(&assets::find("etcd").unwrap(), &etcd)];
        server.await_ready();
        server.install_crds();
        server
    }

    pub fn spawn(&self, program: &Path, flags: &str) -> Process {
        let log =
            fs::File::create(self.folder.path().join(program.file_name().unwrap()).with_extension("log")).unwrap();
        let mut command = Command::new(program);
        command.args(flags.split_whitespace()).env_clear().current_dir(self.folder.path());
        Process(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn().unwrap())
    }

    fn await_ready(&mut self) {
        let (folder, kubeconfig) = (self.folder.path().to_owned(), self.kubeconfig("admin"));
        until("the API server is ready", || {
            if self.processes.iter_mut().any(|process| process.0.try_wait().unwrap().is_some()) {
                let logs = ["etcd.log", "kube-apiserver.log"].map(|log| fs::read_to_string(folder.join(log)).unwrap());
                panic!("a server has ended:\n{}", logs.concat());
            }
            folder.join("certs/apiserver.key").exists() && Api::new(&kubeconfig).try_get("/readyz").is_ok()
        });
    }

    fn install_crds(&self) {
        let api = self.api();
        match std::env::var_os("MCM_CRDS") {
            Some(folder) => fs::read_dir(folder).unwrap().for_each(|file| {
                api.send("POST", CRDS, "application/yaml", fs::read_to_string(file.unwrap().path()).unwrap()).unwrap();
            }),
            None => ["MachineDeployment", "MachineSet", "Machine", "MachineClass"]
                .into_iter()
                .for_each(|kind| drop(api.create(CRDS, &minimal_crd(kind)))),
        }
        for plural in ["machinedeployments", "machinesets", "machines", "machineclasses"] {
            until("the CRDs are served", || api.try_get(&format!("{}/{plural}", super::api::MCM)).is_ok());
        }
    }

    pub fn api(&self) -> Api {
        Api::new(&self.kubeconfig("admin"))
    }

    pub fn file(&self, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(format!("file-{}", self.files.fetch_add(1, Ordering::Relaxed)));
        fs::write(&path, content).unwrap();
        path
    }

    /// A kubeconfig with one context, `test`, for these credentials.
    pub fn config(&self, credentials: Value, namespace: &str) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": "certs/apiserver.crt"}}],
            "users": [{"name": "test", "user": credentials}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
        })
    }

    pub fn kubeconfig(&self, user: &str) -> PathBuf {
        self.file(self.config(json!({"token": format!("{user}-secret")}), "default").to_string())
    }

    /// The requests that were audited since `offset`, and the offset after them.
    pub fn audit(&self, offset: u64) -> (Vec<Value>, u64) {
        let (mut log, mut text) = (fs::File::open(self.folder.path().join("audit.log")).unwrap(), String::new());
        log.seek(SeekFrom::Start(offset)).unwrap();
        log.read_to_string(&mut text).unwrap();
        let whole = &text[..text.rfind('\n').map_or(0, |end| end + 1)];
        (whole.lines().map(|line| serde_json::from_str(line).unwrap()).collect(), offset + whole.len() as u64)
    }
}

fn minimal_crd(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase()).replace("sss", "sses");
    let subresources = match kind {
        "MachineClass" => json!(null),
        "Machine" => json!({"status": {}}),
        _ => {
            json!({"status": {}, "scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}})
        }
    };
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": "v1alpha1", "served": true, "storage": true, "schema": schema, "subresources": subresources});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.machine.sapcloud.io")},
        "spec": {"group": "machine.sapcloud.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]},
    })
}
