//! Runs the operator's check of one batch at a time, beside the loop.

use futures::future::pending;

use crate::cluster::Task;
use crate::driver::check::Checked;
use crate::driver::session::Session;
use crate::model::pool::PoolId;
use crate::model::problem::list_some;
use crate::plan::goal::Goal;
use crate::plan::run::Memory;
use crate::plan::step::{Batch, CheckFailure};

pub struct Checks<'a> {
    session: &'a Session,
    goal: &'a Goal,
    running: Option<Task<(Batch, Checked)>>,
}

impl<'a> Checks<'a> {
    pub fn new(session: &'a Session, goal: &'a Goal) -> Self {
        Self { session, goal, running: None }
    }

    /// A check that cannot be run ends at once: it passes in a simulation, and stops the run for want of its command.
    pub fn start(&mut self, pool: &PoolId, batch: Batch, memory: &mut Memory) {
        let Some(checker) = self.session.checker.clone() else {
            let message = format!("would {} {}", batch.flag, list_some(batch.machines.iter(), 5));
            memory.check_ended(&batch, Ok(()));
            memory.course.gates.has_skipped_a_command = true;
            return self.session.say(Some(pool), message);
        };
        let Some(command) = self.goal.commands.get(batch.flag).cloned() else {
            let reason = "the rollout has a check, and this run was not given its command".to_owned();
            return memory.check_ended(&batch, Err(CheckFailure::NotRun(reason)));
        };
        let (namespace, pool) = (self.session.namespace.clone(), pool.clone());
        self.running = Some(Task::spawn(async move {
            let checked = checker.run(&command, &namespace, &pool, &batch).await;
            (batch, checked)
        }));
    }

    /// Waits for the running check to end, or for ever if there is none.
    pub async fn ended(&mut self) -> (Batch, Checked) {
        let Some(task) = &mut self.running else { return pending().await };
        let ended = task.join().await;
        self.running = None;
        ended
    }

    pub fn cancel(&mut self) {
        self.running = None;
    }
}
