//! Rollouts that lose their process or their network.

mod crashes;
mod gardener_crashes;
mod network;
mod replace_crashes;
