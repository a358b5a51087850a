//! The simulated API server.

pub mod pages;
pub mod store;
