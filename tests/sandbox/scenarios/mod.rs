//! One situation a test, written out by hand.

mod drains;
mod gardener;
mod gates;
mod output;
mod replace;
mod rollouts;
