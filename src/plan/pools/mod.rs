//! The two kinds of pool. [`of`] is the one place in the planner that chooses between them.

mod bare;
pub mod deployment;
pub mod interface;
mod narrow;

use self::bare::BareSet;
use self::deployment::MachineDeployment;
use self::interface::Pool;
use crate::model::pool::{PoolKind, PoolView};

pub fn of(view: &PoolView) -> &'static dyn Pool {
    match view.id.kind {
        PoolKind::Deployment => &MachineDeployment,
        PoolKind::Bare => &BareSet,
    }
}
