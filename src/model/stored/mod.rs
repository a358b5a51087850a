//! What mcmctl keeps in a cluster. `docs/stored-data.md` gives the formats.

pub mod format;
pub mod history;
pub mod lock;
pub mod record;
pub mod replaced;
pub mod runs;
