//! One pool as the operator thinks of it. The planner, `status`, `get` and the bars all count through this.

mod counts;
mod find;
pub mod managers;
mod pool;
mod replacing;
mod revisions;
mod set;

pub use self::counts::Counts;
pub use self::find::all_pools;
pub use self::pool::{PoolView, State};
pub use self::set::SetView;
