//! Listens to the log of decisions that `-vv` shows, on this thread only.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::LazyLock;

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::{DefaultGuard, NoSubscriber};
use tracing::{Dispatch, Event, Metadata, Subscriber};

type Listener = Box<dyn Fn(Decision)>;

thread_local! {
    /// A subscriber has to be `Send`, and the sandbox that a listener looks at is not.
    static LISTENER: RefCell<Option<Listener>> = RefCell::default();
}

/// While it knows of only one subscriber, `tracing` lets the first thread that reaches a log statement turn it off for
/// all threads. Other tests run beside these with no subscriber, so a second one is kept alive.
static SECOND_SUBSCRIBER: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(NoSubscriber::new()));

/// The fields of one entry of the log.
#[derive(Default)]
pub struct Decision(BTreeMap<&'static str, String>);

impl Decision {
    pub fn field(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

impl Visit for Decision {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name(), value.to_owned());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.0.insert(field.name(), format!("{value:?}"));
    }
}

/// Calls `listener` as each decision is made, before it is carried out, until the guard is dropped.
pub fn listen(listener: impl Fn(Decision) + 'static) -> DefaultGuard {
    LazyLock::force(&SECOND_SUBSCRIBER);
    LISTENER.set(Some(Box::new(listener)));
    tracing::subscriber::set_default(ToListener)
}

struct ToListener;

impl Subscriber for ToListener {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == "mcmctl::decisions"
    }

    fn event(&self, event: &Event) {
        let mut decision = Decision::default();
        event.record(&mut decision);
        LISTENER.with_borrow(|listener| listener.as_ref().expect("`listen` has set a listener")(decision));
    }

    // The log of decisions has no spans.
    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
