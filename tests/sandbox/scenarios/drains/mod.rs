//! Rollouts of pools that run applications, with `--drain` and without.

mod bad_images;
mod blocked;
mod going_back;
mod moving;
mod previews;
