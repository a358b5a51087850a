//! Finding the cluster and logging in, as kubectl does.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use serde_json::{Value, json};

use crate::access::{grant, token};
use crate::proxy::{Fault, Proxy};
use crate::run::{deployment, start};
use crate::support::server::{CRDS, Server, free_port};
use crate::support::site::{Options, Site, object, pool_spec, rolling};
use crate::support::until;

pub const TESTS: &[crate::Test] = &crate::tests![
    a_rollout_outlives_certificates_from_an_exec_plugin,
    the_nodes_can_be_in_another_cluster_whose_crd_is_newer,
    each_kind_of_credential_logs_in,
    the_log_of_decisions_gives_phase_counts_and_reason_and_no_credential,
    kubeconfigs_merge_and_contexts_bring_their_namespace,
    a_broken_kubeconfig_is_an_error_that_quotes_no_credential,
    the_proxy_of_the_kubeconfig_or_the_environment_is_used,
    writes_are_signed_and_warnings_are_shown,
    printed_yaml_reads_back_the_same_in_kubernetes,
];

/// A client certificate and its key, in PEM.
fn certificate(server: &Server, expires: SystemTime) -> (String, String) {
    let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::default());
    params.distinguished_name.push(DnType::CommonName, "someone");
    params.distinguished_name.push(DnType::OrganizationName, "system:masters");
    (params.not_after, params.extended_key_usages) = (expires.into(), vec![ExtendedKeyUsagePurpose::ClientAuth]);
    (params.signed_by(&key, &server.client_issuer).unwrap().pem(), key.serialize_pem())
}

pub fn with_config(site: &Site, config: &Value) -> Command {
    let mut command = site.mcmctl();
    command.env("KUBECONFIG", site.server.file(config.to_string()));
    command
}

pub fn with_user(site: &Site, credentials: Value) -> Command {
    with_config(site, &site.server.config(credentials, &site.namespace))
}

pub fn plugin(script: &str) -> Value {
    json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script], "interactiveMode": "Never"}})
}

fn a_rollout_outlives_certificates_from_an_exec_plugin(server: &Server) {
    const LIFE: Duration = Duration::from_secs(6);
    let site = deployment(server, 3, 1, 0);
    let (current, handed_out) = (server.file(""), server.file(""));
    let issue = || {
        let expires = SystemTime::now() + LIFE;
        let (certificate, key) = certificate(server, expires);
        let expiry = humantime::format_rfc3339_seconds(expires).to_string();
        let status = json!({"clientCertificateData": certificate, "clientKeyData": key, "expirationTimestamp": expiry});
        let credential =
            json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
        fs::rename(server.file(format!("{credential}\n")), &current).unwrap();
    };
    issue();
    let (began, mut command) = (
        SystemTime::now(),
        with_user(&site, plugin(&format!("tee -a {} < {}", handed_out.display(), current.display()))),
    );
    let mut run = start(&mut command, "rolling-update pool --class v2 --update-period 7s");
    while run.child().try_wait().unwrap().is_none() {
        issue();
        thread::sleep(Duration::from_millis(500));
    }
    run.exits(0);
    let used: std::collections::BTreeSet<String> =
        fs::read_to_string(handed_out).unwrap().lines().map(str::to_owned).collect();
    assert!(began.elapsed().unwrap() > 2 * LIFE && used.len() >= 3, "{} certificates were used", used.len());
    assert_eq!(site.settled("v2", 3), [4, 3, 3, 3]);
}

