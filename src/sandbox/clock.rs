//! The virtual clock that a simulation runs on.

use std::time::Duration;

/// Runs `work` on a virtual clock, which jumps ahead whenever everything waits.
pub fn simulate<T>(work: impl Future<Output = T>) -> std::io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build()?;
    Ok(tokio::task::LocalSet::new().block_on(&runtime, work))
}

/// Holds the virtual clock to a multiple of real time, for people to watch.
pub async fn pace(speed: impl Fn() -> u32) {
    const FRAME: Duration = Duration::from_millis(10);
    loop {
        tokio::time::sleep(FRAME * speed()).await;
        std::thread::sleep(FRAME);
    }
}
