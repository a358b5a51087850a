//! Makes the clients of real API servers: the one with the pools, and those with their Nodes.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;

use super::global::Global;
use crate::cluster::Connection;
use crate::cluster::api::{Api, Notice, Settings};
use crate::cluster::kubeconfig::{self, Choice, Resolved};
use crate::driver::reporter::Reporter;
use crate::driver::session::Targets;
use crate::model::event::Event;
use crate::model::problem::Problem;
use crate::model::values::names::fill_in_namespace;
use crate::report::{Line, Stream, Tone, Ui};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

/// What the clients of one command have in common.
#[derive(Clone)]
pub struct Dialer {
    ui: Rc<Ui>,
    verbose: bool,
    timeout: Option<Duration>,
}

impl Dialer {
    pub fn new(global: &Global, ui: &Rc<Ui>) -> Self {
        let timeout = Some(global.request_timeout.unwrap_or(REQUEST_TIMEOUT)).filter(|limit| !limit.is_zero());
        Self { ui: ui.clone(), verbose: global.verbose > 0, timeout }
    }

    pub fn api(&self, resolved: Resolved) -> Rc<Api> {
        let Self { ui, verbose, timeout } = self.clone();
        let notify = move |notice| match notice {
            Notice::Warning(text) => ui.event(None, Event::Warning { message: format!("the server says: {text}") }),
            Notice::Exchange(_) if !verbose => {}
            Notice::Exchange(text) | Notice::Plugin(text) => {
                if ui.console.admits_progress(Stream::Err) {
                    ui.console.err(&Line::new(Tone::Aside, text));
                }
            }
        };
        Rc::new(Api::new(Settings {
            server: resolved.server(),
            config: resolved.config,
            timeout,
            field_manager: "mcmctl",
            notify: Box::new(notify),
        }))
    }
}

/// The clusters that `--target-kubeconfig` and `--target-context` name.
pub struct NamedTargets {
    dialer: Dialer,
    /// `--target-kubeconfig`, or else `--kubeconfig`.
    path: Option<PathBuf>,
    context: Option<String>,
}

impl NamedTargets {
    /// `None` if neither flag was given.
    pub fn of(global: &Global, dialer: &Dialer) -> Option<Rc<dyn Targets>> {
        if global.target_kubeconfig.is_none() && global.target_context.is_none() {
            return None;
        }
        let path = global.target_kubeconfig.clone().or_else(|| global.kubeconfig.clone());
        Some(Rc::new(Self { dialer: dialer.clone(), path, context: global.target_context.clone() }))
    }
}

#[async_trait(?Send)]
impl Targets for NamedTargets {
    async fn of(&self, namespace: &str) -> Result<Rc<Connection>, Problem> {
        let filled = |text: &str| fill_in_namespace(text, namespace);
        let path =
            self.path.as_ref().map(|path| path.to_str().map_or_else(|| path.clone(), |text| filled(text).into()));
        let choice = Choice { path, context: self.context.as_deref().map(filled), ..Choice::default() };
        let api = self.dialer.api(kubeconfig::resolve(&choice).await?);
        let (ui, namespace) = (self.dialer.ui.clone(), namespace.to_owned());
        Ok(Connection::new(api, fastrand::u64(..), move |event| ui.namespace_event(&namespace, event)))
    }
}
