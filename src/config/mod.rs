//! Parses `proxy.toml` into settings that are consistent with each other.
//!
//! Loading reads only that file and its includes. Secrets and certificates are read where they are
//! used, so that `schemagate check` works on a machine that has none of them.

mod admin;
mod compatibility;
mod error;
mod glob_pattern;
mod include;
mod internal_topics;
mod kafka;
mod limits;
mod listen;
mod location;
mod memory_shares;
mod part_policy;
mod policy;
pub mod policy_set;
mod regex_hint;
mod registry;
mod secret;
mod subject;
mod toml_error;
mod topic_pattern;
mod values;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use sha2::{Digest, Sha256};

pub use admin::{AdminConfig, StatusAccess};
pub use compatibility::{CompatibilityConfig, CompatibilityLevel};
pub use error::ConfigError;
pub use glob_pattern::GlobPattern;
pub use include::IncludePattern;
pub use internal_topics::INTERNAL_TOPIC_GLOBS;
pub use kafka::{KafkaConfig, KafkaTls, KeyPairPaths};
pub use limits::LimitsConfig;
pub use listen::{AdvertisedAddress, BrokerPortError, BrokerRouting, ListenConfig, ListenTls};
pub use location::ConfigLocation;
pub use part_policy::{
    AllowedSubjects, AllowedVersions, PartPolicy, PartPolicyTable, PolicyRule, ValidationLevel,
};
pub use policy::{DeadLetterTopicTemplate, PolicyMode, PolicyTable, ProducerExemption};
pub use registry::{
    OAuthConfig, RegistryAuth, RegistryConfig, RegistryOutageAction, RemoteRegistryConfig,
    SchemaDirectoryConfig,
};
pub use secret::Secret;
pub use subject::SubjectPattern;
pub use values::HostPort;

