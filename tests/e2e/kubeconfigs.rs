//! Unusual kubeconfigs and manifests on which kubectl works.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::{fs, thread};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{CertificateParams, KeyPair};
use serde_json::{Value, json};

use crate::connecting::{plugin, with_config, with_user};
use crate::offline::mcmctl;
use crate::run::{deployment, start};
use crate::support::server::Server;
use crate::support::site::{object, pool_spec};

pub const TESTS: &[crate::Test] = &crate::tests![
    incomplete_entries_that_are_not_used_do_no_harm,
    empty_fields_are_unset_and_base64_may_be_wrapped,
    an_exec_plugin_runs_once_and_is_told_that_there_is_no_terminal,
    a_missing_exec_plugin_is_named_with_its_install_hint,
    a_certificate_that_cannot_be_used_is_named_with_its_remedy,
    a_class_is_stored_without_its_nulls,
];

pub const OFFLINE_TESTS: &[(&str, fn())] = &crate::tests![no_credentials_are_sent_in_the_clear];

fn operator() -> Value {
    json!({"token": "operator-secret"})
}

fn incomplete_entries_that_are_not_used_do_no_harm(server: &Server) {
    let site = deployment(server, 0, 1, 0);
    let mut config = server.config(operator(), &site.namespace);
    for (list, entry) in [
        ("contexts", json!({"name": "no-cluster", "context": {"user": "test"}})),
        ("contexts", json!({"name": "misspelt", "context": {"cluster": "tset"}})),
        ("contexts", json!({"context": {"cluster": null}})),
        ("users", json!({"name": "a", "user": {"auth-provider": {"config": null}}})),
        ("users", json!({"name": "b", "user": {"exec": {"interactiveMode": "", "provideClusterInfo": null}}})),
        ("clusters", json!({"name": "c", "cluster": {"extensions": [{"name": "bare"}]}})),
    ] {
        config[list].as_array_mut().unwrap().push(entry);
    }
    start(&mut with_config(&site, &config), "get").exits(0).says("mcd/pool");
    start(&mut with_config(&site, &config), "get --context no-cluster").exits(1).says("names no cluster");
    start(&mut with_config(&site, &config), "get --context misspelt").exits(1).says("did you mean test?");
}

fn empty_fields_are_unset_and_base64_may_be_wrapped(server: &Server) {
    let site = deployment(server, 0, 1, 0);
    let encoded = BASE64_STANDARD.encode(fs::read(server.folder.path().join("certs/apiserver.crt")).unwrap());
    let lines: Vec<&str> = encoded.as_bytes().chunks(76).map(|line| str::from_utf8(line).unwrap()).collect();
    let user = json!({"token": "operator-secret\n", "username": "", "password": "", "client-certificate": ""});
    let mut config = server.config(user, &site.namespace);
    config["clusters"][0]["cluster"] =
        json!({"server": server.url, "certificate-authority-data": lines.join("\r\n"), "tls-server-name": ""});
    start(&mut with_config(&site, &config), "get").exits(0).says("mcd/pool");
}

fn an_exec_plugin_runs_once_and_is_told_that_there_is_no_terminal(server: &Server) {
    let site = deployment(server, 0, 1, 0);
    let credential = json!({"kind": "ExecCredential", "status": operator()});
    let calls = server.file("");
    let script =
        format!("echo \"$KUBERNETES_EXEC_INFO\" >> {}; echo \"$NOTE\" >&2; echo '{credential}'", calls.display());
    let mut user = plugin(&script);
    let note = json!({"name": "NOTE", "value": "visit this page"});
    json_patch::merge(
        &mut user["exec"],
        &json!({"interactiveMode": "IfAvailable", "provideClusterInfo": true, "env": [note]}),
    );
    start(&mut with_user(&site, user.clone()), "status pool").exits(0).says("visit this page");

    let calls = fs::read_to_string(calls).unwrap();
    assert_eq!(calls.lines().count(), 1, "{calls}");
    let told = &serde_json::from_str::<Value>(&calls).unwrap()["spec"];
    assert_eq!((&told["interactive"], &told["cluster"]["server"]), (&json!(false), &json!(server.url)));

    user["exec"]["interactiveMode"] = json!("Always");
    start(&mut with_user(&site, user), "get").exits(1).says("standard input is not a terminal");
}

