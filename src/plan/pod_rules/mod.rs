//! What a Pod means for a drain. The drain, its order, the gate, the forecast, preflight and `scale` all ask here.

mod obstacle;
mod occupants;
mod rules;
mod surging;

pub use self::obstacle::{Effect, Obstacle};
pub use self::occupants::Occupants;
pub use self::rules::{gravest_obstacle, obstacles};

pub use self::surging::may_be_surged;
