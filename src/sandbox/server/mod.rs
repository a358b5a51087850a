//! The simulated API server.

pub mod label_index;
pub mod pages;
pub mod store;
