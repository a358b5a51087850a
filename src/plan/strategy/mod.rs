//! The two ways of replacing machines. [`of`] is the one place that tells them apart.

pub mod autoscaler;
pub mod following;
pub mod interface;
mod recreate;
mod rolling;

use self::interface::Strategy;
use self::recreate::Recreate;
use self::rolling::Rolling;
use crate::plan::run::{Rules, StrategyKind};

pub fn of(rules: &Rules) -> &'static dyn Strategy {
    match rules.strategy {
        StrategyKind::Rolling => &Rolling,
        StrategyKind::Recreate => &Recreate,
    }
}
