//! Real Pods: the real scheduler and workload controllers, stand-in kubelets, and a referee for the workloads.

pub mod cluster;
pub mod kubelets;
pub mod referee;
pub mod workloads;
