//! Pools and flags that no rollout can start with.

use crate::model::objects::keys;
use crate::model::objects::workload::StrategySpec;
use crate::model::pool::view::PoolView;
use crate::model::problem::Problem;
use crate::model::stored::record::{Cleanup, Options, Record};
use crate::model::values::bound::{Amount, MAX_REPLICAS};
use crate::plan::goal::Goal;
use crate::plan::rules::Rules;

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
    if head.meta.deleted.is_some() && view.bare().is_none() {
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
    if view.deployment.is_none() {
        return Ok(());
    }
    if !head.spec()["rollbackTo"].is_null() {
        let (namespace, name) = (view.namespace(), head.name());
        let message =
            format!("{id} has a pending spec.rollbackTo, which the controller acts on only while the pool is released");
        let patch = r#"{"spec":{"rollbackTo":null}}"#;
        let command = format!("kubectl -n {namespace} patch machinedeployment {name} --type merge -p '{patch}'");
        return Err(Problem::new(message).hint(format!("to drop it: `{command}`")));
    }
    if goal.new_name.is_some() || goal.options.cleanup == Some(Cleanup::Rename) {
        return Err(Problem::new(format!("{id} names its own sets; NEW_SET and --cleanup=rename are for bare sets")));
    }
    match goal.label_key.as_deref() {
        None | Some(keys::HASH) => Ok(()),
        Some(_) => Err(Problem::new("--deployment-label-key is for bare sets")),
    }
}

pub fn check_options(goal: &Goal, view: &PoolView, record: &Record) -> Result<(), Problem> {
    let rules = Rules::new(view, Some(record))?;
    let Options { max_surge, max_unavailable, .. } = goal.options;
    let bounded = max_surge.is_some() || max_unavailable.is_some();
    if rules.recreate && (bounded || record.options.canary.is_some()) {
        let message = format!("{} has the Recreate strategy, which takes no bounds and no canary", view.id);
        return Err(Problem::new(message));
    }
    if bounded && rules.surge.is_zero() && rules.unavailable.is_zero() && rules.bounds.desired > 0 {
        return Err(Problem::new("with a surge of 0 and 0 unavailable, no machine could be replaced")
            .hint("raise --max-surge or --max-unavailable"));
    }
    let own_surge = StrategySpec(&record.strategy).amount("maxSurge").ok().filter(|_| view.deployment.is_some());
    let surge = |amount: Amount| amount.rounded_up(rules.bounds.desired);
    if max_surge.is_some_and(|asked| surge(asked) > surge(own_surge.unwrap_or(Amount::Count(1)))) {
        refuse_if_managed(view, goal.allow_managed, "a higher surge")?;
    }
    Ok(())
}
