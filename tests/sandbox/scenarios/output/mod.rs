//! What the commands print.

mod commands;
mod diagnoses;
mod morning_check;
mod names;
mod previews;
mod runs;
mod statuses;
mod wording;
