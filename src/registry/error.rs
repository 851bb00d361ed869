//! The error of creating a registry from its settings.

use std::io;
use std::path::PathBuf;

use super::directory::SchemaDirectoryError;
use super::remote::error::format_error_chain;
use crate::config::ConfigError;
use crate::net::tls::TlsError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum RegistrySetupError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Directory(#[from] SchemaDirectoryError),
    #[error("{}: {error}", path.display())]
    UnreadableFile { path: PathBuf, error: io::Error },
    #[error("registry.headers: the name or value of {name} is not valid in an HTTP header")]
    InvalidHeader { name: String },
    #[error("registry.auth has characters that are not valid in an HTTP header")]
    InvalidCredentials,
    #[error("set both AZURE_TENANT_ID and AZURE_CLIENT_ID, or registry.auth")]
    IncompleteAzureEnvironment,
    #[error("registry: {}", format_error_chain(.0))]
    HttpClient(#[from] reqwest::Error),
}
