//! The rollout record: what an unfinished rollout keeps in the cluster. `docs/stored-data.md` gives its format.

mod bare;
mod displacement;
mod migration;
mod options;
mod people;
mod permits;
mod purpose;
mod replacing;
mod rollout;
mod stop;
mod words;

pub use self::bare::{Bare, BareSide};
pub use self::displacement::{Displacement, PodTrouble, TroubleWith};
pub use self::options::{Cleanup, OnFailure, Options, Park, ReplaceWhen};
pub use self::purpose::Purpose;
pub use self::replacing::{Criteria, Replacing};
pub use self::rollout::{Record, Side, VERSION, open};
pub use self::stop::{CordonsLeft, Stop, StopCause, StopStage};

pub use self::people::{Approved, Begun};

pub use self::permits::Permits;
