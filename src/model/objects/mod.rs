//! The objects of Kubernetes and MCM that mcmctl reads, cut down to the fields in use.

pub mod condition;
pub mod keys;
pub mod kind;
pub mod machine;
pub mod meta;
pub mod node;
pub mod node_labels;
pub mod object;
pub mod pool_object;
pub mod template;

pub use self::kind::Kind;
pub use self::machine::{Machine, Withdrawal};
pub use self::meta::{Labels, Meta, Owner};
pub use self::node::Node;
pub use self::object::Object;
pub use self::pool_object::{Deployment, PoolObject, Set, StrategySpec};
pub use self::template::Template;
