//! Lets the namespaces of one command work a few at a time.

use tokio::sync::{Semaphore, SemaphorePermit, watch};

pub struct Slots {
    /// Those who wait get one in the order in which they came.
    free: Semaphore,
    is_called_off: watch::Sender<bool>,
}

/// A namespace's right to work, which it gives up when this is dropped.
pub struct Slot<'a> {
    /// `None` in a command that has only one namespace.
    slots: Option<&'a Slots>,
    permit: Option<SemaphorePermit<'a>>,
}

impl Slots {
    pub fn new(count: usize) -> Self {
        Self { free: Semaphore::new(count.max(1)), is_called_off: watch::Sender::default() }
    }

    /// Nobody gets a slot from now on.
    pub fn call_off(&self) {
        self.free.close();
        self.is_called_off.send_replace(true);
    }

    pub async fn take(&self) -> Option<Slot<'_>> {
        Some(Slot { slots: Some(self), permit: Some(self.free.acquire().await.ok()?) })
    }
}

impl Slot<'_> {
    pub fn of_its_own() -> Self {
        Self { slots: None, permit: None }
    }

    /// Lets another namespace work during this wait. Returns `None` if the command is called off meanwhile.
    pub async fn lend_during<T>(&mut self, wait: impl Future<Output = T>) -> Option<T> {
        let Some(slots) = self.slots else { return Some(wait.await) };
        self.permit = None;
        let mut is_called_off = slots.is_called_off.subscribe();
        let result = tokio::select! {
            biased;
            _ = is_called_off.wait_for(|is_called_off| *is_called_off) => return None,
            result = wait => result,
        };
        self.permit = Some(slots.free.acquire().await.ok()?);
        Some(result)
    }
}
