//! The sandbox's own models, which every other test here relies on.

mod api_server;
mod pods;
mod set_controller;
