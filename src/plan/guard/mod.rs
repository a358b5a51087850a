//! What `guard` decides besides its rollouts: which pools need it, and whose turn it is.

pub mod marks;
pub mod turns;
pub mod work;
