//! How rollouts start, stop, go on and go back.

mod bare_sets;
mod bookkeeping;
mod field_reports;
mod life_cycle;
mod one_process;
mod real_clouds;
mod reruns;
mod stopped;
mod storage;
mod way_back;
