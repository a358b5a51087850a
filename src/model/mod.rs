//! MCM's objects, mcmctl's stored data, and the view of a pool that every other layer reads.

pub mod bound;
pub mod duration;
pub mod edit;
pub mod event;
pub mod history;
pub mod keys;
pub mod kind;
pub mod machine;
pub mod manifest;
pub mod members;
pub mod meta;
pub mod node;
pub mod object;
pub mod pool;
pub mod problem;
pub mod record;
pub mod request;
pub mod selector;
pub mod snapshot;
pub mod template;
pub mod text;
pub mod time;
pub mod view;
pub mod workload;

#[cfg(test)]
mod tests;
