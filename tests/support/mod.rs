//! A real etcd and kube-apiserver on loopback, and pools on them. The end-to-end tests and the benchmark share this.

pub mod api;
pub mod assets;
pub mod pods;
pub mod referee;
pub mod server;
pub mod site;
pub mod watch;

use std::time::{Duration, Instant};

/// How long a test waits for anything before it fails.
pub const PATIENCE: Duration = Duration::from_secs(240);

/// Polls. The limit only keeps a broken test from hanging; nothing is timed by it.
#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let limit = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < limit, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}
