//! The proxy server: listeners, routing, and a task for each connection.

mod connection;
mod connection_state;
mod error;
mod produce;
pub(crate) mod reload;
pub(crate) mod routing;
mod server;
mod server_state;
mod settings;

pub(crate) use error::ServerError;
pub(crate) use routing::listener::{BindError, bind_listener};
pub(crate) use server_state::ProxyServer;
