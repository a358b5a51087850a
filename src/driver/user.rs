//! Who is running the command.

use std::rc::Rc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::cluster::Connection;
use crate::model::objects::Kind;
use crate::model::objects::meta::text;
use crate::model::request::Request;

/// `pause` asks before it writes, and must not be held up for long.
const LIMIT: Duration = Duration::from_secs(2);
const LONGEST_NAME: usize = 253;

/// The API server's name for the caller. Clones share the answer, so a command asks once.
#[derive(Clone, Default)]
pub struct User(Rc<OnceCell<Option<String>>>);

impl User {
    /// `None` if the server does not say, as before Kubernetes 1.28. After a failure that may pass, the next call asks again.
    pub async fn ask(&self, control: &Connection) -> Option<String> {
        let review = async || {
            let request = Request::create(Kind::UserReview, "", json!({"metadata": {}}));
            match timeout(LIMIT, control.cluster.send(&request)).await.map_err(drop)? {
                Ok(review) => {
                    let name = text(&review["status"]["userInfo"]["username"]);
                    Ok((!name.is_empty()).then(|| name.chars().take(LONGEST_NAME).collect()))
                }
                Err(error) if error.may_pass() => Err(()),
                Err(_) => Ok(None),
            }
        };
        self.0.get_or_try_init(review).await.ok()?.clone()
    }

    /// The best name that is known by now.
    pub fn name(&self) -> String {
        self.0.get().cloned().flatten().unwrap_or_else(|| unverified(&local_account()))
    }
}

/// A name that the client has given itself.
pub fn unverified(name: &str) -> String {
    format!("{name} (unverified)")
}

fn local_account() -> String {
    let host = nix::unistd::gethostname().unwrap_or_default();
    let user = std::env::var("USER").map(|user| format!("{user}@")).unwrap_or_default();
    format!("{user}{}", host.display())
}

/// How this process names itself on a Lease.
pub fn holder(run: &str) -> String {
    format!("{}, pid {}, run {run}", local_account(), std::process::id())
}

/// The account in what [`holder`] has made.
pub fn account_of(holder: &str) -> &str {
    holder.split_once(", pid ").map_or(holder, |(account, _)| account)
}

/// Whether two holders of Leases are runs of one process.
pub fn is_same_process(one: &str, other: &str) -> bool {
    one.rsplit_once(", run ").zip(other.rsplit_once(", run ")).is_some_and(|((one, _), (other, _))| one == other)
}