/// Both need a server of their own, so they share one.
fn the_nodes_can_be_in_another_cluster_whose_crd_is_newer(server: &Server) {
    let other = Server::start();
    let site = Site::new(server, Options { target: Some(&other), ..Options::default() });
    site.add("MachineDeployment", &["pool"], 2, "v1", &rolling(1, 0));
    site.idle("rolling-update pool --class v2 --dry-run", 0).says("--target-kubeconfig");
    let flag = format!("--target-kubeconfig {}", other.kubeconfig("operator").display());
    let run = site.start(&format!("rolling-update pool --class never-ready {flag}"));
    let marked = || {
        site.nodes_on(&other)
            .iter()
            .filter(|node| node["spec"]["taints"].is_array() || node["metadata"]["annotations"].is_object())
            .count()
    };
    until("the Nodes are marked", || marked() == 2);
    drop(run);
    site.start(&format!("rolling-update pool --class v2 --take-over {flag}")).exits(0);
    site.settled("v2", 2);
    assert_eq!(marked(), 0);

    let newer = Site::new(&other, Options { controller: None, ..Options::default() });
    let (mut spec, crd) = (pool_spec("pool", 1, "v2"), format!("{CRDS}/machinedeployments.machine.sapcloud.io"));
    newer.add("MachineDeployment", &["pool"], 1, "v1", &rolling(1, 0));
    spec["template"]["spec"]["bootOrder"] = json!("disk");
    let command =
        format!("rolling-update -f {}", other.file(object("MachineDeployment", "pool", &spec).to_string()).display());
    newer.idle(&command, 1).says("spec.template.spec.bootOrder is not a known field");
    // Servers before Kubernetes 1.24 do not publish the schema that tells a new field from a typo.
    if newer.api.try_get("/openapi/v3").is_ok() {
        for crd in [crd.clone(), crd.replace("deployments", "sets")] {
            let open = |field: &str, inner: Value| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {field: inner}});
            let mut versions = newer.api.get(&crd)["spec"]["versions"].take();
            let schema = open("spec", open("template", open("spec", open("bootOrder", json!({"type": "string"})))));
            json_patch::merge(&mut versions[0]["schema"]["openAPIV3Schema"], &schema);
            newer.api.patch(&crd, &json!({"spec": {"versions": versions}}));
        }
        until("the schema is published", || {
            newer
                .api
                .try_get("/openapi/v3/apis/machine.sapcloud.io/v1alpha1")
                .is_ok_and(|schema| schema.to_string().matches("bootOrder").count() == 2)
        });
        newer.start(&command).exits(0);
        assert_eq!(newer.pool()["spec"]["template"]["spec"]["bootOrder"], "disk");
    }
}

fn each_kind_of_credential_logs_in(server: &Server) {
    let site = deployment(server, 0, 1, 0);
    grant(&site);
    let (certificate, key) = certificate(server, SystemTime::now() + Duration::from_secs(3600));
    let relative = |content: String| server.file(content).file_name().unwrap().to_str().unwrap().to_owned();
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "operator-secret"}});
    let oidc =
        json!({"id-token": token(&site, "mcmctl-reader"), "idp-issuer-url": "https://127.0.0.1:1", "client-id": "x"});
    for credentials in [
        json!({"tokenFile": relative("operator-secret\n".to_owned())}),
        json!({"client-certificate": relative(certificate), "client-key": relative(key)}),
        plugin(&format!("echo '{credential}'")),
        json!({"auth-provider": {"name": "oidc", "config": oidc}}),
    ] {
        start(&mut with_user(&site, credentials), "get -vvv").exits(0).says("mcd/pool").says("200 OK");
    }
    start(&mut with_user(&site, json!({"token": "wrong-secret"})), "get -v=9").exits(1).says("does not accept");
    for script in [format!("echo '{credential}'; exit 3"), "echo 'token: [operator-secret'".to_owned()] {
        start(&mut with_user(&site, plugin(&script)), "get -v").exits(1).says("exec plugin");
    }
    site.start("get --as nobody").exits(1).says("\"nobody\" cannot list");
    site.start("get --as nobody --as-group system:masters").exits(0);
}

