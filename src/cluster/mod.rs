//! The one boundary to a cluster. The Kubernetes API is on one side of it; the sandbox implements the other.

pub mod api;
mod boundary;
pub mod connection;
pub mod error;
mod horizon;
pub mod kubeconfig;
pub mod mirror;
pub mod namespaces;
pub mod out_of_reach;
pub mod task;
mod watch;

pub use self::boundary::{Change, Changes, Cluster, Page, Scope};
pub use self::connection::{Backoff, Connection};
pub use self::error::{ApiError, ApiResult, Fault};
pub use self::mirror::{Lapse, Mirror};
pub use self::task::Task;
