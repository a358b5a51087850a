//! A model of Gardener's Worker controller, and the update that `--sandbox guard` gets to catch.

#[cfg(feature = "testkit")]
mod life;
mod show;
mod worker;
mod zone;

pub use self::show::show_bad_update;
#[cfg(feature = "testkit")]
pub use self::{worker::Gardener, zone::Release};
