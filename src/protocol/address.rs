//! A broker's network address.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A host name or IP address, and a port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPort {
    pub host: String,
    pub port: u16,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HostPortError {
    #[error("\"{text}\" is not one address; write HOST:PORT or [IPV6]:PORT")]
    Malformed { text: String },
    #[error("give a port too, as in \"{host}:9092\"")]
    MissingPort { host: String },
}

impl TryFrom<String> for HostPort {
    type Error = HostPortError;

    fn try_from(text: String) -> Result<Self, HostPortError> {
        match split_host_port(&text)? {
            (host, Some(port)) => Ok(Self { host, port }),
            (host, None) => Err(HostPortError::MissingPort { host }),
        }
    }
}

impl From<HostPort> for String {
    fn from(address: HostPort) -> Self {
        address.to_string()
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

/// Splits `host`, `host:port`, `[v6]` or `[v6]:port`.
pub(crate) fn split_host_port(text: &str) -> Result<(String, Option<u16>), HostPortError> {
    let build_error = || HostPortError::Malformed { text: text.into() };
    let (host, port) = match text.strip_prefix('[') {
        Some(after_bracket) => after_bracket.split_once(']').ok_or_else(build_error)?,
        None => text.split_at(text.find(':').unwrap_or(text.len())),
    };
    if host.is_empty() || host.contains([' ', ',', '/']) {
        return Err(build_error());
    }
    let parse_port = || {
        port.strip_prefix(':')?
            .parse()
            .ok()
            .filter(|&port| port > 0)
    };
    let port = (!port.is_empty()).then(|| parse_port().ok_or_else(build_error));
    Ok((host.to_owned(), port.transpose()?))
}
