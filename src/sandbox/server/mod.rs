//! The simulated API server.

pub mod api;
mod eviction;
mod fence_policy;
pub mod pages;
pub mod store;
