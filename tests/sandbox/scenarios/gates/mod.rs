//! What new machines have to prove before old ones go.

mod canary_and_checks;
mod serving;
mod unproven;
