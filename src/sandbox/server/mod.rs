//! The simulated API server.

pub mod api;
pub mod pages;
pub mod store;
