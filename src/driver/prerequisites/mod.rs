//! What a rollout depends on besides its pool: rights, MachineClasses and the fence policy.

pub mod classes;

pub mod fence_policy;
pub mod rights;
