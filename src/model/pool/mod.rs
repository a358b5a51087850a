//! A pool: its name, what is known of its namespace, and the view of it that every other layer reads.

pub mod departures;
pub mod id;
pub mod members;
pub mod snapshot;
pub mod split;
pub mod view;

pub use self::id::{MachineName, Place, PoolId, PoolKind, PoolName};
pub use self::snapshot::Snapshot;
pub use self::view::{Counts, PoolView, SetView, State};
