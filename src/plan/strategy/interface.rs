//! What a strategy decides.

use crate::model::pool::SetView;
use crate::plan::run::{Memory, Rollout};
use crate::plan::step::Step;

pub trait Strategy {
    /// The next change of size. The step is done when every set has the size that it should have for now.
    fn next(&self, rollout: &Rollout, memory: &mut Memory, target: SetView) -> Step;

    /// Whether old and new machines run side by side. Only then are there bounds to set, a canary to compare, old
    /// Nodes to taint, and a source to fall back on at a stop.
    fn runs_both_classes(&self) -> bool;

    /// Why a paused controller would harm the pool as it stands, if it would.
    fn harm_of_pausing(&self, rollout: &Rollout) -> Option<&'static str>;
}
