//! The errors in a configuration.

use std::io;
use std::path::{Path, PathBuf};

use super::location::ConfigLocation;
use super::part_policy::PartPolicyError;
use super::toml_error::TomlError;
use crate::schema::framing::RecordPart;

/// A mistake in the configuration. The message includes the fix.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("{}: {cause}", path.display())]
    InFile { path: PathBuf, cause: Box<Self> },
    #[error("{}: {cause}; name a UTF-8 TOML file with --config", path.display())]
    UnreadableMainFile { path: PathBuf, cause: io::Error },
    /// An included file or the file of a secret.
    #[error("{}: {cause}", path.display())]
    UnreadableFile { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Toml(#[from] TomlError),
    #[error("include \"{pattern}\": {cause}")]
    InvalidInclude {
        pattern: String,
        cause: glob::PatternError,
    },
    #[error("include \"{pattern}\": {cause}")]
    UnreadableInclude {
        pattern: String,
        cause: glob::GlobError,
    },
    #[error(
        "include \"{pattern}\": there is no such file or directory; create it, or fix the path"
    )]
    IncludeNotFound { pattern: String },
    #[error(
        "include \"{pattern}\": {{a,b}} is not supported here; list one pattern for each alternative"
    )]
    IncludeWithAlternatives { pattern: String },
    #[error(transparent)]
    ClientSetting(#[from] ClientSettingError),
    #[error("set the environment variable {name}")]
    MissingEnvironmentVariable { name: String },
    #[error("this user has no home directory; set state_dir")]
    NoHomeDirectory,
    #[error(
        "sidecar routing serves one broker, but kafka.bootstrap has {address_count} addresses; \
         give it one address"
    )]
    SidecarWithSeveralBrokers { address_count: usize },
    #[error(
        "kafka.tls is on, but client traffic would cross the network in plaintext, \
         passwords included; set listen.tls, or listen.tls = false if that is intended"
    )]
    ImplicitPlaintext,
    #[error(
        "kafka.tls.sign_clients signs only client certificates that the proxy has verified; \
         set listen.tls.client_ca"
    )]
    SigningWithoutClientCa,
    #[error(
        "\"{pattern}\" is listed twice under topics ({first} and {second}); keep it in one policy"
    )]
    DuplicateTopicPattern {
        pattern: String,
        first: ConfigLocation,
        second: ConfigLocation,
    },
    #[error(
        "{setting} applies only to globs, but the policy for \"{pattern}\" ({location}) has only \
         exact names; remove {setting}"
    )]
    GlobSettingWithoutGlobs {
        setting: &'static str,
        pattern: String,
        location: ConfigLocation,
    },
    #[error(
        "\"{topic}\" is under both topics and except ({location}), and topics takes precedence; \
         remove it from one of them"
    )]
    TopicListedInExcept {
        topic: String,
        location: ConfigLocation,
    },
    #[error("the topic patterns are too complex: {0}")]
    TopicPatternsTooComplex(globset::Error),
    #[error("the {} settings of the policy for \"{pattern}\" ({location}): {cause}", part.name())]
    InvalidPartPolicy {
        /// The first of the policy's `topics`.
        pattern: String,
        location: ConfigLocation,
        part: RecordPart,
        cause: PartPolicyError,
    },
}

/// A setting in `kafka.client` that would have no effect.
#[derive(Debug, thiserror::Error)]
pub enum ClientSettingError {
    #[error("the proxy controls \"{name}\" itself; remove it from kafka.client")]
    Reserved { name: String },
    #[error(
        "kafka.client sets \"{name}\", but its connections do not use TLS; \
         set kafka.tls and remove any \"security.protocol\", or remove \"{name}\""
    )]
    TlsDisabled { name: String },
    #[error(
        "kafka.client sets \"{name}\", but its \"security.protocol\" turns SASL off; \
         remove one of them"
    )]
    SaslDisabled { name: String },
}

impl ConfigError {
    pub(crate) fn with_path(self, path: &Path) -> Self {
        Self::InFile {
            path: path.into(),
            cause: Box::new(self),
        }
    }
}
