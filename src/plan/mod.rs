//! The planner. It makes every decision of a rollout, one action at a time, with no I/O and no clock.
//!
//! Start with `life_cycle/phase.rs` and `life_cycle/planner.rs`. `docs/architecture.md` is the map.

pub mod admit;
pub mod advice;
pub mod approval;
mod capacity;
pub mod closure;
mod conditions;
pub mod diagnose;
pub mod displaced;
pub mod drain;
pub mod forecast;
pub mod gardener;
pub mod gates;
pub mod goal;
pub mod guard;
pub mod ledger;
mod life_cycle;
pub mod locks;
pub mod marks;
pub mod pod_rules;
mod pools;
pub mod preflight;
pub mod run;
pub mod scale;
pub mod step;
mod strategy;

pub use self::life_cycle::out_of_sight::needs_pods;
pub use self::life_cycle::planner::{Decision, Figures, Next, figures, plan};
pub use self::life_cycle::stopped;
pub use self::pools::deployment::status;
