//! `registry.compatibility`: the compatibility level of each subject in the schema directory.

use std::fmt;

use serde::de::{Error, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use toml::Spanned;

use super::glob_pattern::{GlobMap, GlobPattern};
use super::regex_hint::{has_regex_syntax, translate_regex_to_glob};

/// One level, or levels by subject glob.
#[derive(Clone, Debug, Default)]
pub struct CompatibilityConfig {
    levels: GlobMap<CompatibilityLevel>,
    default_level: CompatibilityLevel,
}

/// Spelled as in Confluent's API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum CompatibilityLevel {
    #[default]
    Backward,
    BackwardTransitive,
    Forward,
    ForwardTransitive,
    Full,
    FullTransitive,
    None,
}

impl CompatibilityConfig {
    pub fn get_level(&self, subject: &str) -> CompatibilityLevel {
        let best_match = self.levels.iter_matches(subject).next();
        best_match.copied().unwrap_or(self.default_level)
    }

    /// The level of a subject that no pattern matches.
    pub(crate) fn default_level(&self) -> CompatibilityLevel {
        self.default_level
    }
}

impl CompatibilityLevel {
    /// Whether a version must read the data of earlier ones.
    pub(crate) fn is_backward(self) -> bool {
        !matches!(self, Self::Forward | Self::ForwardTransitive | Self::None)
    }

    /// Whether earlier versions must read a version's data.
    pub(crate) fn is_forward(self) -> bool {
        !matches!(self, Self::Backward | Self::BackwardTransitive | Self::None)
    }

    /// Whether a version is compared with every earlier version, instead of only the previous one.
    pub(crate) fn is_transitive(self) -> bool {
        matches!(
            self,
            Self::BackwardTransitive | Self::ForwardTransitive | Self::FullTransitive
        )
    }
}

impl fmt::Display for CompatibilityLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl<'de> Deserialize<'de> for CompatibilityConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(CompatibilityVisitor)
    }
}

struct CompatibilityVisitor;

impl<'de> Visitor<'de> for CompatibilityVisitor {
    type Value = CompatibilityConfig;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a level such as \"FULL\", or a table such as { \"orders.*\" = \"FULL\" }")
    }

    fn visit_str<E: Error>(self, level: &str) -> Result<CompatibilityConfig, E> {
        Ok(CompatibilityConfig {
            default_level: CompatibilityLevel::deserialize(level.into_deserializer())?,
            ..CompatibilityConfig::default()
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<CompatibilityConfig, A::Error> {
        let mut entries = Vec::new();
        // Keys arrive sorted by name, so only their spans give the order in the file.
        while let Some((key, level)) = table.next_entry::<Spanned<String>, CompatibilityLevel>()? {
            if has_regex_syntax(key.get_ref())
                && let Some(glob) = translate_regex_to_glob(key.get_ref())
            {
                return Err(A::Error::custom(format!(
                    "'{key}' is a regular expression, but only subjects and globs are supported; \
                     write \"{glob}\""
                )));
            }
            let pattern = GlobPattern::new(key.get_ref()).map_err(A::Error::custom)?;
            entries.push((pattern, key.span().start, level));
        }
        entries.sort_by_key(|&(_, offset, _)| offset);
        let entries = entries.iter().map(|(pattern, _, level)| (pattern, *level));
        Ok(CompatibilityConfig {
            levels: GlobMap::new(entries.collect()).map_err(A::Error::custom)?,
            default_level: CompatibilityLevel::default(),
        })
    }
}
