//! Lets the namespaces of one command work a few at a time.

use tokio::sync::{Semaphore, SemaphorePermit, watch};

pub struct Slots {
    /// Those who wait get one in the order in which they came.
    free: Semaphore,
    is_called_off: watch::Sender<bool>,
}

/// A namespace's right to work, which it gives up when this is dropped.
pub struct Slot<'a> {
    slots: &'a Slots,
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
        Some(Slot { slots: self, permit: Some(self.free.acquire().await.ok()?) })
    }
}

impl Slot<'_> {
    /// Lets another namespace work during this wait. Returns `None` if the command is called off meanwhile.
    pub async fn lend_during<T>(&mut self, wait: impl Future<Output = T>) -> Option<T> {
        self.permit = None;
        let mut is_called_off = self.slots.is_called_off.subscribe();
        let result = tokio::select! {
            biased;
            _ = is_called_off.wait_for(|is_called_off| *is_called_off) => return None,
            result = wait => result,
        };
        self.permit = Some(self.slots.free.acquire().await.ok()?);
        Some(result)
    }
}
