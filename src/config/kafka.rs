//! `[kafka]`: how the proxy connects to the brokers.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};

use super::error::ClientSettingError;
use super::secret::Secret;
use super::values::{HostPort, deserialize_one_or_more};

/// The librdkafka settings that the proxy's clients always set themselves.
const RESERVED_CLIENT_SETTINGS: [&str; 6] = [
    "auto.offset.reset",
    "enable.auto.commit",
    "enable.partition.eof",
    "group.id",
    "isolation.level",
    "transactional.id",
];

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KafkaConfig {
    #[serde(deserialize_with = "deserialize_one_or_more")]
    pub bootstrap: Vec<HostPort>,
    pub tls: Option<KafkaTls>,
    /// librdkafka settings for the proxy's own Kafka client. Proxied connections never use them.
    #[serde(default, deserialize_with = "deserialize_client_settings")]
    pub client: BTreeMap<String, Secret>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KafkaTls {
    /// If unset, the system's root certificates are trusted.
    pub ca: Option<PathBuf>,
    pub sign_clients: Option<KeyPairPaths>,
    #[serde(
        default,
        rename = "cert",
        alias = "key",
        deserialize_with = "reject_client_identity"
    )]
    _identity: IgnoredAny,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyPairPaths {
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl KafkaConfig {
    pub(super) fn validate_client_settings(&self) -> Result<(), ClientSettingError> {
        let (uses_sasl, uses_tls) = match self.client.get("security.protocol") {
            None => (true, self.tls.is_some()),
            Some(Secret::Text(protocol)) => {
                let protocol = protocol.to_ascii_lowercase();
                (protocol.starts_with("sasl_"), protocol.ends_with("ssl"))
            }
            // The value is not available until the client is created.
            Some(_) => (true, true),
        };
        self.client
            .keys()
            .cloned()
            .try_for_each(|name| match name.as_str() {
                key if RESERVED_CLIENT_SETTINGS.contains(&key) => {
                    Err(ClientSettingError::Reserved { name })
                }
                key if key.starts_with("ssl.") && !uses_tls => {
                    Err(ClientSettingError::TlsDisabled { name })
                }
                key if key.starts_with("sasl.") && !uses_sasl => {
                    Err(ClientSettingError::SaslDisabled { name })
                }
                _ => Ok(()),
            })
    }

    pub(super) fn iter_paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let tls_paths = self.tls.iter_mut().flat_map(|tls| {
            let signer = tls.sign_clients.iter_mut();
            (tls.ca.iter_mut())
                .chain(signer.flat_map(|key_pair| [&mut key_pair.cert, &mut key_pair.key]))
        });
        tls_paths.chain(self.client.values_mut().filter_map(Secret::file_path_mut))
    }
}

fn reject_client_identity<'de, D: Deserializer<'de>>(_: D) -> Result<IgnoredAny, D::Error> {
    Err(D::Error::custom(
        "a certificate here would give every client the proxy's own permissions; use sign_clients \
         to forward each client's identity, and kafka.client for the proxy's own connections",
    ))
}

/// Converts numbers and booleans to strings, as in a properties file.
fn deserialize_client_settings<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, Secret>, D::Error> {
    let parse_setting = |(name, value): (String, toml::Value)| {
        let secret = match value {
            toml::Value::Integer(_) | toml::Value::Boolean(_) => Secret::Text(value.to_string()),
            _ => Secret::deserialize(value).map_err(|error| {
                let message = error.message();
                D::Error::custom(format!("{name}: {message}; put a name with dots in quotes"))
            })?,
        };
        Ok((name, secret))
    };
    toml::Table::deserialize(deserializer)?
        .into_iter()
        .map(parse_setting)
        .collect()
}
