//! What `--target-context` leads to, in a world whose Nodes are in a cluster of their own.

use std::rc::Rc;

use async_trait::async_trait;
use mcmctl::testkit::cluster::connection::Connection;
use mcmctl::testkit::driver::session::Targets;
use mcmctl::testkit::model::problem::Problem;
use tokio::time::Instant;

use super::network::{Faulty, Trouble, Weather};
use super::{World, secs};

/// The context `shoot` has the Nodes, and `other` has none. `expired` answers 401, and `forbidden` 403.
pub struct ShootAccess {
    pub world: Rc<World>,
    pub context: String,
}

#[async_trait(?Send)]
impl Targets for ShootAccess {
    async fn of(&self, _: &str) -> Result<Rc<Connection>, Problem> {
        let always = |code| Weather { troubles: vec![Trouble::Status(code)], rate: 1.0, ..Weather::default() };
        let weather = match self.context.as_str() {
            "expired" => always(401),
            "forbidden" => always(403),
            _ => Weather::default(),
        };
        let world = self.world.clone();
        let mut network = Faulty::new(&self.world.sandbox, weather, move |request| world.write(request));
        network.down_until = self.world.shoot_is_down_until.clone();
        network.has_nodes.set(self.context != "other");
        Ok(Connection::new(Rc::new(network), 0, drop))
    }
}

impl World {
    /// From now on, a command sees the Nodes and the Pods only with `--target-context shoot`.
    pub fn move_nodes_to_shoot(&self) {
        self.nodes_are_elsewhere.set(true);
    }

    pub fn cut_off_shoot(&self, seconds: u64) {
        self.shoot_is_down_until.set(Instant::now() + secs(seconds));
    }
}
