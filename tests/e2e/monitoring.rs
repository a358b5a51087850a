//! What a guard serves under `--listen`, and the manifests that watch it.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::run::start;
use crate::support::server::{Server, free_port};
use crate::support::site::{Options, Site};
use crate::support::until;

pub const TESTS: &[crate::Test] = &crate::tests![
    a_guard_without_its_server_is_healthy_and_not_ready_whatever_its_clients_do,
    the_alerts_fire_when_they_should_and_name_sections_of_the_manual,
];

pub fn has_promtool() -> bool {
    Command::new("promtool").arg("--version").output().is_ok()
}

/// The whole answer, or an empty one.
pub fn get(port: u16, path: &str) -> String {
    send(port, &format!("GET {path} HTTP/1.1\r\nHost: guard\r\n\r\n"))
}

fn send(port: u16, request: &str) -> String {
    let mut answer = String::new();
    if let Ok(mut stream) = TcpStream::connect(("127.0.0.1", port)) {
        stream.write_all(request.as_bytes()).ok();
        stream.read_to_string(&mut answer).ok();
    }
    answer
}

pub fn assert_well_formed(metrics: &str) {
    let mut promtool = Command::new("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
    promtool.stdin.take().unwrap().write_all(metrics.as_bytes()).unwrap();
    assert!(promtool.wait().unwrap().success(), "{metrics}");
}

fn a_guard_without_its_server_is_healthy_and_not_ready_whatever_its_clients_do(server: &Server) {
    let (site, port) = (Site::new(server, Options::default()), free_port());
    let mut config = server.config(json!({"token": "unknown"}), &site.namespace);
    config["clusters"][0]["cluster"]["server"] = json!(format!("https://127.0.0.1:{}", free_port()));
    let words =
        format!("guard --all --listen 127.0.0.1:{port} --kubeconfig {}", server.file(config.to_string()).display());
    let guard = start(&mut site.mcmctl(), &words);
    until("the guard listens", || get(port, "/healthz").starts_with("HTTP/1.1 200"));

    let _silent: Vec<TcpStream> = (0..200).map(|_| TcpStream::connect(("127.0.0.1", port)).unwrap()).collect();
    assert!(send(port, "nonsense\r\n\r\n").starts_with("HTTP/1.1 400"));
    assert!(send(port, "POST /metrics HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 405"));
    assert!(get(port, "/pause").starts_with("HTTP/1.1 404"));
    assert!(get(port, "/readyz").starts_with("HTTP/1.1 503"));
    start(&mut site.mcmctl(), &words).exits(1).says("cannot listen on");
    assert!(get(port, "/healthz").starts_with("HTTP/1.1 200"));
    guard.signal(Signal::SIGTERM).exits(143);
}

fn the_alerts_fire_when_they_should_and_name_sections_of_the_manual(_: &Server) {
    let document = serde_yaml::Deserializer::from_str(include_str!("../../docs/deploy/guard-monitoring.yaml")).last();
    let rules = Value::deserialize(document.unwrap()).unwrap()["spec"].take();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("rules.yaml"), rules.to_string()).unwrap();
    fs::write(folder.path().join("alerts.yaml"), include_str!("alerts.yaml")).unwrap();
    assert!(
        Command::new("promtool")
            .args(["test", "rules", "alerts.yaml"])
            .current_dir(&folder)
            .status()
            .unwrap()
            .success()
    );

    let manual = include_str!("../../docs/guard.md").to_lowercase();
    for rule in rules["groups"][0]["rules"].as_array().unwrap() {
        let (_, anchor) = rule["annotations"]["runbook"].as_str().unwrap().split_once('#').unwrap();
        assert!(manual.contains(&format!("# {}\n", anchor.replace('-', " "))), "{anchor}");
    }
}
