//! The flags that choose pools and say what to do with them. Most are shared by several commands.

pub mod everywhere;
pub mod files;
pub mod holding;
pub mod misreadings;
pub mod namespaces;
pub mod pools;
pub mod rolling;
pub mod writing;
