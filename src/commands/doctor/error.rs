//! Errors that prevent a check from running.

use crate::config::ConfigError;
use crate::net::tls::TlsError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum DoctorError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("cannot start the async runtime: {0}")]
    StartRuntime(std::io::Error),
}
