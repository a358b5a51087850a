//! Commands over several pools, and over several namespaces.

mod approvals;
mod namespaces;
mod wording;
