//! Small values, and how people and objects spell them.

pub mod approval;
pub mod blackout;
pub mod bound;
pub mod calendar;
pub mod duration;
pub mod names;
pub mod namespaces;
pub mod resources;
pub mod schedule;
pub mod selector;
pub mod text;
pub mod time;
pub mod window;
pub mod wording;

pub use self::approval::{Approval, Target};
pub use self::bound::{Amount, Bounds};
pub use self::selector::Selector;
pub use self::time::Time;
