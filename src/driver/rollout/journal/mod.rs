//! What a run leaves in the cluster for people to read later: its Events, and its entry among the pool's last runs.
//!
//! Nothing here decides anything, and no failure here stops a rollout.

pub mod command_line;
mod entry;
mod milestones;
pub mod run_list;
mod writer;

pub use self::writer::{Journal, note_hand_back};