pub(crate) use internal_topics::is_internal_topic;
pub(crate) use subject::get_subject_context;
use toml_error::TomlError;
pub(crate) use topic_pattern::is_valid_topic_name;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    state_dir: Option<PathBuf>,
    #[serde(default)]
    include: Vec<String>,
    pub kafka: KafkaConfig,
    #[serde(default)]
    pub listen: ListenConfig,
    #[serde(default)]
    pub admin: AdminConfig,
    #[serde(default, deserialize_with = "registry::skip_registry_table")]
    pub registry: RegistryConfig,
    #[serde(default, rename = "policy")]
    pub policies: Vec<PolicyTable>,
    #[serde(default)]
    pub limits: LimitsConfig,
    #[serde(skip)]
    pub includes: Vec<IncludePattern>,
    /// The path of every secret, certificate and directory in the settings.
    #[serde(skip)]
    pub referenced_paths: Vec<PathBuf>,
    /// A hash of the main file and its includes, which identifies this version of the
    /// configuration.
    #[serde(skip)]
    pub hash: String,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let text =
            std::fs::read_to_string(path).map_err(|cause| ConfigError::UnreadableMainFile {
                path: path.into(),
                cause,
            })?;
        let base_dir = path.parent().unwrap_or(Path::new(""));
        Self::parse_file(&text, base_dir, Some(path)).map_err(|error| error.with_path(path))
    }

    /// Relative paths in `text` are resolved against `base_dir`.
    pub fn parse(text: &str, base_dir: &Path) -> Result<Self, ConfigError> {
        Self::parse_file(text, base_dir, None)
    }

    /// `path` is the file that contains `text`.
    fn parse_file(text: &str, base_dir: &Path, path: Option<&Path>) -> Result<Self, ConfigError> {
        let mut config: Self =
            toml::from_str(text).map_err(|error| TomlError::new(text, &error))?;
        config.registry =
            RegistryConfig::parse(text).map_err(|error| TomlError::new(text, &error))?;
        if let RegistryConfig::Remote(remote) = &mut config.registry {
            remote.cache_bytes = config.limits.compute_cache_bytes();
        }
        config.validate_consistency()?;
        policy::assign_topic_locations(&mut config.policies, text, path);
        config.state_dir = config.state_dir.map(|path| base_dir.join(path));
        for path in (config
            .kafka
            .iter_paths_mut()
            .chain(config.listen.iter_paths_mut()))
        .chain(config.registry.collect_paths_mut())
        {
            *path = base_dir.join(&path);
            config.referenced_paths.push(path.clone());
        }
        let mut hasher = Sha256::new_with_prefix(text);
        config.includes = config
            .include
            .iter()
            .map(|pattern| IncludePattern::new(base_dir, pattern))
            .collect();
        let mut seen_paths = HashSet::new();
        for include in &config.includes {
            for path in include
                .find_files()?
                .into_iter()
                .filter(|path| seen_paths.insert(path.clone()))
            {
                let (text, policies) = include::read_policy_file(&path)?;
                hasher.update(text);
                config.policies.extend(policies);
            }
        }
        config.hash = hex::encode(&hasher.finalize()[..6]);
        Ok(config)
    }

    /// Returns the name of a setting that differs in `other` and cannot change without a restart.
    pub(crate) fn find_restart_required_setting(&self, other: &Self) -> Option<&'static str> {
        let differences = [
            ("state_dir", self.state_dir != other.state_dir),
            (
                "kafka.bootstrap",
                self.kafka.bootstrap != other.kafka.bootstrap,
            ),
            ("listen.bind", self.listen.bind != other.listen.bind),
            (
                "listen.routing, advertise or ports",
                self.listen.routing != other.listen.routing,
            ),
            ("[admin]", self.admin != other.admin),
            (
                "registry.serve",
                self.registry.get_serve_address() != other.registry.get_serve_address(),
            ),
            ("limits.memory", self.limits.memory != other.limits.memory),
        ];
        differences
            .into_iter()
            .find_map(|(setting, differs)| differs.then_some(setting))
    }

    /// The paths of the certificates that the proxy presents or signs with.
    pub fn iter_certificate_paths(&self) -> impl Iterator<Item = &PathBuf> {
        let signer_cert = self
            .kafka
            .tls
            .iter()
            .flat_map(|tls| &tls.sign_clients)
            .map(|key_pair| &key_pair.cert);
        let registry_cert = match &self.registry {
            RegistryConfig::Remote(remote) => remote.tls.cert.as_ref(),
            RegistryConfig::Directory(_) => None,
        };
        self.listen
            .tls
            .iter()
            .map(|tls| &tls.cert)
            .chain(signer_cert)
            .chain(registry_cert)
    }

    /// The directory that stores schemas and broker addresses across restarts.
    pub(crate) fn resolve_state_dir(&self) -> Result<PathBuf, ConfigError> {
        let get_platform_default = || {
            Some(
                dirs::state_dir()
                    .or_else(dirs::data_local_dir)?
                    .join("schemagate"),
            )
        };
        (self.state_dir.clone().or_else(get_platform_default)).ok_or(ConfigError::NoHomeDirectory)
    }

    pub(crate) fn set_state_dir(&mut self, dir: &Path) {
        self.state_dir = Some(dir.into());
    }

    fn validate_consistency(&self) -> Result<(), ConfigError> {
        let Self { kafka, listen, .. } = self;
        kafka.validate_client_settings()?;
        if listen.routing == BrokerRouting::Sidecar && kafka.bootstrap.len() != 1 {
            return Err(ConfigError::SidecarWithSeveralBrokers {
                address_count: kafka.bootstrap.len(),
            });
        }
        let Some(kafka_tls) = &kafka.tls else {
            return Ok(());
        };
        if listen.tls.is_none() && !listen.is_explicit_plaintext && !listen.bind.ip().is_loopback()
        {
            return Err(ConfigError::ImplicitPlaintext);
        }
        let verifies_clients = listen
            .tls
            .as_ref()
            .is_some_and(|tls| tls.client_ca.is_some());
        if kafka_tls.sign_clients.is_some() && !verifies_clients {
            return Err(ConfigError::SigningWithoutClientCa);
        }
        Ok(())
    }
}
