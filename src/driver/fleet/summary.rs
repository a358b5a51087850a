//! Adds up the results of a command's pools.

use std::time::Duration;

use super::job::Order;
use crate::model::event::{InWindows, PoolSummary, Preview, Report, Summary, Total, Verdict};
use crate::model::pool::PoolId;
use crate::model::problem::Exit;
use crate::model::stored::record::Permits;
use crate::model::values::schedule::Schedule;
use crate::model::values::{Approval, Time};
use crate::plan::{closure, gates};

/// A pool of the command. One that was never started has no result.
pub struct Entry {
    pub id: PoolId,
    pub result: Option<Report>,
}

/// How the command went about its pools.
#[derive(Default)]
pub struct Manner {
    pub parallel: usize,
    pub dry_run: bool,
    /// What `resume` has to be given again, such as ` --check CMD`.
    pub commands: String,
    pub spans_namespaces: bool,
    /// The windows that all the pools have, and from when on. The Shoots' own ones cannot be added up.
    pub schedule: Option<(Schedule, Time)>,
}

impl Manner {
    pub fn of(order: &Order, now: Time) -> Self {
        let schedule = order.jobs.first().and_then(|job| closure::schedule_of(&job.goal.options, &Permits::default()));
        let schedule = schedule.filter(|schedule| !schedule.is_always_open()).map(|schedule| (schedule, now));
        let Order { parallel, dry_run, .. } = *order;
        let commands = order.jobs.first().map(|job| gates::commands_to_repeat(&job.goal.options)).unwrap_or_default();
        Self { parallel, dry_run, commands, spans_namespaces: false, schedule }
    }
}

/// A turn is what `--parallel` counts: one pool, or the pools of one namespace. The stages of turns follow one another.
pub fn of(exit: Exit, stages: &[Vec<&[Entry]>], manner: &Manner) -> Summary {
    let entries = || stages.iter().flatten().copied().flatten();
    let results = || entries().filter_map(|entry| entry.result.as_ref());
    let row = |Entry { id, result }: &Entry| PoolSummary {
        namespace: manner.spans_namespaces.then(|| id.place.namespace.to_string()),
        pool: id.to_string(),
        result: result.as_ref().map(|report| report.result),
        exit_code: result.as_ref().map(|report| report.exit_code),
        reason: result.as_ref().and_then(|report| report.reason.clone()),
    };
    // One failed canary speaks against all the others, which have the same image.
    let approval = Some(Approval::of_all(results().filter_map(|report| report.approval.as_ref())))
        .filter(|approval| exit == Exit::Done && approval.pool_count() > 0);
    let is_any_waiting = results().any(|report| report.result == Verdict::Paused);
    let hint = approval.as_ref().filter(|_| is_any_waiting).map(|approval| how_to_go_on(approval, manner));
    Summary {
        exit_code: exit.code(),
        pools: entries().map(row).collect(),
        namespaces: None,
        total: manner.dry_run.then(|| total(stages, manner)).filter(|total| total.pools > 0),
        approval,
        hints: Vec::from_iter(hint),
    }
}

fn how_to_go_on(approval: &Approval, manner: &Manner) -> String {
    let everywhere = if manner.spans_namespaces { " -A" } else { "" };

    format!("to go on with them all: `mcmctl resume{everywhere} --approval {approval}{}`", manner.commands)
}

/// The previews in which something happens.
fn previews(turn: &[Entry]) -> impl Iterator<Item = &Preview> {
    let all = turn.iter().filter_map(|entry| entry.result.as_ref()?.preview.as_ref());
    all.filter(|preview| preview.has_steps())
}

fn total(stages: &[Vec<&[Entry]>], manner: &Manner) -> Total {
    let all = || stages.iter().flatten().flat_map(|turn| previews(turn));
    let seconds_of = |turn: &&[Entry]| previews(turn).map(|preview| preview.estimated_seconds).sum::<Option<u64>>();
    let of_stage = |turns: &Vec<&[Entry]>| {
        Some(time_for_all(&turns.iter().map(seconds_of).collect::<Option<Vec<u64>>>()?, manner.parallel))
    };
    let estimated_seconds: Option<u64> = stages.iter().map(of_stage).sum();
    let fit = |((schedule, now), seconds): (&(Schedule, Time), u64)| {
        let (windows, ends_at) = schedule.fit(*now, Duration::from_secs(seconds));
        InWindows { windows, ends_at }
    };
    Total {
        pools: all().count(),
        machines_to_replace: all().map(|preview| preview.machines_to_replace).sum(),
        estimated_seconds,
        in_windows: manner.schedule.as_ref().zip(estimated_seconds).map(fit),
    }
}

/// Each turn begins when a slot is free. With 2 slots, turns of 5, 2 and 4 take 6: the third follows the second.
fn time_for_all(durations: &[u64], parallel: usize) -> u64 {
    let mut busy_until = vec![0; parallel.min(durations.len()).max(1)];
    for duration in durations {
        if let Some(first_free) = busy_until.iter_mut().min() {
            *first_free += duration;
        }
    }
    busy_until.into_iter().max().unwrap_or(0)
}