fn the_log_of_decisions_gives_phase_counts_and_reason_and_no_credential(server: &Server) {
    const TOKEN: &str = "operator-secret";
    let site = deployment(server, 1, 1, 0);
    let (certificate, key) = certificate(server, SystemTime::now() + Duration::from_secs(3600));
    let plugin_that_prints = |status: Value| {
        let credential =
            json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
        plugin(&format!("cat {}", server.file(credential.to_string()).display()))
    };
    let logins = [
        (json!({"token": TOKEN}), "v2"),
        (plugin_that_prints(json!({"token": TOKEN})), "v1"),
        (plugin_that_prints(json!({"clientCertificateData": certificate, "clientKeyData": key})), "v2"),
    ];
    for (credentials, class) in logins {
        let command = format!("rolling-update pool --class {class} -vv");
        let ran = start(&mut with_user(&site, credentials), &command).exits(0);
        let decisions: Vec<&str> = ran.err.lines().filter(|line| line.starts_with("DEBUG")).collect();
        assert!(decisions.iter().all(|line| line.starts_with("DEBUG pool=mcd/pool ")), "{}", ran.err);
        let scaling = decisions.iter().find(|line| line.contains("step=\"scale ")).expect(&ran.err);
        for field in ["phase=\"", "serving=1", "floor=1", "ceiling=2", "because=\""] {
            assert!(scaling.contains(field), "{field} is not in {scaling}");
        }
        assert!(!ran.out.contains("because="), "{}", ran.out);
        for secret in [TOKEN, "ExecCredential"].into_iter().chain(key.lines().filter(|line| line.len() > 16)) {
            assert!(!ran.err.contains(secret) && !ran.out.contains(secret), "{secret} is in:\n{}{}", ran.out, ran.err);
        }
        site.settled(class, 1);
    }
    for one_level in ["-v", "-v=9"] {
        let ran = site.idle(&format!("rolling-update pool --class v1 --dry-run {one_level}"), 0).says("200 OK");
        assert!(!ran.err.contains("because="), "{}", ran.err);
    }
}

fn kubeconfigs_merge_and_contexts_bring_their_namespace(server: &Server) {
    let site = deployment(server, 0, 1, 0);
    let elsewhere =
        json!({"name": "elsewhere", "context": {"cluster": "test", "user": "test", "namespace": "default"}});
    let first = server.file(json!({"kind": "Config", "current-context": "", "contexts": [elsewhere]}).to_string());
    let list = std::env::join_paths([&first, &server.folder.path().join("absent"), &site.kubeconfig]).unwrap();
    let merged = |words: &str| start(site.mcmctl().env("KUBECONFIG", &list), words);
    merged("scale pool --replicas 0")
        .exits(0)
        .says(&format!("context test, server {}, namespace {}", server.url, site.namespace));
    merged("get --context elsewhere").exits(0).says("No pools found in the namespace default");
    merged(&format!("get --context elsewhere -n {}", site.namespace)).exits(0).says("mcd/pool");
    merged("get --context elsewere").exits(1).says("did you mean elsewhere?");

    let mut manifest = object("MachineDeployment", "pool", &pool_spec("pool", 0, "v2"));
    manifest["metadata"]["namespace"] = json!(site.namespace);
    let command = format!("rolling-update --context elsewhere -f {}", server.file(manifest.to_string()).display());
    merged(&format!("{command} -n default")).exits(1).says("but -n says default");
    merged(&command).exits(0).says(&format!("namespace {}", site.namespace));
}

fn a_broken_kubeconfig_is_an_error_that_quotes_no_credential(server: &Server) {
    let site = deployment(server, 0, 1, 0);
    let wrong_type = server.file("users:\n- name: a\n- name: b\n  user: operator-secret\n");
    for (path, cause) in [
        (wrong_type, "at line 3"),
        (server.file("users:\n- name: a\n  user: operator-secret\n  : ]"), "at line 4"),
        (server.folder.path().join("absent"), "no file that KUBECONFIG names"),
        (server.file(""), "no current context"),
        (server.file(server.config(json!({}), "my team").to_string()), "the namespace \"my team\" is not a valid name"),
    ] {
        // These would send a client that falls back to the in-cluster account to the test's server.
        let in_pod = [
            ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
            ("KUBERNETES_SERVICE_PORT", server.url.rsplit(':').next().unwrap()),
        ];
        start(site.mcmctl().env("KUBECONFIG", path).envs(in_pod), "get").exits(1).says(cause);
    }
    let mut config = server.config(json!({"token": "operator-secret"}), "default");
    config["clusters"][0]["cluster"]["certificate-authority"] = json!("client-ca.crt");
    start(&mut with_config(&site, &config), "get").exits(1).says("invalid peer certificate");
    config["clusters"][0]["cluster"]["server"] = json!(format!("https://me:my-secret@127.0.0.1:{}", free_port()));
    let result = start(&mut with_config(&site, &config), "rolling-update pool --class v2 -o json")
        .exits(1)
        .says("Connection refused")
        .result();
    assert_eq!(result["result"], "refused");
}

