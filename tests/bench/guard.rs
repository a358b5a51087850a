//! The live heap of a guard after 10, 100 and 1,000 updates, in the sandbox.
//!
//! The guard and the sandbox share a process. The guard's memory is what is freed when it is killed, and the sandbox's
//! is what is freed when that goes too. Anything that either had leaked would be left after both.

use std::alloc::System;
use std::io::sink;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use clap::Parser;
use mcmctl::testkit::cli::connect::session_on;
use mcmctl::testkit::cli::definition::Cli;
use mcmctl::testkit::cluster::connection::Connection;
use mcmctl::testkit::cluster::task::Task;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::report::Console;
use mcmctl::testkit::sandbox::cloud::{self, Climate};
use mcmctl::testkit::sandbox::fleet::{App, Builder, NAMESPACE, WorkerPool};
use mcmctl::testkit::sandbox::gardener::{Gardener, Release};
use mcmctl::testkit::sandbox::images::BAD_CLASS;
use mcmctl::testkit::sandbox::{CONTROLLER_DELAY, Sandbox, controllers, pods, simulate};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use tokio::time::{sleep, timeout};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const SECOND: Duration = Duration::from_secs(1);
const RECONCILE_PERIOD: Duration = Duration::from_secs(5);

fn live_kib() -> f64 {
    let stats = HEAP.stats();
    (stats.bytes_allocated - stats.bytes_deallocated) as f64 / 1024.0
}

fn start_guard(sandbox: &Sandbox) -> Task {
    let cli = Cli::parse_from(["mcmctl", "guard", "--all", "--timeout", "10s"]);
    let ui = Rc::new(cli.ui(Console::direct(sink(), sink())));
    let session = session_on(Rc::new(sandbox.for_mcmctl()), NAMESPACE, &ui, 1);
    Task::spawn(async move { panic!("the guard has ended: {:?}", cli.run(&session, &ui).await) })
}

/// Each update has classes of its own. The fifth of every ten is bad, and is caught before the next overtakes it.
async fn update(sandbox: &Sandbox, gardener: &Gardener, number: u32) {
    let is_bad = number % 10 == 5;
    gardener.edit_shoot(&if is_bad { BAD_CLASS.to_owned() } else { format!("image-{number}") });
    let patience = if is_bad { 30 * SECOND } else { 600 * SECOND };
    let is_content = timeout(patience, gardener.reconcile_until_content(RECONCILE_PERIOD)).await.is_ok();
    assert_eq!(is_content, !is_bad, "update {number}");
    assert_eq!(sandbox.store().shared(Kind::Machine).count(), 2, "update {number}");
}

/// Returns the live heap with the guard, and without it.
async fn guard_through(updates: u32) -> (f64, f64) {
    let now = SystemTime::now().into();
    let mut builder = Builder::new(now);
    builder.worker_pool(&WorkerPool { name: "cpu", zones: &[1, 1], surge: 1, unavailable: 0 });
    builder.apps("cpu", 4, &[App::new("Deployment", "web", 2)]);
    let quick = (SECOND, 2 * SECOND);
    let climate = Climate { boot: quick, teardown: quick, pod_start: SECOND, pod_stop: SECOND, ..Climate::realistic() };
    let climate = climate.for_pods_in(&builder.store);
    let sandbox = Sandbox::new(builder.store, now);
    sandbox.install_fence_policy();
    let connection = Connection::new(Rc::new(sandbox.clone()), 0, drop);
    let _kubernetes = pods::start(&sandbox, NAMESPACE, &climate);
    let _cloud = cloud::start(&connection, &connection, NAMESPACE, climate).await.unwrap();
    let _controllers = controllers::start(&connection, NAMESPACE, CONTROLLER_DELAY).await.unwrap();
    let gardener = Gardener::of(&sandbox, NAMESPACE, Release::RECENT, |_| true);

    let mut guard = start_guard(&sandbox);
    let all_updates = async {
        sleep(5 * SECOND).await;
        for number in 1..=updates {
            update(&sandbox, &gardener, number).await;
        }
        sleep(60 * SECOND).await;
    };
    tokio::select! {
        () = all_updates => {}
        () = guard.join() => {}
    }
    let with_guard = live_kib();
    drop(guard);
    sleep(SECOND).await;
    (with_guard, live_kib())
}

pub fn run() {
    let [few, _, many] = [10, 100, 1000].map(|updates| {
        let before = live_kib();
        let (with_guard, without_guard) = simulate(guard_through(updates)).unwrap();
        let after = live_kib();
        let (guard, sandbox, left) = (with_guard - without_guard, without_guard - after, after - before);
        println!(
            "after {updates} updates: the guard {guard:.0} KiB, the sandbox {sandbox:.0} KiB, left over {left:.0} KiB"
        );
        guard
    });
    println!("  a hundred times the updates: the guard's memory {:.2}x", many / few);
}
