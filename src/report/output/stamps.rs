//! The time that `--timestamps` puts in front of a line.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use tokio::time::Instant;

use crate::model::values::Time;

/// Runs on from its last reading of the cluster's clock, which only the main thread can read. In the sandbox it runs as
/// fast as the simulation.
#[derive(Clone)]
pub struct Stamps(Arc<Mutex<(Time, Instant)>>);

impl Stamps {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new((SystemTime::now().into(), Instant::now()))))
    }

    pub fn set(&self, now: Time) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = (now, Instant::now());
    }

    fn now(&self) -> Time {
        let (reading, taken) = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        reading + taken.elapsed()
    }
}

/// An empty line stays empty.
pub fn stamped(stamps: Option<&Stamps>, text: String) -> String {
    match stamps {
        Some(stamps) if !text.is_empty() => format!("{} {text}", stamps.now()),
        _ => text,
    }
}
