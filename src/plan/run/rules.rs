//! A rollout's flags, with the defaults filled in from the pool and resolved at its current size.

use std::time::Duration;

use crate::model::objects::StrategySpec;
use crate::model::pool::PoolView;
use crate::model::problem::Problem;
use crate::model::stored::record::{Options, Record, ReplaceWhen};
use crate::model::values::{Amount, Bounds};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const DEFAULT_DRAIN_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// A bare set has no strategy to take its bounds from.
pub const BARE_SURGE: Amount = Amount::Count(1);
const BARE_UNAVAILABLE: Amount = Amount::Count(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StrategyKind {
    Rolling,
    Recreate,
}

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub strategy: StrategyKind,
    pub surge: Amount,
    pub unavailable: Amount,
    pub bounds: Bounds,
    /// Whether terminating machines count against the ceiling.
    pub counts_terminating: bool,
    pub min_ready: Duration,
    /// `None` is never.
    pub timeout: Option<Duration>,

    /// The size at which the target has to stay for now.
    pub canary: Option<u32>,
    pub drain: Option<DrainRules>,
}

#[derive(Clone, Copy, Debug)]
pub struct DrainRules {
    /// How long a drain may be blocked. `None` is for ever.
    pub timeout: Option<Duration>,
    pub keep: Duration,
}

impl Rules {
    /// With no record, these are the rules by which the controller rolls the pool.
    pub fn new(view: &PoolView, record: Option<&Record>) -> Result<Self, Problem> {
        let no_options = Options::default();
        let options = record.map_or(&no_options, |record| &record.options);
        let (strategy, surge, unavailable) = strategy_and_bounds(view, record, options)?;
        let desired = record.and_then(|record| record.bare.as_ref()).map_or(view.desired(), |bare| bare.target.size);

        let own_deadline = view.head.spec()["progressDeadlineSeconds"].as_u64().map(Duration::from_secs);
        let unless_zero = |span: Duration| Some(span).filter(|span| !span.is_zero());
        let is_abort = record.is_some_and(Record::is_abort);
        // A pool that was asked to be empty has no new machine to try its Pods on.
        let drains = options.drains() && !record.is_some_and(|record| record.began_empty);
        let is_at_canary = desired > 0 && record.is_some_and(Record::at_canary);
        Ok(Self {
            strategy,
            surge,
            unavailable,
            bounds: Bounds::new(desired, surge, unavailable),
            counts_terminating: options.replace_when != Some(ReplaceWhen::Terminating) && !is_abort,
            min_ready: options.min_ready.unwrap_or_else(|| view.head.min_ready()),
            timeout: unless_zero(options.timeout.or(own_deadline).unwrap_or(DEFAULT_TIMEOUT)),

            canary: options.canary.filter(|_| is_at_canary).map(|canary| canary_size(view, record, canary, desired)),
            drain: drains.then(|| DrainRules {
                timeout: unless_zero(options.drain_timeout.unwrap_or(DEFAULT_DRAIN_TIMEOUT)),
                keep: options.keep_drained.unwrap_or_default(),
            }),
        })
    }
}

/// The target of a `replace` has the bystanders in it already, and a percentage is of the chosen machines.
///
/// With 4 of 10 machines chosen, a canary of 25% is a target of 6 + 1.
fn canary_size(view: &PoolView, record: Option<&Record>, canary: Amount, desired: u32) -> u32 {
    let size = match record.and_then(|record| record.replacing.as_ref()) {
        Some(replacing) => view.bystanders().count() as u32 + canary.rounded_up(replacing.count() as u32),
        None => canary.rounded_up(desired),
    };
    size.min(desired)
}

/// The strategy, the surge and the unavailability.
fn strategy_and_bounds(
    view: &PoolView,
    record: Option<&Record>,
    options: &Options,
) -> Result<(StrategyKind, Amount, Amount), Problem> {
    let (surge, unavailable) =
        (options.max_surge.unwrap_or(BARE_SURGE), options.max_unavailable.unwrap_or(BARE_UNAVAILABLE));
    let without_own_bounds = Ok((StrategyKind::Rolling, surge, unavailable));
    let Some(deployment) = view.deployment else { return without_own_bounds };
    // While mcmctl holds a deployment, its own strategy is in the record.
    let own = record.map_or(deployment.strategy(), |record| StrategySpec(&record.strategy));
    // Recreate keeps two classes apart, and a `replace` has only one.
    if own.is_recreate() && record.is_some_and(|record| record.replacing.is_some()) {
        return without_own_bounds;
    }
    if own.is_recreate() {
        return Ok((StrategyKind::Recreate, Amount::Count(0), Amount::Percent(100)));
    }
    let given_or_own =
        |flag: Option<Amount>, field: &str| flag.map_or_else(|| own.amount(field), Ok).map_err(Problem::new);
    let surge = given_or_own(options.max_surge, "maxSurge")?;
    Ok((StrategyKind::Rolling, surge, given_or_own(options.max_unavailable, "maxUnavailable")?))
}
