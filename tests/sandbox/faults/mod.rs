//! Rollouts that lose their process or their network.

mod crashes;
mod network;
