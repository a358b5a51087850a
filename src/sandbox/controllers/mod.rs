//! Models of MCM's deployment, set and safety controllers.

mod at_once;
pub mod deployment_controller;
mod deployment_status;
pub mod label_index;
mod manager;
pub mod set_controller;

pub use self::at_once::act_at_once;
pub use self::manager::{CONTROLLER_DELAY, start};
