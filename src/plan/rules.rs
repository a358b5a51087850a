//! A rollout's flags, with the defaults filled in from the pool and resolved at its current size.

use std::time::Duration;

use crate::model::objects::workload::StrategySpec;
use crate::model::pool::view::PoolView;
use crate::model::problem::Problem;
use crate::model::stored::record::{Options, Record, ReplaceWhen};
use crate::model::values::bound::{Amount, Bounds};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const DEFAULT_CHECK_TIMEOUT: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub surge: Amount,
    pub unavailable: Amount,
    pub bounds: Bounds,
    pub recreate: bool,
    /// Whether terminating machines count against the ceiling.
    pub count_leaving: bool,
    pub min_ready: Duration,
    /// `None` is never.
    pub timeout: Option<Duration>,
    pub check_timeout: Option<Duration>,
    /// The size at which the target has to stay for now.
    pub canary: Option<u32>,
}

impl Rules {
    /// With no record, the rules by which the controller rolls the pool.
    pub fn new(view: &PoolView, record: Option<&Record>) -> Result<Self, Problem> {
        let none = Options::default();
        let options = record.map_or(&none, |record| &record.options);
        let strategy =
            view.deployment.map(|live| record.map_or(live.strategy(), |record| StrategySpec(&record.strategy)));
        let recreate = strategy.is_some_and(StrategySpec::is_recreate);
        let amount = |flag: Option<Amount>, field: &str, bare: u32| match (flag, strategy) {
            (Some(amount), _) => Ok(amount),
            (None, Some(strategy)) => strategy.amount(field).map_err(Problem::new),
            (None, None) => Ok(Amount::Count(bare)),
        };
        let (surge, unavailable) = if recreate {
            (Amount::Count(0), Amount::Percent(100))
        } else {
            (amount(options.max_surge, "maxSurge", 1)?, amount(options.max_unavailable, "maxUnavailable", 0)?)
        };
        let desired = record.and_then(|record| record.bare.as_ref()).map_or(view.desired(), |bare| bare.target.size);
        let own_deadline = view.head.spec()["progressDeadlineSeconds"].as_u64().map(Duration::from_secs);
        let limit = |span: Duration| Some(span).filter(|span| !span.is_zero());
        Ok(Self {
            surge,
            unavailable,
            bounds: Bounds::new(desired, surge, unavailable),
            recreate,
            count_leaving: options.replace_when != Some(ReplaceWhen::Terminating)
                && !record.is_some_and(Record::is_abort),
            min_ready: options.min_ready.unwrap_or_else(|| view.head.min_ready()),
            timeout: limit(options.timeout.or(own_deadline).unwrap_or(DEFAULT_TIMEOUT)),
            check_timeout: limit(options.check_timeout.unwrap_or(DEFAULT_CHECK_TIMEOUT)),
            canary: (options.canary.filter(|_| desired > 0 && record.is_some_and(Record::at_canary)))
                .map(|canary| canary.rounded_up(desired).min(desired)),
        })
    }
}
