//! Reads and writes `ids.toml`, the lock file with the id, fingerprint and references of every
//! version.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, value};

use super::error::{SchemaFileError, SchemaFileErrorKind};
use super::files::{SchemaFile, SchemaFiles};
use crate::schema::framing::SchemaId;
use crate::storage;
use crate::validation::SubjectVersion;

const LOCK_FILE_NAME: &str = "ids.toml";
const PREAMBLE: &str = "\
# Written by schemagate; commit it. Records carry these ids for ever.
# Set an id by hand only before any record uses that version.

[subjects]
";

pub(super) struct SchemaIdLockFile {
    path: PathBuf,
    entries: BTreeMap<SubjectVersion, LockFileEntry>,
    /// The parsed file with its formatting and comments.
    document: DocumentMut,
    is_modified: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct LockFileContents {
    subjects: BTreeMap<String, BTreeMap<String, LockFileEntry>>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct LockFileEntry {
    id: Option<i64>,
    sha256: Option<String>,
    references: Vec<String>,
}

impl SchemaIdLockFile {
    pub(super) fn read(dir: &Path) -> Result<Self, SchemaFileError> {
        let path = dir.join(LOCK_FILE_NAME);

        let text = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => PREAMBLE.into(),
            text => text.map_err(|error| SchemaFileError::new(&path, error))?,
        };
        let LockFileContents { subjects } =
            toml::from_str(&text).map_err(|error| SchemaFileError::new(&path, error))?;
        let mut entries = BTreeMap::new();
        for (subject, versions) in subjects {
            for (key, entry) in versions {
                let subject = subject.clone();
                let Some(version) = key
                    .parse()
                    .ok()
                    .filter(|number: &i32| number.to_string() == key)
                else {
                    return Err(SchemaFileError::new(
                        &path,
                        SchemaFileErrorKind::InvalidVersionKey { subject, key },
                    ));
                };
                let subject_version = SubjectVersion { subject, version };
                if let Some(id) = entry.id.filter(|id| !(1..=i32::MAX.into()).contains(id)) {
                    return Err(SchemaFileError::new(
                        &path,
                        SchemaFileErrorKind::IdOutOfRange {
                            subject_version,
                            id,
                        },
                    ));
                }
                entries.insert(subject_version, entry);
            }
        }
        Ok(Self {
            document: text
                .parse::<DocumentMut>()
                .map_err(|error| SchemaFileError::new(&path, error))?,
            entries,
            path,
            is_modified: false,
        })
    }

    pub(super) fn ensure_files_exist(&self, files: &SchemaFiles) -> Result<(), SchemaFileError> {
        match self
            .entries
            .keys()
            .find(|subject_version| !files.contains_key(subject_version))
        {
            Some(subject_version) => Err(SchemaFileError::new(
                &self.path,
                SchemaFileErrorKind::RecordedFileMissing(subject_version.clone()),
            )),
            None => Ok(()),
        }
    }

    pub(super) fn get_references(&self, subject_version: &SubjectVersion) -> &[String] {
        self.entries
            .get(subject_version)
            .map_or(&[], |entry| &entry.references)
    }

    /// Records `file` and returns its id: the one already recorded, or else the first 31 bits of
    /// `fingerprint`.
    pub(super) fn assign_id(
        &mut self,
        file: &SchemaFile,
        fingerprint: &str,
        references: &[SubjectVersion],
    ) -> Result<SchemaId, SchemaFileError> {
        let recorded = self
            .entries
            .get(&file.subject_version)
            .cloned()
            .unwrap_or_default();
        if recorded
            .sha256
            .as_ref()
            .is_some_and(|recorded_fingerprint| recorded_fingerprint != fingerprint)
        {
            return Err(file.build_error(SchemaFileErrorKind::RecordedFileChanged));
        }
        let id = recorded.id.unwrap_or_else(|| derive_schema_id(fingerprint));
        let entry = LockFileEntry {
            id: Some(id),
            sha256: Some(fingerprint.into()),
            references: references.iter().map(SubjectVersion::to_string).collect(),
        };
        if entry != recorded {
            let mut fields = InlineTable::new();
            fields.insert("id", id.into());
            fields.insert("sha256", fingerprint.into());
            if !references.is_empty() {
                fields.insert("references", Array::from_iter(&entry.references).into());
            }
            let subject_table = get_or_insert_toml_table(
                get_or_insert_toml_table(self.document.as_item_mut(), "subjects"),
                &file.subject_version.subject,
            );
            let item = &mut subject_table[&file.subject_version.version.to_string()];
            if let Some(old_value) = item.as_value() {
                *fields.decor_mut() = old_value.decor().clone();
            }
            *item = value(fields);
            self.is_modified = true;
        }
        Ok(SchemaId::Number(id as u32))
    }

    /// Writes the file if it was modified. A failed write only logs a warning, because ids are
    /// derived from content.
    pub(super) fn save_if_modified(&self) {
        if self.is_modified
            && let Err(error) =
                storage::write_atomically(&self.path, self.document.to_string().as_bytes())
        {
            tracing::warn!(
                "cannot record new ids in {}: {error}; run `schemagate check` where the directory \
                 is writable, and commit that file",
                self.path.display()
            );
        }
    }
}

fn get_or_insert_toml_table<'a>(parent: &'a mut Item, name: &str) -> &'a mut Item {
    let empty_table = match parent.is_table() {
        true => Item::Table(Table::new()),
        false => value(InlineTable::new()),
    };
    parent[name].or_insert(empty_table)
}

/// Returns a positive 31-bit id: clients store ids as signed 32-bit integers, and some treat 0 as
/// no id.
fn derive_schema_id(fingerprint: &str) -> i64 {
    let first_word = u32::from_str_radix(&fingerprint[..8], 16).expect("a fingerprint is hex");
    (first_word >> 1).max(1).into()
}
