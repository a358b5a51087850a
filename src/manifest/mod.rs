//! Reads manifests as people save them: any encoding, YAML or JSON, several documents, lists and directories.

mod encoding;
pub mod files;
mod object;
mod scalars;
pub mod schema;
mod shapes;
pub mod yaml;

pub use self::encoding::decode;
pub use self::files::{Limits, read};
pub use self::object::Manifest;
