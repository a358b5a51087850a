//! `--window`, `--blackout`, `--when-closed` and `--while`. Each world begins on a Thursday at 00:00 UTC.

mod brake;
mod gardener;
mod nights;
