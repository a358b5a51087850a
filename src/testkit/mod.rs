//! What this package's own tests and its benchmark need from the library. It is not a supported interface.
//!
//! Whatever is exported here counts as used, so CI also lints the library without this feature to find dead code.

mod model_runner;

pub use self::model_runner::{Climate, Model, Setup};

pub mod cli {
    pub use crate::cli::*;
}

pub mod cluster {
    pub use crate::cluster::*;
}

pub mod driver {
    pub use crate::driver::*;
}

pub mod manifest {
    pub use crate::manifest::*;
}

pub mod model {
    pub use crate::model::*;
}

pub mod plan {
    pub use crate::plan::*;
}

pub mod report {
    pub use crate::report::*;
}

pub mod sandbox {
    pub use crate::sandbox::*;
}
