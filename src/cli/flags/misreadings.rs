//! Words on a `rolling-update` line that are read as something other than what was probably meant.
//!
//! `--restart` takes its ID only after `=`, so an ID after a space is read as a pool. And a second pool with no `KIND/`
//! is read as the name of a bare set's successor.

use crate::driver::locate;
use crate::driver::session::Session;
use crate::model::pool::{PoolKind, PoolName, Snapshot};
use crate::model::problem::Problem;

pub fn restart_id_hint(word: &str) -> String {
    format!("if {word} is the ID of the restart, write --restart={word}")
}

/// Refuses the words that cannot be what they are read as, and says how to write them.
pub fn check(
    session: &Session,
    snapshot: &Snapshot,
    words: &[PoolName],
    lacks_restart_id: bool,
) -> Result<(), Problem> {
    let resolve = |word: &PoolName| locate::resolve(snapshot, &session.namespace, word);
    if let [first, second @ PoolName { kind: None, name }] = words
        && let Ok(pool) = resolve(first)
    {
        if pool.kind == PoolKind::Bare {
            if lacks_restart_id {
                session.warn(Some(&pool), format!("the new set will be named {name}; {}", restart_id_hint(name)));
            }
            return Ok(());
        }
        return Err(match resolve(second) {
            Ok(other) => Problem::new(format!("the second of two pools needs its kind: write {other}"))
                .hint("without one, the word names the set that is to replace a bare set"),
            Err(problem) if lacks_restart_id => problem_with_id(problem, name),
            Err(problem) => problem.hint(format!("only a bare set takes a name for its successor, and {pool} is none")),
        });
    }
    if !lacks_restart_id || words.len() < 2 {
        return Ok(());
    }
    // A set that a finished rollout has replaced may still be named.
    let is_unknown = |word: &&PoolName| resolve(word).is_err() && locate::successor(snapshot, word).is_none();
    let pools = if matches!(words, [_, PoolName { kind: None, .. }]) { &words[..1] } else { words };
    match pools.iter().find(is_unknown) {
        Some(word @ PoolName { kind: None, name }) => {
            resolve(word).map(drop).map_err(|problem| problem_with_id(problem, name))
        }
        _ => Ok(()),
    }
}

fn problem_with_id(mut problem: Problem, word: &str) -> Problem {
    problem.hints.insert(0, restart_id_hint(word));
    problem
}
