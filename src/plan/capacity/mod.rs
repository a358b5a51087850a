//! The ceiling and the floor: how many machines may come and go, which ones, and the writes that make it so.

pub mod arithmetic;
pub mod detach;
pub mod excess;
pub mod priority;
mod replacing;
pub mod resize;
pub mod size;
pub mod victims;
