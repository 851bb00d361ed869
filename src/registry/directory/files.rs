//! Finds and reads the schema files of a directory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::error::{SchemaFileError, SchemaFileErrorKind};
use crate::schema::{SchemaFormat, canonicalize_schema};
use crate::validation::SubjectVersion;

const MAX_DIRECTORY_DEPTH: usize = 16;

pub(super) type SchemaFiles = BTreeMap<SubjectVersion, SchemaFile>;

#[derive(Debug)]
pub(super) struct SchemaFile {
    pub(super) subject_version: SubjectVersion,
    pub(super) format: SchemaFormat,
    pub(super) text: String,
    /// The canonical form of `text`, which the fingerprint hashes.
    pub(super) canonical_text: String,
    path: PathBuf,
}

impl SchemaFile {
    pub(super) fn build_error(&self, kind: impl Into<SchemaFileErrorKind>) -> SchemaFileError {
        SchemaFileError::new(&self.path, kind)
    }
}

pub(super) fn read_schema_files(dir: &Path) -> Result<SchemaFiles, SchemaFileError> {
    if !dir.is_dir() {
        return Err(SchemaFileError::new(
            dir,
            SchemaFileErrorKind::DirectoryNotFound,
        ));
    }
    let mut files = SchemaFiles::new();
    read_subject_directory(dir, &[], &mut files)?;
    Ok(files)
}

/// Recurses into subdirectories, because a subject can contain slashes, as Protobuf import paths
/// do.
fn read_subject_directory(
    dir: &Path,
    subject_segments: &[&str],
    files: &mut SchemaFiles,
) -> Result<(), SchemaFileError> {
    if subject_segments.len() > MAX_DIRECTORY_DEPTH {
        return Err(SchemaFileError::new(
            dir,
            SchemaFileErrorKind::TooDeep {
                max_depth: MAX_DIRECTORY_DEPTH,
            },
        ));
    }
    for (name, path) in list_directory(dir).map_err(|error| SchemaFileError::new(dir, error))? {
        if path.is_dir() {
            read_subject_directory(&path, &[subject_segments, &[&name]].concat(), files)?;
        } else if let Some(format) = detect_schema_format(&path) {
            if subject_segments.is_empty() {
                return Err(SchemaFileError::new(
                    &path,
                    SchemaFileErrorKind::NoSubject(format),
                ));
            }
            let file = read_schema_file(&subject_segments.join("/"), format, path)?;
            if let Some(duplicate) = files.insert(file.subject_version.clone(), file) {
                return Err(duplicate.build_error(SchemaFileErrorKind::DuplicateVersion));
            }
        }
    }
    Ok(())
}

fn read_schema_file(
    subject: &str,
    format: SchemaFormat,
    path: PathBuf,
) -> Result<SchemaFile, SchemaFileError> {
    let version = path
        .file_stem()
        .and_then(|stem| stem.to_str()?.parse().ok());
    let Some(version @ 1..) = version else {
        return Err(SchemaFileError::new(
            &path,
            SchemaFileErrorKind::InvalidFileName(format),
        ));
    };
    let text =
        std::fs::read_to_string(&path).map_err(|error| SchemaFileError::new(&path, error))?;
    let canonical_text =
        canonicalize_schema(format, &text).map_err(|error| SchemaFileError::new(&path, error))?;
    if canonical_text.is_empty() {
        return Err(SchemaFileError::new(&path, SchemaFileErrorKind::Empty));
    }
    Ok(SchemaFile {
        subject_version: SubjectVersion {
            subject: subject.into(),
            version,
        },
        format,
        canonical_text,
        text,
        path,
    })
}

fn detect_schema_format(path: &Path) -> Option<SchemaFormat> {
    let extension = path.extension()?;
    SchemaFormat::ALL
        .into_iter()
        .find(|format| extension.eq_ignore_ascii_case(format.file_extension()))
}

/// Returns the names and paths in `dir`, sorted by name. Skips hidden entries, which git, editors
/// and Kubernetes create.
fn list_directory(dir: &Path) -> std::io::Result<BTreeMap<String, PathBuf>> {
    let mut entries = BTreeMap::new();
    for entry in std::fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') {
            entries.insert(name, entry.path());
        }
    }
    Ok(entries)
}
