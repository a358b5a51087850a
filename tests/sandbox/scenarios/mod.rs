//! One situation a test, written out by hand.

mod gates;
mod output;
mod rollouts;