fn the_proxy_of_the_kubeconfig_or_the_environment_is_used(server: &Server) {
    let site = deployment(server, 0, 1, 0);
    let (listener, (sender, tunnels)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let proxy = format!("http://{}", listener.local_addr().unwrap());
    let address = server.url.trim_start_matches("https://").to_owned();
    let expected = format!("CONNECT {address} HTTP/1.1");
    thread::spawn(move || {
        for mut inner in listener.incoming().map(Result::unwrap) {
            let head: Vec<String> =
                BufReader::new(&inner).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            sender.send(head[0].clone()).unwrap();
            inner.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let outer = TcpStream::connect(&address).unwrap();
            for (mut from, mut to) in [(inner.try_clone().unwrap(), outer.try_clone().unwrap()), (outer, inner)] {
                thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    let first_tunnel = |cluster: Value, from_environment: &str| {
        let mut config = server.config(json!({"token": "operator-secret"}), &site.namespace);
        json_patch::merge(&mut config["clusters"][0]["cluster"], &cluster);
        start(with_config(&site, &config).env("HTTPS_PROXY", from_environment), "get").exits(0).says("mcd/pool");
        tunnels.try_iter().collect::<Vec<_>>().into_iter().next()
    };
    assert_eq!(first_tunnel(json!({"proxy-url": proxy}), ""), Some(expected));
    assert_eq!(first_tunnel(json!({}), &proxy), None, "loopback goes direct");
    // The name resolves nowhere; the proxy connects to the test's server whatever it is asked for.
    let remote = json!({"server": "https://cluster.invalid:443", "tls-server-name": "kubernetes"});
    assert_eq!(first_tunnel(remote, &proxy).unwrap(), "CONNECT cluster.invalid:443 HTTP/1.1");
}

fn writes_are_signed_and_warnings_are_shown(server: &Server) {
    let site = deployment(server, 0, 1, 0);
    let proxy = Proxy::start(&site, |_, _| Some(Fault::Warning));
    let ran = start(site.mcmctl().env("KUBECONFIG", &proxy.kubeconfig), "rolling-update pool --class v2").exits(0);
    assert_eq!(ran.err.matches("the server says: this \"API\" is old").count(), 1);
    let is_ours = |entry: &&Value| {
        entry["user"]["username"] == "operator"
            && entry["verb"] == "patch"
            && entry["objectRef"]["namespace"] == *site.namespace
    };
    let (audit, _) = server.audit(0);
    let write = audit.iter().find(is_ours).unwrap();
    assert_eq!(write["userAgent"], concat!("mcmctl/", env!("CARGO_PKG_VERSION")));
    assert!(write["requestURI"].as_str().unwrap().ends_with("?fieldManager=mcmctl"));
}

/// The API server reads YAML with the library that kubectl uses.
fn printed_yaml_reads_back_the_same_in_kubernetes(server: &Server) {
    let site = Site::new(server, Options::default());
    let tricky = ["yes", "n", "Off", "0o7", "010", "1_000", "1e3", "1:30", "2026-01-01", "~", "", "a: b", "é\u{85}\n"];
    let annotations: Value = tricky
        .iter()
        .enumerate()
        .map(|(index, text)| (format!("a{index}"), *text))
        .chain([("y".to_owned(), "on")])
        .collect();
    site.add(
        "MachineDeployment",
        &["pool"],
        0,
        "v1",
        &json!({"strategy": rolling(1, 0)["strategy"], "template": {"metadata": {"annotations": annotations}}}),
    );
    site.idle("status pool --watch", 0);
    let [yaml, json] = ["yaml", "json"].map(|format| site.idle(&format!("history pool -o {format}"), 0).out);
    let body = format!(
        "apiVersion: machine.sapcloud.io/v1alpha1\nkind: MachineClass\nmetadata: {{name: echo}}\nproviderSpec:\n  {}",
        yaml.replace('\n', "\n  ")
    );
    let echoed = site.api.send("POST", &site.path("machineclasses"), "application/yaml", body).unwrap();
    assert_eq!(echoed["providerSpec"], serde_json::from_str::<Value>(&json).unwrap());
    assert_eq!(echoed["providerSpec"]["revisions"][0]["template"]["metadata"]["annotations"], annotations);
}
