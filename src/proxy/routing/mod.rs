//! Maps advertised addresses to brokers, and connects to them.

pub(super) mod discovery;
pub(super) mod listener;
pub(super) mod routes;
pub(crate) mod upstream;
