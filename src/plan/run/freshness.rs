//! How far the view can be trusted. Watches can be late or silent, and only a list shows the pool as it is.
//!
//! The planner asks for a list, and the driver confirms it afterwards. A list that was asked for and never made
//! therefore counts for nothing.

use crate::plan::step::{Action, Step};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Freshness {
    /// The driver has listed the pool, and since then the run has neither written nor waited.
    is_fresh: bool,
    doubt: Doubt,
}

/// Whether the controller may have made or deleted Machines that the view does not show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Doubt {
    #[default]
    None,
    /// It may still be doing so, and a list would come too soon.
    UntilControllerCatchesUp,
    UntilListed,
}

impl Freshness {
    /// The driver has listed the pool.
    pub fn confirm(&mut self) {
        self.is_fresh = true;
        if self.doubt == Doubt::UntilListed {
            self.doubt = Doubt::None;
        }
    }

    /// The run has written or waited.
    pub fn expire(&mut self) {
        self.is_fresh = false;
    }

    /// Comes before a decision that cannot be undone, and so must not rest on a watch.
    pub fn require(&self, because: &'static str) -> Step {
        if self.is_fresh { Step::Done } else { Step::Act(Action::List, because) }
    }

    /// While this holds, nothing moves that a bound depends on.
    pub fn may_miss_machines(&self) -> bool {
        self.doubt != Doubt::None
    }

    pub fn suspect_missing_machines(&mut self) {
        self.doubt = Doubt::UntilControllerCatchesUp;
    }

    /// Finds any Machines that the view may be missing, once the controller has finished making and deleting them.
    pub fn settle(&mut self, controller_has_caught_up: bool) -> Step {
        if !self.may_miss_machines() {
            return Step::Done;
        }
        if !controller_has_caught_up {
            return Step::wait("the controller may still be making or deleting machines that the view does not show");
        }
        self.doubt = Doubt::UntilListed;
        Step::Act(Action::List, "the controller may have made or deleted machines that the view does not show")
    }
}
