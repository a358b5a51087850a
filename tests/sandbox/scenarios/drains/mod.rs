//! Rollouts of pools that run applications.

mod bad_images;
mod blocked;
mod forecasts;
mod going_back;
mod moving;
mod previews;
mod progress;
mod warnings;