fn a_missing_exec_plugin_is_named_with_its_install_hint(server: &Server) {
    let site = deployment(server, 0, 1, 0);
    let user = json!({"exec": {"command": "absent-login", "installHint": "Ask the platform team for it."}});
    start(&mut with_user(&site, user), "get").exits(1).says("absent-login").says("Ask the platform team for it.");
}

/// The certificate in PEM, with its version field changed from 3 to 1. No library here writes the old form.
fn as_version_1(der: &[u8]) -> String {
    const VERSION_3: [u8; 5] = [0xa0, 3, 2, 1, 2];
    let mut der = der.to_vec();
    let field = der.windows(VERSION_3.len()).position(|bytes| bytes == VERSION_3).unwrap();
    der[field + VERSION_3.len() - 1] = 0;
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(der))
}

fn a_certificate_that_cannot_be_used_is_named_with_its_remedy(server: &Server) {
    let site = deployment(server, 0, 1, 0);
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::default().signed_by(&key, &server.client_issuer).unwrap();
    let user = json!({
        "client-certificate": server.file(as_version_1(certificate.der())),
        "client-key": server.file(key.serialize_pem()),
    });
    start(&mut with_user(&site, user), "get")
        .exits(1)
        .says("client certificate is X.509 version 1")
        .says("signed again");

    // P-521 is the curve that people meet. The TLS library refuses a key that it cannot read in the same way.
    let unreadable_key = "-----BEGIN PRIVATE KEY-----\nMAMCAQA=\n-----END PRIVATE KEY-----\n";
    let user = json!({"client-certificate": server.file(certificate.pem()), "client-key": server.file(unreadable_key)});
    start(&mut with_user(&site, user), "get").exits(1).says("client key").says("P-521");

    // The file holds the server's certificate, and then that of its authority.
    let chain = fs::read_to_string(server.folder.path().join("certs/apiserver.crt")).unwrap();
    let own_certificate = chain.split_inclusive("-----END CERTIFICATE-----\n").next().unwrap();
    let mut config = server.config(operator(), &site.namespace);
    config["clusters"][0]["cluster"]["certificate-authority"] = json!(server.file(own_certificate));
    start(&mut with_config(&site, &config), "get").exits(1).says("has to hold the authority that signed");
}

fn a_class_is_stored_without_its_nulls(server: &Server) {
    let site = deployment(server, 0, 1, 0);
    let class = object("MachineClass", "fresh", &json!({"iam": null, "disks": [{"size": 1, "key": null}, null]}));
    let pool = object("MachineDeployment", "pool", &pool_spec("pool", 0, "fresh"));
    site.start(&format!("rolling-update -f {}", server.file(json!([class, pool]).to_string()).display())).exits(0);
    let stored = site.api.get(&site.path("machineclasses/fresh"));
    assert_eq!(stored["providerSpec"], json!({"disks": [{"size": 1}, null]}));
}

/// Runs `get` as this user against a plain HTTP server, which refuses it. Returns the head of the first request.
fn request_in_the_clear(user: &Value, command: &mut Command) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = json!({
        "current-context": "plain",
        "clusters": [{"name": "plain", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        "users": [{"name": "plain", "user": user}],
        "contexts": [{"name": "plain", "context": {"cluster": "plain", "user": "plain"}}],
    });
    let (sender, heads) = std::sync::mpsc::channel();
    thread::spawn(move || {
        for mut connection in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&connection).lines().map_while(Result::ok);
            sender.send(lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")).ok();
            connection.write_all(b"HTTP/1.1 403 Forbidden\r\nconnection: close\r\n\r\n").ok();
        }
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, config.to_string()).unwrap();
    start(command.env("KUBECONFIG", file.path()).env("PATH", "/usr/bin:/bin"), "get --as someone").exits(1).says("403");
    heads.recv().unwrap().to_lowercase()
}

fn no_credentials_are_sent_in_the_clear() {
    let from_plugin = plugin(&format!("echo '{}'", json!({"status": operator()})));
    for user in [operator(), json!({"username": "me", "password": "my-secret"}), from_plugin] {
        let head = request_in_the_clear(&user, &mut mcmctl());
        assert!(head.contains("impersonate-user: someone") && !head.contains("authorization"), "{head}");
    }
}
