//! The parts that need no cluster, real or simulated.

mod cli;
mod manifest;
mod model;
