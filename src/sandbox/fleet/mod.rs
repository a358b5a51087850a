//! Builds pools that are already running, and from them the fleet that `--sandbox` starts with.

mod apps;
mod builder;
mod built_in;

#[cfg(feature = "testkit")]
pub use self::{
    apps::App,
    builder::{Builder, Stage, pool_spec, rolling},
};
pub use self::{builder::NAMESPACE, built_in::built_in};
