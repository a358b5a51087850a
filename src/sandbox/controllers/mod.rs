//! Models of MCM's deployment, set and safety controllers.

pub mod deployment_controller;
pub mod label_index;
mod manager;
pub mod set_controller;

pub use self::manager::{CONTROLLER_DELAY, start};
