//! A bad image costs no Pod, and a good one no downtime.

mod daemon_sets;
mod fail_fast;
mod fit;
mod scouts;
mod surge_pods;
mod surge_undone;
mod verify;
