//! `include`: additional `[[policy]]` tables, in separate files that teams can own.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern, glob_with};
use serde::Deserialize;

use super::error::ConfigError;
use super::policy::{PolicyTable, assign_topic_locations};
use super::toml_error::TomlError;

/// An `include` pattern, relative to the main file.
#[derive(Clone, Debug)]
pub struct IncludePattern(String);

impl IncludePattern {
    pub(super) fn new(base_dir: &Path, pattern: &str) -> Self {
        let base_dir = Pattern::escape(&base_dir.to_string_lossy());
        Self(
            Path::new(&base_dir)
                .join(pattern)
                .to_string_lossy()
                .into_owned(),
        )
    }

    /// Returns the files that currently match, sorted. Skips hidden files, which editors and
    /// Kubernetes create.
    ///
    /// A glob may match nothing, as in a directory that is still empty. A missing directory or a
    /// missing literal file is an error, because it would silently leave topics unvalidated.
    pub(crate) fn find_files(&self) -> Result<Vec<PathBuf>, ConfigError> {
        let options = MatchOptions {
            require_literal_leading_dot: true,
            ..MatchOptions::new()
        };
        let paths = glob_with(&self.0, options).map_err(|cause| ConfigError::InvalidInclude {
            pattern: self.0.clone(),
            cause,
        })?;
        let paths: Vec<_> =
            paths
                .collect::<Result<_, _>>()
                .map_err(|cause| ConfigError::UnreadableInclude {
                    pattern: self.0.clone(),
                    cause,
                })?;
        let file_name = Path::new(&self.0).file_name().unwrap_or_default();
        if paths.is_empty() && file_name.to_string_lossy().contains('{') {
            return Err(ConfigError::IncludeWithAlternatives {
                pattern: self.0.clone(),
            });
        }
        let literal_prefix = Path::new(&self.0)
            .ancestors()
            .find(|path| !path.to_string_lossy().contains(['*', '?']));
        let path_exists = |path: &Path| {
            path == Path::new("")
                || glob_with(&path.to_string_lossy(), options)
                    .is_ok_and(|mut matches| matches.next().is_some())
        };
        match literal_prefix.is_none_or(path_exists) {
            true => Ok(paths),
            false => Err(ConfigError::IncludeNotFound {
                pattern: self.0.clone(),
            }),
        }
    }
}

/// Returns the text of an included file, and its policies.
pub(super) fn read_policy_file(path: &Path) -> Result<(String, Vec<PolicyTable>), ConfigError> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct PolicyFile {
        #[serde(default)]
        policy: Vec<PolicyTable>,
    }
    let text = std::fs::read_to_string(path).map_err(|cause| ConfigError::UnreadableFile {
        path: path.into(),
        cause,
    })?;
    let PolicyFile { mut policy } = toml::from_str(&text)
        .map_err(|error| ConfigError::from(TomlError::new(&text, &error)).with_path(path))?;
    assign_topic_locations(&mut policy, &text, Some(path));
    Ok((text, policy))
}
