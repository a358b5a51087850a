//! What a rollout depends on besides its pool: rights, MachineClasses and disruption budgets.

pub mod budgets;
pub mod classes;
pub mod rights;
