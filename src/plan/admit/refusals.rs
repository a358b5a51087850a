//! Pools and flags that no rollout can start with.

use std::time::Duration;

use crate::model::event::name_of_command;
use crate::model::objects::{Machine, StrategySpec};
use crate::model::pool::PoolView;
use crate::model::problem::Problem;
use crate::model::stored::record::{Options, Record};
use crate::model::values::bound::MAX_REPLICAS;
use crate::model::values::{Amount, Bounds, duration};
use crate::plan::gardener::surge;
use crate::plan::goal::{Goal, Intent, Resize};
use crate::plan::run::Rules;
use crate::plan::run::rules::BARE_SURGE;
use crate::plan::{approval, closure, gates, pools, strategy};

pub fn refuse_if_managed(view: &PoolView, allowed: bool, change: &str) -> Result<(), Problem> {
    match view.manager() {
        Some((manager, place)) if !allowed => {
            Err(Problem::new(format!("{manager} manages {}, and would undo {change}", view.id))
                .hint(format!("make the change in {place}, or pass --allow-managed")))
        }
        _ => Ok(()),
    }
}

/// Refuses a pool that cannot be rolled whatever the flags.
pub fn check_pool(goal: &Goal, view: &PoolView) -> Result<(), Problem> {
    let (id, head) = (view.id, view.head);
    let refuse = |why: &str| Err(Problem::new(format!("{id} cannot be rolled: {why}")));
    if head.meta.deleted.is_some() && view.bare().is_none() && !goal.intent.is_guard() {
        return refuse("it is being deleted");
    }
    if head.selector.is_empty() {
        return refuse("its selector is empty");
    }
    if view.template().class().is_empty() {
        return refuse("its template names no class");
    }
    if view.desired() > MAX_REPLICAS {
        return refuse(&format!("it has more than {MAX_REPLICAS} replicas"));
    }
    pools::of(view).check_rollable(goal, view)
}

pub fn check_options(goal: &Goal, view: &PoolView, record: &Record) -> Result<(), Problem> {
    let rules = Rules::new(view, Some(record))?;
    let Options { max_surge, max_unavailable, .. } = goal.options;
    let bounded = max_surge.is_some() || max_unavailable.is_some();
    if !strategy::of(&rules).runs_both_classes() && (bounded || record.options.canary.is_some()) {
        let message = format!("{} has the Recreate strategy, which takes no bounds and no canary", view.id);
        return Err(Problem::new(message));
    }
    if rules.drain.is_some() && !strategy::of(&rules).runs_both_classes() {
        return Err(Problem::new(format!(
            "{} has the Recreate strategy, which leaves no machine to drain to",
            view.id
        )));
    }
    let needing_drains = [
        ("--drain-timeout", goal.options.drain_timeout.is_some()),
        ("--verify", record.options.verify && goal.intent.rolls()),
    ];
    if let Some((flag, _)) = needing_drains.iter().find(|(_, is_given)| *is_given && !record.options.drains()) {
        return Err(Problem::new(format!("{flag} is for a rollout that drains, and that of {} does not", view.id)));
    }
    if bounded && rules.surge.is_zero() && rules.unavailable.is_zero() && rules.bounds.desired > 0 {
        return Err(Problem::new("with a surge of 0 and 0 unavailable, no machine could be replaced")
            .hint("raise --max-surge or --max-unavailable"));
    }
    check_deadline(goal, view, record, &rules)?;
    let own_surge = StrategySpec(&record.strategy).amount("maxSurge").ok().filter(|_| !record.strategy.is_null());
    let in_machines = |amount: Amount| amount.rounded_up(rules.bounds.desired);
    let allowed = surge::with_loan(goal, view).unwrap_or_else(|| in_machines(own_surge.unwrap_or(BARE_SURGE)));
    // The pool of a guard may have shrunk since its flags were checked, and an update must not go unguarded for that.
    let is_new_demand = !goal.intent.is_guard() || !record.replaces_machines();
    if is_new_demand && max_surge.is_some_and(|asked| in_machines(asked) > allowed) {
        refuse_if_managed(view, goal.allow_managed, &format!("a surge above {allowed}"))?;
    }
    Ok(())
}

