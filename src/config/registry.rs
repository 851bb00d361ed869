//! `[registry]`: the registry server or schema directory to use.

use std::collections::{BTreeMap, HashSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::Url;
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};

use super::compatibility::CompatibilityConfig;
use super::secret::Secret;
use super::values::{deserialize_bind_address, deserialize_in_range, deserialize_one_or_more};
use crate::schema::framing::FramingDialect;

#[derive(Clone, Debug)]
pub enum RegistryConfig {
    Remote(RemoteRegistryConfig),
    Directory(SchemaDirectoryConfig),
}

/// The settings for a registry server.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RemoteRegistryConfig {
    #[serde(default)]
    pub kind: FramingDialect,
    #[serde(default, rename = "url", deserialize_with = "deserialize_urls")]
    pub urls: Vec<Url>,
    /// The AWS region, for Glue only.
    pub region: Option<String>,
    #[serde(default)]
    pub tls: RegistryTls,
    pub auth: Option<RegistryAuth>,
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    /// The maximum number of registry calls per second.
    #[serde(
        default = "get_default_max_lookup_rate",
        deserialize_with = "deserialize_in_range::<1, 100_000, _, _>"
    )]
    pub max_rate: u32,
    #[serde(default)]
    pub when_down: RegistryOutageAction,
    /// How long a request may wait for the registry before its connection is closed.
    #[serde(
        default = "get_default_hold_timeout",
        deserialize_with = "deserialize_hold_timeout"
    )]
    pub hold: Duration,
    /// The cache's share of `limits.memory`.
    #[serde(skip, default = "super::memory_shares::get_default_cache_bytes")]
    pub cache_bytes: usize,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RegistryTls {
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

/// The settings for a schema directory.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SchemaDirectoryConfig {
    #[serde(default = "get_default_schema_directory")]
    pub dir: PathBuf,
    #[serde(default, deserialize_with = "deserialize_serve_address")]
    pub serve: Option<SocketAddr>,
    #[serde(default)]
    pub compatibility: CompatibilityConfig,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "auth is { username, password }, { token } or \
        { token_url, client_id, client_secret, scope }, where a secret is a string, \
        { env = \"NAME\" } or { file = \"path\" }"
)]
pub enum RegistryAuth {
    Basic { username: Secret, password: Secret },
    Bearer { token: Secret },
    OAuth(OAuthConfig),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OAuthConfig {
    pub token_url: String,
    pub client_id: Secret,
    pub client_secret: Secret,
    pub scope: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RegistryOutageAction {
    #[default]
    Wait,
    Allow,
}

/// A mistake in `[registry]`. No variant carries a URL, which could contain credentials.
#[derive(Debug, thiserror::Error)]
enum RegistryTableError {
    #[error("[registry] takes url or dir, not both")]
    UrlAndDir,
    #[error("registry.tls needs both cert and key, or neither")]
    IncompleteKeyPair,
    #[error("registry.auth.token_url must be an absolute URL without credentials")]
    InvalidTokenUrl,
    #[error("Glue needs registry.region, such as \"eu-west-1\"")]
    GlueWithoutRegion,
    #[error("Glue uses the default AWS credential chain; remove registry.auth")]
    GlueWithAuth,
    #[error("registry.region is for kind = \"glue\" only")]
    RegionWithoutGlue,
    #[error("set registry.url; Azure's is https://NAMESPACE.servicebus.windows.net")]
    MissingUrl,
    #[error("a URL appears in logs; move its credentials to auth")]
    CredentialsInUrl,
    #[error("write an absolute URL, such as \"https://registry.example.com:8081\"")]
    InvalidUrl,
    #[error(
        "registry.tls has no effect on an http:// URL; use https:// in registry.url, or remove registry.tls"
    )]
    TlsWithoutHttps,
    #[error(
        "registry.auth or the platform's credentials replace the Authorization header; \
         remove it from registry.headers"
    )]
    AuthorizationHeaderReplaced,
    #[error("registry.headers has {name} twice, since header names ignore case; remove one")]
    DuplicateHeader { name: String },
}

impl RegistryConfig {
    /// Parses `[registry]` from the whole file, selecting the variant by the table's keys first. An
    /// untagged enum would lose the line number and the cause of an error.
    pub(super) fn parse(text: &str) -> Result<Self, toml::de::Error> {
        #[derive(Deserialize)]
        struct RegistrySection<T> {
            registry: T,
        }
        let RegistrySection::<Option<toml::Table>> { registry } = toml::from_str(text)?;
        let has_key = |key| {
            registry
                .as_ref()
                .is_some_and(|table| table.contains_key(key))
        };
        if has_key("url") && has_key("dir") {
            Err(Error::custom(RegistryTableError::UrlAndDir))
        } else if has_key("url") || has_key("kind") && !has_key("dir") {
            let RegistrySection::<RemoteRegistryConfig> { registry } = toml::from_str(text)?;
            registry
                .validate_and_apply_defaults()
                .map(Self::Remote)
                .map_err(Error::custom)
        } else if registry.is_some() {
            toml::from_str(text).map(|RegistrySection { registry }| Self::Directory(registry))
        } else {
            Ok(Self::default())
        }
    }

    pub(crate) fn get_serve_address(&self) -> Option<SocketAddr> {
        match self {
            Self::Directory(directory) => directory.serve,
            Self::Remote(_) => None,
        }
    }

    pub(crate) fn get_dialect(&self) -> FramingDialect {
        match self {
            Self::Remote(remote) => remote.kind,
            Self::Directory(_) => FramingDialect::Confluent,
        }
    }

