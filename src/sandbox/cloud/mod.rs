//! A model of a provider: it boots and tears down Machines and their Nodes, in seeded times.

mod climate;
mod dispatcher;
mod drain;
mod likeness;
mod machine_controller;

pub use self::climate::Climate;
pub use self::dispatcher::start;
pub use self::machine_controller::{
    QUOTA_MESSAGE, apply_node_template, node_conditions, node_provider_id, phase_patch, provider_id,
};
