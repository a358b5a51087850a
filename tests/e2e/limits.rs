//! Input that is too large, and credentials that cannot be used. None of this needs a cluster.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::offline::mcmctl;
use crate::run::{Running, start};

pub const TESTS: &[(&str, fn())] = &crate::tests![
    no_input_can_use_up_the_memory,
    a_credential_that_cannot_be_used_is_named_and_not_shown,
    text_that_kubectl_could_not_print_is_not_stored,
];

/// mcmctl with 2 GB of address space.
fn capped() -> Command {
    let mut command = Command::new("/bin/sh");
    command.env_clear().env("PATH", "/usr/bin:/bin");
    command.args(["-c", "ulimit -v 2000000 && exec \"$0\" \"$@\"", env!("CARGO_BIN_EXE_mcmctl")]);
    command
}

/// A listener that never answers stands for the server, which none of these runs should get as far as.
fn get_as(user: &Value, mut cluster: Value, folder: &tempfile::TempDir) -> Running {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    cluster["server"] = json!(format!("https://{}", listener.local_addr().unwrap()));
    cluster["insecure-skip-tls-verify"] = json!(true);
    let config = json!({
        "current-context": "one",
        "clusters": [{"name": "one", "cluster": cluster}],
        "users": [{"name": "one", "user": user}],
        "contexts": [{"name": "one", "context": {"cluster": "one", "user": "one"}}],
    });
    let file = folder.path().join("config");
    fs::write(&file, config.to_string()).unwrap();
    start(capped().env("KUBECONFIG", file), "get")
}

fn no_input_can_use_up_the_memory() {
    let folder = tempfile::tempdir().unwrap();
    let bomb = folder.path().join("bomb");
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", "));
    fs::write(&bomb, format!("a0: &a0 x\n{}", (1..=9).map(level).collect::<String>())).unwrap();
    for flag in ["--sandbox=", "--kubeconfig="] {
        start(&mut capped(), &format!("get {flag}{}", bomb.display())).exits(1).says("past the limit");
        start(&mut capped(), &format!("get {flag}/dev/zero")).exits(1).says("larger than the limit");
    }
    for name in ["a.yaml", "b.yaml"] {
        fs::write(folder.path().join(name), "# nothing\n".repeat(300_000)).unwrap();
    }
    let directory = format!("--sandbox rolling-update -f {}", folder.path().display());
    start(&mut capped(), &directory).exits(1).says("larger than the limit of 4 MiB");
    for user in [
        json!({"exec": {"command": "yes"}}),
        json!({"exec": {"command": "sh", "args": ["-c", "exec cat /dev/zero >&2"]}}),
        json!({"tokenFile": "/dev/zero"}),
        json!({"client-key": "/dev/zero"}),
    ] {
        get_as(&user, json!({}), &folder).exits(1).says("larger than the limit");
    }
}

fn a_credential_that_cannot_be_used_is_named_and_not_shown() {
    let folder = tempfile::tempdir().unwrap();
    for (user, cluster, cause) in [
        (json!({"token": "hush\nhush"}), json!({}), "token has a line break"),
        (json!({"client-certificate-data": "aGk=", "client-key-data": "hush!"}), json!({}), "client-key-data"),
        (json!({}), json!({"proxy-url": "gopher://me:hush@127.0.0.1:1"}), "proxy-url"),
    ] {
        let said = get_as(&user, cluster, &folder).exits(1).says(cause).err;
        assert!(!said.contains("hush"), "{said}");
    }
    let file = folder.path().join("twice");
    fs::write(&file, "current-context: one\ncurrent-context: two\n").unwrap();
    start(mcmctl().env("KUBECONFIG", file), "get").exits(1).says("\"current-context\" is given twice");
}

fn text_that_kubectl_could_not_print_is_not_stored() {
    for flags in ["--restart=a\u{9b}b", "--class v2 --change-cause a\u{9b}b"] {
        start(&mut mcmctl(), &format!("--sandbox rolling-update workers {flags}")).exits(2).says("U+009B");
    }
}
