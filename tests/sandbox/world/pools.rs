//! The pools that tests start from. Each is named `pool`.

use std::rc::Rc;

use mcmctl::testkit::sandbox::fleet::{Builder, Stage, rolling};
use serde_json::{Value, json};

use super::{World, epoch, secs};

pub fn stage(class: &str, replicas: u32, days_old: u64) -> Stage<'_> {
    Stage { class, replicas, cause: None, age: secs(days_old * 86_400) }
}

impl World {
    pub async fn built(build: impl FnOnce(&mut Builder)) -> Rc<Self> {
        let mut builder = Builder::new(epoch());
        build(&mut builder);
        Self::of(builder.store, 1).await
    }

    /// A deployment on the class `v1`.
    pub async fn deployment(size: u32, surge: impl Into<Value>, unavailable: impl Into<Value>) -> Rc<Self> {
        Self::deployment_on("v1", size, surge, unavailable).await
    }

    pub async fn deployment_on(
        class: &str,
        size: u32,
        surge: impl Into<Value>,
        unavailable: impl Into<Value>,
    ) -> Rc<Self> {
        let (surge, unavailable) = (surge.into(), unavailable.into());
        let spec = rolling(surge.clone(), unavailable.clone());
        let world = Self::built(|builder| builder.deployment("pool", size, &spec, &[stage(class, size, 1)])).await;
        world.judged(size, surge, unavailable)
    }

    pub async fn recreate(class: &str, size: u32) -> Rc<Self> {
        let spec = json!({"strategy": {"type": "Recreate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}}});
        Self::built(|builder| builder.deployment("pool", size, &spec, &[stage(class, size, 1)]))
            .await
            .judged(size, 0, "100%")
    }

    pub async fn bare(size: u32) -> Rc<Self> {
        Self::built(|builder| builder.bare_set("pool", size, "v1")).await.judged(size, 1, 0)
    }
}
