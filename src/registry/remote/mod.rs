//! Clients of registry servers: one file for each vendor's API, and the HTTP layer that they share.

mod adaptive_rate;
pub(super) mod azure;
mod azure_identity;
pub(super) mod confluent;
mod credentials;
pub(super) mod error;
pub(super) mod glue;
mod grant;
pub(super) mod http;
pub(super) mod listing;
pub(super) mod network_transport;
pub(super) mod paged_api;
mod rate_limiter;
mod references;
pub(super) mod ticket;
mod tokens;
pub(super) mod transport;
