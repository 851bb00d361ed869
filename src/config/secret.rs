//! A secret in the configuration: a literal, an environment variable or a file.

use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;

use super::error::ConfigError;

/// A password, token or key. Its `Debug` output omits the value.
#[derive(Clone, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a string, { env = \"NAME\" } or { file = \"path\" }"
)]
pub enum Secret {
    Text(String),
    Env { env: String },
    File { file: PathBuf },
}

impl Secret {
    pub(crate) fn read_value(&self) -> Result<String, ConfigError> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::Env { env } => std::env::var(env)
                .map_err(|_| ConfigError::MissingEnvironmentVariable { name: env.clone() }),
            Self::File { file } => match std::fs::read_to_string(file) {
                // Editors add a byte order mark and a trailing newline, which are never part of a
                // secret.
                Ok(text) => Ok(text.trim_matches(['\u{feff}', '\r', '\n']).to_owned()),
                Err(cause) => Err(ConfigError::UnreadableFile {
                    path: file.clone(),
                    cause,
                }),
            },
        }
    }

    pub(super) fn file_path_mut(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::File { file } => Some(file),
            Self::Text(_) | Self::Env { .. } => None,
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}
