//! Enforces each subject's compatibility level on its versions.

use std::collections::BTreeMap;

use super::SchemaDirectory;
use super::error::{SchemaDirectoryError, SchemaFileError, SchemaFileErrorKind};
use super::files::{SchemaFile, SchemaFiles};
use crate::config::{CompatibilityConfig, CompatibilityLevel};
use crate::schema::{Schema, SchemaFormat};

/// Maps each subject whose versions are not compared to the reason.
pub type UncheckedSubjects = BTreeMap<String, String>;

impl SchemaDirectory {
    pub fn compatibility(&self) -> &CompatibilityConfig {
        &self.compatibility
    }

    pub fn list_unchecked_subjects(&self) -> UncheckedSubjects {
        let reasons = self.iter_versions().filter_map(|(subject_version, id)| {
            let format = self.schemas[&id].source.format;
            let reason = match self.compatibility.get_level(&subject_version.subject) {
                CompatibilityLevel::None => "its level is NONE".into(),
                _ if format == SchemaFormat::Avro => return None,
                _ => format!("it holds {format}, and only Avro schemas are compared"),
            };
            Some((subject_version.subject.clone(), reason))
        });
        reasons.collect()
    }

    pub(super) fn enforce_compatibility(
        &self,
        files: &SchemaFiles,
    ) -> Result<(), SchemaDirectoryError> {
        let compiled = files.values().filter_map(|file| {
            let registered = &self.schemas[&self.versions[&file.subject_version]];
            Some((file, &**registered.get_or_compile().ok()?))
        });
        let compiled: Vec<_> = compiled.collect();
        let mut errors = Vec::new();
        for versions in compiled.chunk_by(|(left_file, _), (right_file, _)| {
            left_file.subject_version.subject == right_file.subject_version.subject
        }) {
            let level = self
                .compatibility
                .get_level(&versions[0].0.subject_version.subject);
            let max_compared_versions = if level.is_transitive() { usize::MAX } else { 1 };
            for (index, &new) in versions.iter().enumerate() {
                let mut earlier_versions =
                    versions[..index].iter().rev().take(max_compared_versions);
                errors.extend(
                    earlier_versions.find_map(|&old| find_incompatibility(level, new, old)),
                );
            }
        }
        match errors.is_empty() {
            true => Ok(()),
            false => Err(SchemaDirectoryError::Incompatible(errors)),
        }
    }
}

fn find_incompatibility(
    level: CompatibilityLevel,
    new: (&SchemaFile, &Schema),
    old: (&SchemaFile, &Schema),
) -> Option<SchemaFileError> {
    let backward = level.is_backward().then_some((new, old));
    let forward = level.is_forward().then_some((old, new));
    let mut directions = backward.into_iter().chain(forward);
    directions.find_map(
        |((reader_file, reader_schema), (writer_file, writer_schema))| {
            let incompatibility = reader_schema.check_can_read(writer_schema)?.err()?;
            Some(new.0.build_error(SchemaFileErrorKind::Incompatible {
                reader_version: reader_file.subject_version.version,
                writer_version: writer_file.subject_version.version,
                level,
                incompatibility,
            }))
        },
    )
}
