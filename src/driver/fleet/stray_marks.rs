//! Lifts the marks that a run without sight of the Nodes has left on them, for a command that has nothing else to do.

use std::rc::Rc;

use super::job::Job;
use crate::driver::observer::Observer;
use crate::driver::rollout::node_writer::NodeWriter;
use crate::model::edit::Edit;
use crate::model::objects::keys;
use crate::model::pool::{PoolView, SetView, State};
use crate::model::problem::counted;
use crate::plan::goal::Intent;
use crate::plan::marks;

/// Whether the pool is at rest, and either notes a taint or is being released, which a person does to tidy up.
fn may_have_some(job: &Job, view: &PoolView) -> bool {
    let notes_a_taint = view.target.is_some_and(|target| target.set.meta.annotation(keys::TAINT).is_some());
    let is_at_rest = view.state() == State::Released && view.record.is_none() && !view.is_mid_rollout();
    is_at_rest && (notes_a_taint || matches!(job.goal.intent, Intent::Release { .. }))
}

/// Returns what there is to say of it. Nodes that cannot be seen are no error.
pub async fn lift(observer: &Rc<Observer>, job: &Job, dry_run: bool) -> Option<String> {
    let (pools, id) = (&observer.pools, &job.id);
    pools.view(id, |view| may_have_some(job, view)).filter(|may_have_some| *may_have_some)?;
    observer.load_nodes(std::slice::from_ref(id)).await.ok()?;
    let nodes = &observer.node_cluster.mirror;
    let count_marked = || pools.view(id, |view| marks::undone(view, &nodes.snapshot()).count()).unwrap_or(0);
    let marked = Some(count_marked()).filter(|marked| *marked > 0)?;
    if dry_run {
        return Some(format!("would lift the marks that an earlier run has left on {}", counted(marked, "Node")));
    }
    observer.marks_nodes.set(true);
    NodeWriter::new(observer, id).unmark(id).await;
    let drop_note = |view: &PoolView| {
        let is_clean = |target: &SetView| marks::has_tainted_nodes(*target, Some(&nodes.snapshot())) == Some(false);
        Edit::new(view.target.filter(is_clean)?.set).annotate(keys::TAINT, None).request()
    };
    // A note that stays only costs the next command a look at the Nodes.
    pools.write_until_settled(id, drop_note).await.ok();
    let lifted = marked.checked_sub(count_marked()).filter(|lifted| *lifted > 0)?;
    Some(format!("lifted the marks that an earlier run had left on {}", counted(lifted, "Node")))
}
