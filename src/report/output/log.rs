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

pub fn subscriber(stream: LogStream) -> impl Subscriber + Send + Sync {
    // The events of kube, hyper and rustls can hold headers and bodies, and so credentials.
    let own_events = Targets::new().with_target("mcmctl::", Level::DEBUG);
    let lines = tracing_subscriber::fmt::layer().without_time().with_target(false).with_writer(move || stream.clone());
    tracing_subscriber::registry().with(own_events).with(lines)
}