/// Refuses a deadline that the rollout's own waits would pass, however well its machines did.
fn check_deadline(goal: &Goal, view: &PoolView, record: &Record, rules: &Rules) -> Result<(), Problem> {
    let (given, options) = (&goal.options, &record.options);
    let is_new_demand = given.deadline.or(given.soak).or(given.keep_drained).or(given.update_period).is_some();
    let Some(deadline) = options.deadline.filter(|deadline| is_new_demand && !deadline.is_zero() && !record.is_abort())
    else {
        return Ok(());
    };
    let is_to_go = |machine: &&Machine| !machine.is_leaving() && machine.withdrawal.is_none();
    // A guard is asked before its update has come.
    let to_replace =
        if goal.intent.is_guard() { view.desired() } else { view.retired_by(record).filter(is_to_go).count() as u32 };
    let Bounds { desired, floor, ceiling } = rules.bounds;
    let rounds = to_replace.min(desired).div_ceil((ceiling - floor).max(1));
    // A pool that is below its size keeps no machine.
    let keeping_rounds = if floor == desired { rounds } else { 0 };
    let waits = [
        ("--soak", options.soak.filter(|_| !record.canary_passed && rounds > 0).unwrap_or_default()),
        ("--keep-drained", rules.drain.map_or(Duration::ZERO, |drain| drain.keep.saturating_mul(keeping_rounds))),
        ("--update-period", options.update_period.unwrap_or_default().saturating_mul(rounds.saturating_sub(1))),
        ("--min-ready", given.min_ready.filter(|_| rounds > 0).unwrap_or_default()),
    ];
    let Some((flag, least)) = waits.into_iter().find(|(_, least)| *least >= deadline) else { return Ok(()) };
    let (deadline, least) = (duration::brief(deadline), duration::brief(least));
    let problem = Problem::new(format!("{} cannot meet a deadline of {deadline}: {flag} alone takes {least}", view.id));
    Err(problem.hint(format!("raise --deadline, or shorten {flag}")))
}

/// Refuses a pool that does not meet the preconditions, or may not be scaled.
pub fn check_resize(resize: &Resize, view: &PoolView) -> Result<(), Problem> {
    let (id, desired, version) = (view.id, view.desired(), view.head.meta.version.to_string());
    // A bare pool's size is in its record. A deployment can be scaled whatever its record says.
    if !pools::of(view).has_controller() {
        pools::of(view).check_stored_data(view)?;
    }
    // A run that was killed after it had written the size has spent the preconditions.
    if desired == resize.replicas && view.record.is_some_and(Record::is_reopened) {
        return Ok(());
    }
    if let Some(expected) = resize.current_replicas.filter(|expected| *expected != desired) {
        return Err(Problem::new(format!("{id} has {desired} replicas, not the {expected} of --current-replicas")));
    }
    if let Some(expected) = resize.resource_version.as_ref().filter(|expected| **expected != version) {
        return Err(Problem::new(format!(
            "{id} has the resource version {version}, not the {expected} of --resource-version"
        )));
    }
    if view.head.meta.deleted.is_some() {
        return Err(Problem::new(format!("{id} is being deleted")));
    }
    if view.bare().is_some_and(|bare| bare.cleaning) {
        return Err(Problem::new(format!("the rollout of {id} is cleaning up"))
            .hint(format!("try again in a moment; if the run has died, `mcmctl resume {id}` ends it")));
    }
    if desired == resize.replicas { Ok(()) } else { refuse_if_managed(view, resize.allow_managed, "a scale") }
}

/// Refuses to go on with a rollout unless the commands of its gates are given again, or skipped.
pub fn check_is_given(goal: &Goal, view: &PoolView, record: &Record) -> Result<(), Problem> {
    let skipping = |flag: &str| {
        if flag == closure::BRAKE { ("--skip-while", goal.skip_while) } else { ("--skip-check", goal.skip_check) }
    };
    let lacking = gates::commands(&record.options).find(|flag| !goal.commands.contains_key(flag) && !skipping(flag).1);
    let Some(flag) = lacking else { return Ok(()) };
    let check = name_of_command(flag);
    let problem = Problem::new(format!("the rollout of {} has a {check}, and its command is never stored", view.id));
    Err(problem.hint(format!("pass it again with --{flag}, or go on without it with {}", skipping(flag).0)))
}

/// Refuses to resume a pool that is going somewhere else than the operator has approved.
pub fn check_expected_target(goal: &Goal, view: &PoolView) -> Result<(), Problem> {
    let Intent::Resume { revision, approval: given } = &goal.intent else { return Ok(()) };
    if let Some(given) = given {
        approval::check(given, goal, view)?;
    }
    let (id, going_to) = (view.id, view.revision());
    // The target gets a new number when it is taken up again after the pool was parked on its source.
    let earlier = view.target.map(|target| target.set.earlier_revisions()).unwrap_or_default();
    if let Some(asked) = revision.filter(|asked| *asked != going_to && !earlier.contains(asked)) {
        return Err(Problem::new(format!("{id} is going to revision {going_to}, not {asked}"))
            .hint(format!("see what changed: `mcmctl history {id}`")));
    }
    Ok(())
}
