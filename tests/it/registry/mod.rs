//! The schema directory, and lookups in a registry server.

mod compatibility;
pub(crate) mod directory;
mod fail_open;
mod lookup;
mod resolution;
