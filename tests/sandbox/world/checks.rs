//! Stand-ins for `--check` commands. A real process would let the virtual clock race ahead while it runs.

use async_trait::async_trait;
use mcmctl::testkit::driver::check::{Checked, Checker, Mishap, Shell};
use mcmctl::testkit::model::event::CheckStage;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::pool::id::PoolId;
use mcmctl::testkit::model::request::Request;
use mcmctl::testkit::plan::step::{Batch, CheckFailure};
use mcmctl::testkit::sandbox::Sandbox;
use mcmctl::testkit::sandbox::images::image_of;
use tokio::time::sleep;

use super::referee::objects;
use crate::world::referee::class;
use crate::world::secs;

/// Knows a few commands by name, which take a second each. It gives any other to the shell.
pub struct TestChecker(pub Sandbox);

#[async_trait(?Send)]
impl Checker for TestChecker {
    async fn run(&self, command: &str, namespace: &str, pool: &PoolId, batch: &Batch) -> Checked {
        let is_fine = |name: &String| {
            let machine = self.0.apply(&Request::get(Kind::Machine, namespace, name));
            machine.is_ok_and(|machine| image_of(class(&machine)) != "v3")
        };
        let passed = match command {
            "passes" => true,
            "fails" => false,
            "sees-no-pod" => !objects(&self.0.store(), Kind::Pod)
                .any(|pod| batch.nodes.iter().any(|node| pod["spec"]["nodeName"] == *node)),
            "fails-after-soak" => batch.stage != CheckStage::Soak,
            "fails-before-deletion" => batch.stage != CheckStage::Kept,
            "refuses-v3" => batch.machines.iter().all(is_fine),
            _ => return Shell.run(command, namespace, pool, batch).await,
        };
        sleep(secs(1)).await;
        let result = if passed {
            Ok(())
        } else {
            Err(CheckFailure::Verdict(format!("the check of {} failed", batch.machines.join(", "))))
        };
        Checked { result, output: String::new() }
    }

    /// `notes` keeps each notice in an Event, where a test can read it. `hangs` never ends, and any other command fails.
    async fn notify(&self, command: &str, line: &str) -> Result<(), Mishap> {
        let name = format!("notice-{:09}", self.0.store().version());
        match command {
            "notes" => self
                .0
                .apply(&Request::create(
                    Kind::Event,
                    "notices",
                    serde_json::json!({"metadata": {"name": name}, "notice": line}),
                ))
                .map(drop)
                .map_err(|error| Mishap { what: error.message, last_words: None }),
            "hangs" => std::future::pending().await,
            _ => Err(failure()),
        }
    }

    /// `no-alert` passes unless `World::set_alert` has one firing. Any other command fails.
    async fn ask_brake(&self, command: &str, _: &PoolId, _: &str) -> Result<(), Mishap> {
        let is_firing =
            self.0.apply(&Request::get(Kind::Event, "alerts", "alert")).is_ok_and(|alert| alert["firing"] == true);
        if command == "no-alert" && !is_firing { Ok(()) } else { Err(failure()) }
    }
}

fn failure() -> Mishap {
    Mishap { what: "has failed".to_owned(), last_words: None }
}
