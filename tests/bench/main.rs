//! The benchmark: `cargo bench --bench rollout -- [race] [drains] [scale] [machines] [pools] [all-at-once] [preview]
//! [pods] [guard] [seed] [--chart FILE]`.
//!
//! `race` needs the real controller (`MCM_BINARY` and `MCM_CRDS`). `drains` needs the real machine controller too
//! (`MCM_PROVIDER_BINARY`), with kube-scheduler and kube-controller-manager. `scale` and `seed` need kubectl.
//! `MCMCTL_BINARY` names another build of mcmctl for the parts that start an API server. Memory and CPU time
//! are read from `/proc`, so it runs on Linux. `docs/performance.md` explains the method.

mod chart;
mod drains;
mod guard;
mod pods;
mod preview;
mod race;
mod seed;
mod size;
#[path = "../support/mod.rs"]
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
mod support;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use self::support::assets;
use self::support::server::Server;
use self::support::site::{Options, Site, rolling};

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let parts = ["race", "drains", "scale", "machines", "pools", "all-at-once", "preview", "pods", "guard", "seed"];
    let named = |part: &str| arguments.iter().any(|argument| argument == part);
    let wanted = |part: &str| named(part) || !parts.into_iter().any(named);
    assert!(assets::provide(), "{}", assets::HOW_TO_GET);
    if wanted("race") {
        race::run(arguments.iter().skip_while(|argument| *argument != "--chart").nth(1));
    }
    if wanted("drains") {
        drains::run();
    }
    if wanted("scale") {
        // A server that asks for a client certificate answers the end of the TLS handshake with a session ticket. One
        // that does not is silent there, and only it shows whether the client waits for a delayed acknowledgement.
        scale("asks for client certificates", &Server::start());
        scale("takes tokens only", &Server::start_for_tokens_only());
    }
    if wanted("preview") {
        preview::run();
    }
    if wanted("pods") {
        pods::run();
    }
    if wanted("guard") {
        guard::run();
    }
    if wanted("seed") {
        seed::run();
    }
    let sizes = [
        ("machines", [[1, 500, 1], [1, 5000, 1]]),
        ("pools", [[10, 10, 10], [100, 10, 10]]),
        ("all-at-once", [[10, 10, 10], [100, 10, 100]]),
    ];
    sizes.into_iter().filter(|(part, _)| wanted(part)).for_each(|(_, sizes)| size::run(sizes));
}

struct Usage {
    took: Duration,
    cpu: Duration,
    peak_mib: f64,
}

/// Runs a command to its end, which must be a success.
fn measure(command: &mut Command) -> Usage {
    measure_with_exit(command, 0)
}

fn measure_with_exit(command: &mut Command, code: i32) -> Usage {
    let (started, mut child) =
        (Instant::now(), command.stdout(Stdio::null()).stderr(Stdio::inherit()).spawn().unwrap());
    let read = |file: &str| std::fs::read_to_string(format!("/proc/{}/{file}", child.id())).unwrap();
    let mut peak_kib = 0.0;
    // The memory fields go when the process ends; its CPU time stays until it has been waited for.
    while let Some(peak) =
        read("status").lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok())
    {
        peak_kib = peak;
        std::thread::sleep(Duration::from_millis(10));
    }
    // Fields 14 and 15 are the user and system time of all threads, in hundredths of a second.
    let ticks: u64 = read("stat").split(' ').skip(13).take(2).map(|field| field.parse::<u64>().unwrap()).sum();
    let cpu = Duration::from_millis(10 * ticks);
    assert_eq!(child.wait().unwrap().code(), Some(code), "{command:?}");
    Usage { took: started.elapsed(), cpu, peak_mib: peak_kib / 1024.0 }
}

/// `mcmctl scale` against `kubectl scale`, in turns, with kubectl's discovery cache warm.
fn scale(kind_of_server: &str, server: &Server) {
    const ROUNDS: usize = 41;
    let mut site = Site::new(server, Options::default());
    site.add("MachineDeployment", &["pool"], 1, "v1", &rolling(1, 0));
    // The controller's reaction would take the processor from whichever came next.
    site.controller = None;
    let mut kubectl = Command::new(assets::find("kubectl").expect("`scale` needs kubectl"));
    kubectl.env_clear().env("KUBECONFIG", &site.kubeconfig).env("HOME", server.folder.path());
    let mut commands = [site.mcmctl(), kubectl];
    for (command, replicas) in commands.iter_mut().zip(["2", "1"]) {
        command
            .args(["scale", "machinedeployment/pool", "--replicas", replicas])
            .stdout(Stdio::null())
            .stderr(Stdio::null());
    }
    let mut times = [Vec::new(), Vec::new()];
    for turn in (0..2).cycle().take(2 * ROUNDS) {
        let started = Instant::now();
        assert!(commands[turn].status().unwrap().success());
        times[turn].push(started.elapsed());
    }
    let [ours, theirs] = times.map(|mut times| *times.select_nth_unstable(ROUNDS / 2).1);
    println!(
        "scale on a server that {kind_of_server}, median of {ROUNDS}: mcmctl {ours:.1?}, kubectl {theirs:.1?}: {:.2}x",
        ours.div_duration_f64(theirs)
    );
}
