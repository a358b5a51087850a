//! Pools that Gardener reconciles, with MCM acting on each reconcile before mcmctl can.

mod aborts;
mod bad_updates;
mod good_updates;
mod guard_life;
mod hibernation;
mod holding;
mod notices;
mod policy;
mod shoots_life;
mod surging;
