//! Background work that ends with its owner.

use tokio::task::JoinHandle;

pub struct Task<T = ()>(JoinHandle<T>);

impl<T: 'static> Task<T> {
    pub fn spawn(work: impl Future<Output = T> + 'static) -> Self {
        Self(tokio::task::spawn_local(work))
    }

    /// Waits for the work to end, and passes its panic on. Once it has returned it must not be called again.
    pub async fn join(&mut self) -> T {
        match (&mut self.0).await {
            Ok(value) => value,
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        }
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