    pub(super) fn collect_paths_mut(&mut self) -> Vec<&mut PathBuf> {
        match self {
            Self::Directory(directory) => vec![&mut directory.dir],
            Self::Remote(remote) => {
                let auth_secrets = match &mut remote.auth {
                    Some(RegistryAuth::Basic { username, password }) => vec![username, password],
                    Some(RegistryAuth::Bearer { token }) => vec![token],
                    Some(RegistryAuth::OAuth(oauth)) => {
                        vec![&mut oauth.client_id, &mut oauth.client_secret]
                    }
                    None => vec![],
                };
                let secrets = auth_secrets.into_iter().chain(remote.headers.values_mut());
                let RegistryTls { ca, cert, key } = &mut remote.tls;
                secrets
                    .filter_map(Secret::file_path_mut)
                    .chain(ca)
                    .chain(cert)
                    .chain(key)
                    .collect()
            }
        }
    }
}

impl RemoteRegistryConfig {
    /// Validates that the settings are consistent, and sets Glue's default endpoint.
    fn validate_and_apply_defaults(mut self) -> Result<Self, RegistryTableError> {
        if self.tls.cert.is_some() != self.tls.key.is_some() {
            return Err(RegistryTableError::IncompleteKeyPair);
        }
        if matches!(&self.auth, Some(RegistryAuth::OAuth(oauth)) if parse_http_url(&oauth.token_url).is_err())
        {
            return Err(RegistryTableError::InvalidTokenUrl);
        }
        match (self.kind, &self.region, &self.auth) {
            (FramingDialect::Glue, None, _) => {
                return Err(RegistryTableError::GlueWithoutRegion);
            }
            (FramingDialect::Glue, _, Some(_)) => {
                return Err(RegistryTableError::GlueWithAuth);
            }
            (FramingDialect::Glue, Some(region), _) if self.urls.is_empty() => {
                let domain_suffix = if region.starts_with("cn-") { ".cn" } else { "" };
                self.urls = vec![parse_http_url(&format!(
                    "https://glue.{region}.amazonaws.com{domain_suffix}"
                ))?];
            }
            (FramingDialect::Confluent | FramingDialect::Azure, Some(_), _) => {
                return Err(RegistryTableError::RegionWithoutGlue);
            }
            _ if self.urls.is_empty() => {
                return Err(RegistryTableError::MissingUrl);
            }
            _ => {}
        }
        self.validate_tls_is_used()?;
        self.validate_headers_are_sent()?;
        Ok(self)
    }

    fn validate_tls_is_used(&self) -> Result<(), RegistryTableError> {
        let is_https = |url: &Url| url.scheme() == "https";
        // Requests for credentials trust `ca` too, but do not present `cert`.
        let requests_credentials_over_tls = match &self.auth {
            Some(RegistryAuth::OAuth(oauth)) => is_https(&parse_http_url(&oauth.token_url)?),
            Some(_) => false,
            None => self.kind != FramingDialect::Confluent,
        };
        let needs_https =
            self.tls.cert.is_some() || self.tls.ca.is_some() && !requests_credentials_over_tls;
        match needs_https && !self.urls.iter().any(is_https) {
            true => Err(RegistryTableError::TlsWithoutHttps),
            false => Ok(()),
        }
    }

    fn validate_headers_are_sent(&self) -> Result<(), RegistryTableError> {
        let mut names = HashSet::new();
        if let Some(name) =
            (self.headers.keys()).find(|name| !names.insert(name.to_ascii_lowercase()))
        {
            return Err(RegistryTableError::DuplicateHeader { name: name.clone() });
        }
        let has_credentials = self.auth.is_some() || self.kind != FramingDialect::Confluent;
        match has_credentials && names.contains("authorization") {
            true => Err(RegistryTableError::AuthorizationHeaderReplaced),
            false => Ok(()),
        }
    }
}

impl Default for RegistryConfig {
    fn default() -> Self {
        Self::Directory(SchemaDirectoryConfig {
            dir: get_default_schema_directory(),
            serve: None,
            compatibility: CompatibilityConfig::default(),
        })
    }
}

/// Skips the table, which [`RegistryConfig::parse`] parses afterwards.
pub(super) fn skip_registry_table<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<RegistryConfig, D::Error> {
    IgnoredAny::deserialize(deserializer).map(|_| RegistryConfig::default())
}

fn get_default_max_lookup_rate() -> u32 {
    50
}

/// Less than the 30 s after which clients retry on the same connection, which would duplicate
/// records.
fn get_default_hold_timeout() -> Duration {
    Duration::from_secs(25)
}

fn get_default_schema_directory() -> PathBuf {
    "schemas".into()
}

fn deserialize_hold_timeout<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Duration, D::Error> {
    Some(humantime_serde::deserialize(deserializer)?)
        .filter(|hold| (Duration::from_secs(1)..=Duration::from_secs(3600)).contains(hold))
        .ok_or_else(|| D::Error::custom("give a time from \"1s\" to \"1h\""))
}

fn deserialize_serve_address<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<SocketAddr>, D::Error> {
    deserialize_bind_address(deserializer).map(Some)
}

fn deserialize_urls<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Url>, D::Error> {
    let urls: Result<_, _> = deserialize_one_or_more(deserializer)?
        .iter()
        .map(|text: &String| parse_http_url(text))
        .collect();
    urls.map_err(D::Error::custom)
}

fn parse_http_url(text: &str) -> Result<Url, RegistryTableError> {
    match Url::parse(text) {
        Ok(url) if url.password().is_some() || !url.username().is_empty() => {
            Err(RegistryTableError::CredentialsInUrl)
        }
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(RegistryTableError::InvalidUrl),
    }
}
