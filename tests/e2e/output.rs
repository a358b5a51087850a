//! What is printed, and what happens when it cannot be.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::offline::mcmctl;
use crate::run::{deployment, start};
use crate::support::server::{Process, Server};
use crate::support::site::{object, pool_spec};
use crate::support::until;

pub const TESTS: &[crate::Test] = &crate::tests![
    a_run_whose_output_nobody_reads_rolls_on_and_stops_on_a_signal,
    a_late_reader_gets_every_line_in_order,
    suggested_commands_work_as_printed,
];

pub const OFFLINE_TESTS: &[(&str, fn())] = &crate::tests![a_result_that_cannot_be_written_is_an_error];

/// A stream that takes no more until its other end, which is returned first, is read. It is full of newlines.
fn full_stream() -> (UnixStream, OwnedFd) {
    let (reader, mut writer) = UnixStream::pair().unwrap();
    writer.set_nonblocking(true).unwrap();
    let error = std::iter::repeat_with(|| writer.write(b"\n")).find_map(Result::err).unwrap();
    assert_eq!(error.kind(), ErrorKind::WouldBlock);
    writer.set_nonblocking(false).unwrap();
    (reader, writer.into())
}

fn start_into(mut command: Command, words: &str, stream: OwnedFd) -> Process {
    command.args(words.split(' ')).stdout(stream.try_clone().unwrap()).stderr(stream);
    Process(command.spawn().unwrap())
}

fn a_run_whose_output_nobody_reads_rolls_on_and_stops_on_a_signal(server: &Server) {
    let site = deployment(server, 3, 1, 0);
    let (_reader, stream) = full_stream();
    let mut run = start_into(site.mcmctl(), "rolling-update pool --class v2 --update-period 1h -v", stream);
    site.await_running("v2", 2);
    kill(Pid::from_raw(run.0.id() as i32), Signal::SIGTERM).unwrap();
    until("the run has ended", || run.0.try_wait().unwrap().is_some());
    assert_eq!(run.0.wait().unwrap().code(), Some(143));
    assert_eq!(site.pool()["spec"]["paused"], true);
}

fn a_late_reader_gets_every_line_in_order(server: &Server) {
    let site = deployment(server, 2, 1, 0);
    let (mut reader, stream) = full_stream();
    let mut run = start_into(site.mcmctl(), "rolling-update pool --class v2", stream);
    site.await_running("v2", 2);
    until("the pool is released", || site.pool()["spec"]["strategy"]["type"] == "RollingUpdate");
    let mut printed = String::new();
    reader.read_to_string(&mut printed).unwrap();
    assert!(run.0.wait().unwrap().success(), "{printed}");
    // The first of these goes to standard error, and the others to standard output.
    let landmarks = ["context test", "class v1 -> v2", "from 1 to 0", "2 machines of class v2"];
    let places = landmarks.map(|text| printed.find(text).unwrap_or_else(|| panic!("{text:?} is not in {printed}")));
    assert!(places.is_sorted(), "{printed}");
}

fn a_result_that_cannot_be_written_is_an_error() {
    // macOS has no such device.
    let Ok(full_disk) = File::options().write(true).open("/dev/full") else { return };
    let cases = [
        ("get -o json", 1),
        ("get", 1),
        ("status workers -o yaml", 1),
        ("history workers", 1),
        ("rolling-update workers --class v2 --dry-run", 1),
        ("version", 1),
        ("completion bash", 1),
        ("--help", 1),
        ("--version", 1),
        // The pool has been changed, which exit code 1 would deny.
        ("scale workers --replicas 3", 0),
    ];
    for (words, code) in cases {
        let mut command = mcmctl();
        let output = command.arg("--sandbox").args(words.split(' ')).stdout(full_disk.try_clone().unwrap()).output();
        let output = output.unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(code), "{words}: {said}");
        assert!(said.contains("cannot write to standard output: No space left"), "{words}: {said}");
    }
}

/// The first command in backquotes that begins with this program.
fn suggestion<'a>(text: &'a str, program: &str) -> &'a str {
    text.split('`').skip(1).find(|quoted| quoted.starts_with(program)).unwrap_or_else(|| panic!("none in {text}"))
}

fn suggested_commands_work_as_printed(server: &Server) {
    let site = deployment(server, 2, 1, 0);
    let kubeconfig = server.kubeconfig("operator");
    let mut manifest = object("MachineDeployment", "pool", &pool_spec("pool", 2, "v2"));
    manifest["metadata"]["namespace"] = json!(site.namespace);
    let file = server.file(manifest.to_string());
    let roll = |more: &str| {
        let flags = format!("--kubeconfig {} --as o'neil --as-group system:masters", kubeconfig.display());
        start(&mut mcmctl(), &format!("rolling-update -f {} {flags} {more}", file.display()))
    };
    let as_printed = format!(r"--kubeconfig {} --as 'o'\''neil' --as-group system:masters", kubeconfig.display());

    let result: Value = roll("--canary 1 --stop-after-canary -o json").exits(0).result();
    let mut hints = result["hints"].as_array().unwrap().iter().filter_map(Value::as_str);
    let resume = suggestion(hints.find(|hint| hint.starts_with("to go on")).unwrap(), "mcmctl");
    let approval = result["approval"].as_str().unwrap();
    assert_eq!(resume, format!("mcmctl {as_printed} -n {} resume mcd/pool --approval {approval}", site.namespace));
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_mcmctl")).parent().unwrap();
    start(Command::new("/bin/sh").env_clear().env("PATH", folder).args(["-c", resume]), "").exits(0);
    site.settled("v2", 2);

    site.patch_pool(json!({"spec": {"paused": true, "rollbackTo": {"revision": 1}}}));
    let refusal = roll("").exits(1).err;
    let expected = format!("kubectl {as_printed} -n {} patch machinedeployment pool", site.namespace);
    assert!(suggestion(&refusal, "kubectl").starts_with(&expected), "{refusal}");
}
