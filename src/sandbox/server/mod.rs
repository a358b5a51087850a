//! The simulated API server.

pub mod api;
mod eviction;
pub mod pages;
pub mod store;
