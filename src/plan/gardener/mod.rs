//! What follows from Gardener's reconciles, each of which hands the pool to the controller for a moment.
//!
//! Taking hold again is in `pools/deployment/hold.rs`, and undoing Gardener's own update in `run/reversal.rs`.

pub mod exposure;
pub mod findings;
pub mod hibernation;
pub mod surge;
