//! The rollout record: what an unfinished rollout keeps in the cluster. `docs/stored-data.md` gives its format.

mod bare;
mod format;
mod options;
mod replacing;
mod rollout;
mod words;

pub use self::bare::{Bare, BareSide};
pub use self::format::{FIRST_VERSION, UnknownFields, Unreadable, VERSION, is_default, open_versioned};
pub use self::options::{Cleanup, OnFailure, Options, Park, ReplaceWhen};
pub use self::replacing::{Criteria, Replacing};
pub use self::rollout::{Purpose, Record, Side, Stop, open};
