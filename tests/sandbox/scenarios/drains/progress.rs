//! What a run and `status` say while machines are being drained or kept.

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::App;
use serde_json::json;
use tokio::time::sleep;

use crate::world::apps::{Layout, web};
use crate::world::{secs, simulate};

#[test]
fn machines_that_are_being_drained_or_kept_are_shown_and_are_not_available() {
    simulate(async {
        let layout = Layout { surge: 3, ..Layout::USUAL };
        let world = layout.running(&[web(6), App::new("StatefulSet", "db", 1)], &[("db", 0)]).await;
        let client = world.start(&layout.roll("v2", "--keep-drained 3m"));
        sleep(secs(120)).await;

        let status = world.run("status pool -o json").await.exits(0).document();
        let counts = ["available", "old", "evicting", "kept"].map(|field| status[field].clone());
        assert_eq!(json!(counts), json!([3, 3, 1, 2]));
        let in_words = world.run("status pool").await.exits(0).out;
        // The lines before this one name the host and the process.
        let in_words = in_words[in_words.find("Machines:").unwrap()..].to_owned();

        world.delete(Kind::Budget, "db");
        let run = client.end().await.exits(0);
        assert!(!run.out.contains("MCM forces it in 1h59m): PodDisruptionBudget"), "{}", run.out);
        insta::assert_snapshot!([in_words, run.out, run.err].join("\n"));
    });
}
