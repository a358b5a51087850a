//! Seeded random pools, faults and commands.

mod chaos;
mod sequences;
