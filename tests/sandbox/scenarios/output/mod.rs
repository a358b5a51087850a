//! What the commands print.

mod commands;
mod diagnoses;
mod previews;
