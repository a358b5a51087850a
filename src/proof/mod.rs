//! Whole commands in the sandbox, judged by a referee that shares no code with the planner.

mod bare_sets;
mod bookkeeping;
mod chaos;
mod checks;
mod commands;
mod crashes;
mod diagnoses;
mod explore;
mod faults;
mod field_reports;
mod gates;
mod life_cycle;
mod previews;
mod real_clouds;
mod referee;
mod reruns;
mod sandbox_server;
mod sandbox_sets;
mod sequences;
mod serving;
mod stopped;
mod storage;
mod unproven;
mod way_back;
mod world;

/// A size that the environment can raise above what CI runs.
fn size(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}
