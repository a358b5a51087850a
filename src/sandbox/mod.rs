//! A simulated cluster, for `--sandbox`, `--dry-run` and the tests.
//!
//! It models the API server, MCM's two controllers, Gardener, a cloud and the Pods on its Nodes, on tokio's paused
//! clock. It imports nothing from the planner, whose mistakes it would otherwise share. The models of MCM and the cloud
//! also run against a real API server.

mod clock;
pub mod cloud;
pub mod controllers;
pub mod fleet;
pub mod gardener;
pub mod images;
pub mod pods;
pub mod server;

pub use self::clock::{pace, simulate};
pub use self::controllers::CONTROLLER_DELAY;
pub use self::server::api::Sandbox;
