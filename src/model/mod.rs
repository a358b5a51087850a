//! MCM's objects, mcmctl's stored data, and the view of a pool that every other layer reads.

pub mod edit;
pub mod event;
pub mod forecast;
pub mod objects;
pub mod pods;
pub mod pool;
pub mod problem;
pub mod request;
pub mod right;
pub mod stored;
pub mod values;
