//! Whole commands in the sandbox, judged by a referee that shares no code with the planner.

mod explore;
mod faults;
mod models;
mod planner;
mod random;
mod scenarios;
mod transcripts;
mod world;

/// The tests copy a great deal of JSON.
#[global_allocator]
static HEAP: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A size that the environment can raise above what CI runs.
fn size(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

/// Whether to try the cases too that mostly repeat others, and that CI leaves out.
fn is_long_run() -> bool {
    std::env::var_os("MCMCTL_LONG").is_some()
}
