//! The sandbox's API server pages and refuses as a real one does, or the other tests would prove too much.

use std::rc::Rc;

use mcmctl::testkit::cluster::connection::Connection;
use mcmctl::testkit::cluster::error::Fault;
use mcmctl::testkit::cluster::{Cluster, Page, Scope};
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::request::{Request, Verb};
use mcmctl::testkit::sandbox::Sandbox;
use mcmctl::testkit::sandbox::server::pages::TOKEN_LIFE;
use mcmctl::testkit::sandbox::server::store::Store;
use serde_json::json;
use tokio::time::sleep;

use crate::world::network::{Faulty, Trouble, Weather};
use crate::world::{epoch, simulate};

fn create_node(name: &str) -> Request {
    Request::create(Kind::Node, "", json!({"metadata": {"name": name}}))
}

fn with_nodes(names: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new(Store::default(), epoch());
    for name in names {
        sandbox.apply(&create_node(name)).unwrap();
    }
    sandbox
}

fn client(sandbox: &Sandbox, weather: Weather) -> Faulty {
    let server = sandbox.clone();
    Faulty::new(sandbox, weather, move |request| server.apply(request))
}

fn nodes() -> Scope {
    Scope::all(Kind::Node, "")
}

fn names(page: &Page) -> Vec<&str> {
    page.objects.iter().map(|object| object.meta().name.as_str()).collect()
}

#[test]
fn later_pages_show_the_objects_as_they_were_at_the_first() {
    simulate(async {
        let sandbox = with_nodes(&["a", "b", "c", "d", "e"]);
        let client = client(&sandbox, Weather::default());
        let first = client.list(&nodes(), None).await.unwrap();
        assert_eq!(names(&first), ["a", "b", "c"]);

        sandbox.apply(&Request::new(Kind::Node, "", "d", Verb::Delete(json!({})))).unwrap();
        sandbox.apply(&create_node("f")).unwrap();
        // A client whose reply was lost asks for the same page again.
        for _ in 0..2 {
            let second = client.list(&nodes(), first.next.as_deref()).await.unwrap();
            assert_eq!(names(&second), ["d", "e"]);
            assert_eq!((second.version, second.next), (first.version, None));
        }
    });
}

#[test]
fn an_old_continue_token_has_expired() {
    simulate(async {
        let client = client(&with_nodes(&["a", "b", "c", "d"]), Weather::default());
        let first = client.list(&nodes(), None).await.unwrap();
        sleep(TOKEN_LIFE).await;
        let refusal = client.list(&nodes(), first.next.as_deref()).await.err();
        assert_eq!(refusal.map(|error| error.fault), Some(Fault::Expired));
    });
}

#[test]
fn a_list_whose_token_expires_starts_again_and_names_each_object_once() {
    simulate(async {
        let all = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
        let weather = Weather { seed: 1, troubles: vec![Trouble::Expired], rate: 0.6, ..Weather::default() };
        let client = Rc::new(client(&with_nodes(&all), weather));
        let (mut starts, mut listed) = (0, Vec::new());
        let connection = Connection::new(client, 0, drop);
        connection.list_pages(&nodes(), |is_first, _| starts += u32::from(is_first)).await.unwrap();
        assert!(starts > 1, "no token expired");
        for object in connection.list(&nodes()).await.unwrap() {
            listed.push(object.meta().name.clone());
        }
        assert_eq!(listed, all);
    });
}

#[test]
fn annotations_past_256_kib_in_all_are_refused() {
    simulate(async {
        let sandbox = with_nodes(&["node"]);
        let annotate = |key: &str, length: usize| {
            let patch = json!({"metadata": {"annotations": {key: "x".repeat(length)}}});
            sandbox.apply(&Request::new(Kind::Node, "", "node", Verb::MergePatch(patch)))
        };
        // The keys count too, so these two fill the limit exactly.
        annotate("a", 128 * 1024 - 1).unwrap();
        annotate("b", 128 * 1024 - 1).unwrap();
        let version = sandbox.store().version();

        let large = json!({"metadata": {"name": "large", "annotations": {"a": "x".repeat(256 * 1024)}}});
        for reply in [annotate("c", 0), sandbox.apply(&Request::create(Kind::Node, "", large))] {
            let error = reply.map(drop).unwrap_err();
            assert_eq!(error.fault, Fault::Rejected);
            assert!(error.message.contains("metadata.annotations") && error.message.ends_with("(422)"), "{error}");
        }
        assert_eq!(sandbox.store().version(), version);
    });
}
