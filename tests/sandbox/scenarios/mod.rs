//! One situation a test, written out by hand.

mod defaults;
mod drains;
mod evidence;
mod fleet;
mod gardener;
mod gates;
mod output;
mod people;
mod replace;
mod rollouts;
mod scouting;
mod windows;
