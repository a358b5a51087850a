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
