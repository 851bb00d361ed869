//! The one integration-test binary.

mod admin;
mod commands;
mod config;
mod docs;
mod fuzz;
mod net;
mod pacing;
mod protocol;
mod proxy;
mod registry;
mod schema;
mod support;
mod validation;
