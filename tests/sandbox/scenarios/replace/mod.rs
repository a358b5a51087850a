//! `replace`.

mod choosing;
mod stopping;
mod surging;
