//! Prints mcmctl's own `tracing` events, for `-vv`.

use tracing::{Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use super::console::{Console, LogStream};

/// From now on, prints the log of decisions to standard error.
pub fn show_decisions(console: &Console) {
    if let Some(stream) = console.log_stream() {
        // This fails only if there is a subscriber already, which a program that embeds mcmctl is free to have.
        tracing::subscriber::set_global_default(subscriber(stream)).ok();
    }
}

fn subscriber(stream: LogStream) -> impl Subscriber + Send + Sync {
    // The events of kube, hyper and rustls can hold headers and bodies, and so credentials.
    let own_events = Targets::new().with_target("mcmctl::", Level::DEBUG);
    let lines = tracing_subscriber::fmt::layer().without_time().with_target(false).with_writer(move || stream.clone());
    tracing_subscriber::registry().with(own_events).with(lines)
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::time::Duration;

    use super::*;
    use crate::report::output::console::Stream;
    use crate::report::output::invocation::Invocation;
    use crate::report::output::outlet::Outlet;

    #[test]
    fn the_log_has_only_our_own_events_and_they_are_inert() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let outlets = [Outlet::new(std::io::sink()), Outlet::new(file.reopen().unwrap())];
        let console = Console::writing_to(outlets, Invocation::bare("mcmctl"));
        tracing::subscriber::with_default(subscriber(console.log_stream().unwrap()), || {
            tracing::error!(target: "kube_client::client", header = "Bearer secret");
            tracing::debug!(target: "mcmctl::decisions", pool = %"red\x1b[31m");
        });
        console.flush(Stream::Err, Duration::MAX).unwrap();
        let mut printed = String::new();
        file.as_file().read_to_string(&mut printed).unwrap();
        assert_eq!(printed.lines().count(), 1, "{printed}");
        assert!(printed.contains("pool=red") && !printed.contains("\x1b[31m"), "{printed:?}");
    }
}
