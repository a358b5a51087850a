//! The one Lease by which a guard shows, for all of its pools, that it is alive.
//!
//! It exists only while a pool's Lease names it, so that whoever takes that over can remove it.

use tokio::sync::Mutex;

use crate::driver::rollout::lease::{Lease, LeaseId, Vacancy};
use crate::driver::session::Session;
use crate::model::pool::PoolId;
use crate::model::problem::Problem;

pub struct Pulse {
    pub name: String,
    /// With the number of pools that name it.
    held: Mutex<Option<(Lease, usize)>>,
}

impl Pulse {
    pub fn new(session: &Session) -> Self {
        Self { name: format!("mcmctl-pulse-{}", session.run_ids.issue()), held: Mutex::default() }
    }

    pub async fn join(&self, session: &Session, pools: &[PoolId]) -> Result<(), Problem> {
        let mut held = self.held.lock().await;
        match (&mut *held, pools.first()) {
            (Some((_, count)), _) => *count += pools.len(),
            (None, Some(pool)) => {
                let vacancy = Vacancy::unseen(&LeaseId::of_pulse(pool, &self.name));
                *held = Some((vacancy.take(session, &session.run_ids.issue()).await?, pools.len()));
            }
            (None, None) => {}
        }
        Ok(())
    }

    pub async fn leave(&self) {
        let mut held = self.held.lock().await;
        held.iter_mut().for_each(|(_, count)| *count -= 1);
        if let Some((lease, _)) = held.take_if(|(_, count)| *count == 0) {
            lease.release().await;
        }
    }
}
