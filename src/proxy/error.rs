//! Errors that prevent a start or a reload.

use std::io;

use super::routing::listener::BindError;
use crate::client::KafkaClientError;
use crate::config::ConfigError;
use crate::net::tls::TlsError;
use crate::registry::RegistrySetupError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ServerError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Registry(#[from] RegistrySetupError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Client(#[from] KafkaClientError),
    #[error(transparent)]
    Bind(#[from] BindError),
    #[error("cannot start the dead-letter thread: {0}")]
    SpawnThread(io::Error),
    #[error("{setting} changes only with a restart; restart, or undo that edit")]
    RestartRequired { setting: &'static str },
}
