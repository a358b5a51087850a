//! Builds pools that are already running, and from them the fleet that `--sandbox` starts with.

mod apps;
mod builder;
mod built_in;
mod worker_pool;

#[cfg(feature = "testkit")]
pub use self::{
    apps::App,
    builder::{Builder, Stage, pool_spec, rolling},
    worker_pool::WorkerPool,
};
pub use self::{
    builder::NAMESPACE,
    built_in::{WORKER_POOL, built_in},
};

pub use self::builder::node_of;
