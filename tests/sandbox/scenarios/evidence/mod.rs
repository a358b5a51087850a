//! What was not seen has not passed, and has not failed either.

mod bad_classes;
mod good_classes;
mod guards;
mod leftovers;
mod new_templates;
mod operators;
mod whose_fault;
