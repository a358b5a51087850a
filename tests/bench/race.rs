//! The same pool, with the same boot times, rolled by the real controller and by mcmctl.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::{Duration, Instant};

use mcmctl::testkit::Climate;
use serde_json::json;

use crate::support::referee::Log;
use crate::support::server::Server;
use crate::support::site::{Options, Site, UNLIMITED, rolling};
use crate::support::until;
use crate::{chart, measure};

pub struct Lap {
    pub started: Instant,
    pub took: Duration,
    pub log: Log,
    /// The requests of the controller and of mcmctl.
    requests: [usize; 2],
    peak_mib: f64,
}

/// With no `mcmctl_flags`, the controller rolls the pool.
fn lap(server: &Server, machines: usize, surge: usize, flags: &str, mcmctl_flags: Option<&[&str]>) -> Lap {
    let program = std::env::var_os("MCM_BINARY").expect("`race` needs MCM_BINARY and MCM_CRDS");
    let site = Site::new(server, Options { controller: Some((program.into(), flags)), ..Options::default() });
    site.add("MachineDeployment", &["pool"], machines, "v1", &rolling(surge, 0));
    // Lets the controller's queue empty and its rate limiter fill.
    std::thread::sleep(Duration::from_secs(3));
    let ((_, offset), started, mut peak_mib) = (server.audit(0), Instant::now(), 0.0);
    if let Some(mcmctl_flags) = mcmctl_flags {
        peak_mib = measure(site.mcmctl().args(["rolling-update", "pool", "--class", "v2"]).args(mcmctl_flags)).peak_mib;
    } else {
        site.api.patch(
            &site.path("machinedeployments/pool"),
            &json!({"spec": {"template": {"spec": {"class": {"name": "v2"}}}}}),
        );
    }
    until("the pool has rolled", || site.referee.read(|log| (log.running("v2"), log.total()) == (machines, machines)));
    let (took, (audit, _)) = (started.elapsed(), server.audit(offset));
    let requests =
        ["controller", "operator"].map(|user| audit.iter().filter(|entry| entry["user"]["username"] == user).count());
    Lap { started, took, log: site.referee.read(Log::clone), requests, peak_mib }
}

/// The time of a rollout in which every decision and every request is instant.
fn ideal(machines: u64, surge: u64, climate: &Climate) -> Duration {
    // Each entry is when a machine has booted (true) or has gone (false).
    let mut pending: BinaryHeap<_> = (1..=surge).map(|ordinal| Reverse((climate.boot_time(ordinal), true))).collect();
    let (mut created, mut removed, mut end) = (surge, 0, Duration::ZERO);
    while let Some(Reverse((now, booted))) = pending.pop() {
        end = now;
        if booted {
            removed += 1;
            pending.push(Reverse((now + climate.teardown_time(removed), false)));
        } else if created < machines {
            created += 1;
            pending.push(Reverse((now + climate.boot_time(created), true)));
        }
    }
    end
}

/// With no machine unavailable, the n-th new machine to run allows the old set's n-th step down.
fn reactions(log: &Log, machines: usize) -> Vec<Duration> {
    let reaction = |(at, _, running): &(Instant, String, usize)| {
        let (written, ..) =
            log.sizes.iter().find(|(_, class, size)| class == "v1" && *size as usize + running <= machines).unwrap();
        written.saturating_duration_since(*at)
    };
    let mut times: Vec<Duration> =
        log.availability.iter().filter(|(_, class, _)| class == "v2").map(reaction).collect();
    times.sort();
    times
}

pub fn run(chart: Option<&String>) {
    let server = Server::start();
    for (machines, surge, flags) in [(10, 2, ""), (100, 10, ""), (100, 10, UNLIMITED)] {
        let drivers: [Option<&[&str]>; 3] = [None, Some(&[]), Some(&["--no-drain"])];
        let [theirs, ours, undrained] = drivers.map(|driver| lap(&server, machines, surge, flags, driver));
        let ideal = ideal(machines as u64, surge as u64, &Options::default().climate);
        let ([controller, own], reactions) = (ours.requests, reactions(&ours.log, machines));
        println!(
            "{machines} machines, surge {surge}, rate limit {}",
            if flags.is_empty() { "default" } else { "lifted" }
        );
        println!("  time: controller {:.1?}, mcmctl {:.1?}, ideal {ideal:.1?}", theirs.took, ours.took);
        println!(
            "    against the controller {:.2}x, against the ideal {:.2}x",
            ours.took.div_duration_f64(theirs.took),
            ours.took.div_duration_f64(ideal)
        );
        println!(
            "    with --no-drain {:.1?}, against the controller {:.2}x, with {} requests",
            undrained.took,
            undrained.took.div_duration_f64(theirs.took),
            undrained.requests[1]
        );
        println!("  requests: controller alone {}; mcmctl {own} and the controller {controller}", theirs.requests[0]);
        println!(
            "    all against the controller alone {:.2}x; ours {:.2} a machine",
            (own + controller) as f64 / theirs.requests[0] as f64,
            own as f64 / machines as f64
        );
        println!(
            "  from Running to our write: median {:.1?}, 99th percentile {:.1?}",
            reactions[reactions.len() / 2],
            reactions[(reactions.len() * 99).div_ceil(100) - 1]
        );
        println!(
            "  peak, floor, created, deleted: controller {:?}, mcmctl {:?}; memory {:.1} MiB",
            theirs.log.figures, ours.log.figures, ours.peak_mib
        );
        if let Some(path) = chart.filter(|_| machines == 100 && flags.is_empty()) {
            std::fs::write(path, chart::svg(machines, [("controller", &theirs), ("mcmctl", &ours)])).unwrap();
        }
    }
}
