//! The plainest command is the safe one: no test here needs a flag to get its protection.

mod blind;
mod dead_pods;
mod draining;
mod gardener;
mod scaling;
mod stopped;
