//! The sandbox's models on a real API server, for this package's end-to-end tests and its benchmark.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::oneshot;

use crate::cluster::Connection;
use crate::cluster::api::{Api, Settings};
use crate::cluster::kubeconfig::{self, Choice};
use crate::model::problem::Problem;
use crate::sandbox::{cloud, controllers};

pub use crate::sandbox::cloud::Climate;

pub struct Setup {
    /// The kubeconfigs of the control cluster and of the cluster that the Nodes join.
    pub control: PathBuf,
    pub target: PathBuf,
    pub namespace: String,
    /// Without one, the controllers run and not the cloud.
    pub climate: Option<Climate>,
}

/// Runs until it is dropped.
pub struct Model {
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

async fn connection(path: PathBuf) -> Result<Rc<Connection>, Problem> {
    let resolved = kubeconfig::resolve(&Choice { path: Some(path), ..Choice::default() }).await?;
    let settings = Settings {
        server: resolved.server(),
        config: resolved.config,
        timeout: None,
        field_manager: "machine-controller-manager",
        notify: Box::new(drop),
    };
    let connection = Connection::new(Rc::new(Api::new(settings)), 0, drop);
    connection.be_patient();
    Ok(connection)
}

impl Model {
    pub fn start(Setup { control, target, namespace, climate }: Setup) -> anyhow::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let (started, outcome) = mpsc::channel::<Result<(), Problem>>();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let thread = std::thread::spawn(move || {
            let start = async {
                let control = connection(control).await?;
                Ok(match climate {
                    Some(climate) => cloud::start(&control, &connection(target).await?, &namespace, climate).await?,
                    None => controllers::start(&control, &namespace, Duration::from_millis(10)).await?,
                })
            };
            tokio::task::LocalSet::new().block_on(&runtime, async {
                let task: Result<_, Problem> = start.await;
                started.send(task.as_ref().map(drop).map_err(Problem::clone)).ok();
                stopped.await.ok();
            });
        });
        let model = Self { stop: Some(stop), thread: Some(thread) };
        outcome.recv()??;
        Ok(model)
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.stop.take();
        self.thread.take().map(JoinHandle::join);
    }
}
