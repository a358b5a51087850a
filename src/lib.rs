//! mcmctl replaces the machines of a Gardener machine-controller-manager pool from the client side.
//!
//! The command line is the product's interface, so the library exports only [`main`]. `docs/architecture.md`
//! describes the layers below it.

mod cli;
mod cluster;
mod driver;
mod manifest;
mod model;
mod plan;
mod report;
mod sandbox;
#[cfg(feature = "testkit")]
#[doc(hidden)]
pub mod testkit;

/// Runs the command that this process's arguments name.
pub fn main() -> std::process::ExitCode {
    cli::main().code().into()
}
