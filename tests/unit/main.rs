//! The parts that need no cluster, real or simulated.

mod bars;
mod cli;
mod clock;
mod manifest;
mod model;
mod pools;
mod report;
mod sockets;
mod stored;
mod windows;
