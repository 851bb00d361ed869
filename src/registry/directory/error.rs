//! The errors of loading a schema directory.

use std::io;
use std::path::{Path, PathBuf};

use crate::config::CompatibilityLevel;
use crate::schema::framing::SchemaId;
use crate::schema::{Incompatibility, JsonSchemaError, SchemaCompileError, SchemaFormat};
use crate::validation::SubjectVersion;

/// Why a schema directory cannot be loaded.
#[derive(Debug, thiserror::Error)]
pub enum SchemaDirectoryError {
    #[error(transparent)]
    File(#[from] SchemaFileError),
    /// One error for each file that violates its subject's compatibility level.
    #[error("{}", join_items(.0, "\n"))]
    Incompatible(Vec<SchemaFileError>),
}

/// An error in one file or subdirectory.
#[derive(Debug, thiserror::Error)]
#[error("{}: {kind}", path.display())]
pub struct SchemaFileError {
    pub path: PathBuf,
    pub kind: Box<SchemaFileErrorKind>,
}

#[derive(Debug, thiserror::Error)]
pub enum SchemaFileErrorKind {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Compile(SchemaCompileError),
    #[error(
        "there is no such directory; create it and add SUBJECT/1.avsc, or set registry.dir or registry.url"
    )]
    DirectoryNotFound,
    #[error("it is nested more than {max_depth} levels deep; check for a symbolic link cycle")]
    TooDeep { max_depth: usize },
    #[error(
        "a schema belongs to a subject; move it to SUBJECT/VERSION.{}, where the subject of a \
         topic's values is TOPIC-value",
        .0.file_extension()
    )]
    NoSubject(SchemaFormat),
    #[error("name the file by its version, counting from 1, as in 1.{}", .0.file_extension())]
    InvalidFileName(SchemaFormat),
    #[error("another file has the same version; remove one of them")]
    DuplicateVersion,
    #[error("the file is empty; put the schema in it, or remove it")]
    Empty,

    #[error("no file defines the type {name}; add one, or fix the name")]
    UndefinedType { name: String },
    #[error("no file matches {name}; reference one as SUBJECT/VERSION.json, or add {name}/1.json")]
    UnresolvedRef { name: String },
    #[error(
        "{name} is defined by {}; select one in ids.toml, under [subjects.\"{}\"], as in: \
         {} = {{ references = [\"{}\"] }}",
        join_items(candidates, " and "),
        referrer.subject,
        referrer.version,
        candidates.last().map(ToString::to_string).unwrap_or_default()
    )]
    AmbiguousReference {
        name: String,
        candidates: Vec<SubjectVersion>,
        referrer: SubjectVersion,
    },
    #[error("it and {other} refer to each other; define mutually recursive types in one file")]
    ReferenceCycle { other: SubjectVersion },

    #[error(transparent)]
    LockFileSyntax(#[from] toml_edit::TomlError),
    #[error(transparent)]
    LockFileContents(#[from] toml::de::Error),
    #[error("under {subject}, {key} is not a version number")]
    InvalidVersionKey { subject: String, key: String },
    #[error(
        "the id {id} is out of range; give {subject_version} an id from 1 to {}",
        i32::MAX
    )]
    IdOutOfRange {
        subject_version: SubjectVersion,
        id: i64,
    },
    #[error(
        "its id, {id}, is also that of {other}; give the newer of the two an unused id in ids.toml"
    )]
    IdCollision { id: SchemaId, other: SubjectVersion },
    #[error(
        "{0} is recorded here, but its file is missing, and consumers need it to read old records; \
         restore the file, or delete its line here if no record uses it"
    )]
    RecordedFileMissing(SubjectVersion),
    #[error(
        "it has changed since its id was recorded, and old records would be misread; restore it \
         and put the change in a new version, or delete its line in ids.toml if no record uses it"
    )]
    RecordedFileChanged,

    #[error(
        "version {reader_version} (the reader) cannot read version {writer_version} (the writer), \
         as {level} requires: {incompatibility}; {}, or change registry.compatibility",
        incompatibility.fix
    )]
    Incompatible {
        reader_version: i32,
        writer_version: i32,
        level: CompatibilityLevel,
        incompatibility: Incompatibility,
    },
}

impl From<SchemaCompileError> for SchemaFileErrorKind {
    fn from(error: SchemaCompileError) -> SchemaFileErrorKind {
        match error {
            SchemaCompileError::Json(JsonSchemaError::DocumentNotFound { uri }) => {
                SchemaFileErrorKind::UnresolvedRef { name: uri }
            }
            error => SchemaFileErrorKind::Compile(error),
        }
    }
}

impl SchemaFileError {
    pub(super) fn new(path: &Path, kind: impl Into<SchemaFileErrorKind>) -> Self {
        Self {
            path: path.into(),
            kind: Box::new(kind.into()),
        }
    }
}

fn join_items(items: &[impl ToString], separator: &str) -> String {
    let texts: Vec<_> = items.iter().map(ToString::to_string).collect();
    texts.join(separator)
}
