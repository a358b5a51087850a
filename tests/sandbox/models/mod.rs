//! The sandbox's own models, which every other test here relies on.

mod api_server;
mod deployment_controller;
mod gardener;
mod pods;
mod set_controller;
