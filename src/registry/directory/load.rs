//! Builds a `SchemaDirectory` from its files, and assigns the ids.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use uuid::Uuid;

use super::error::{SchemaDirectoryError, SchemaFileError, SchemaFileErrorKind};
use super::files::{self, SchemaFile};
use super::ids::SchemaIdLockFile;
use super::{SchemaDirectory, references};
use crate::config::CompatibilityConfig;
use crate::schema::framing::SchemaId;
use crate::schema::{ReferencedSchema, SchemaSource};
use crate::storage::compute_sha256_hex;
use crate::validation::{RegisteredSchema, SchemaReference, SubjectVersion};

/// A file with its references resolved.
struct ResolvedSchemaFile {
    fingerprint: String,
    /// The direct and indirect references, dependencies first.
    transitive_references: Vec<SchemaReference>,
}

impl SchemaDirectory {
    /// Reads and compiles every schema, enforces each subject's compatibility level, and records
    /// new ids if `dir` is writable.
    pub fn load_and_record_ids(
        dir: &Path,
        compatibility: &CompatibilityConfig,
    ) -> Result<Self, SchemaDirectoryError> {
        Self::default().reload(dir, compatibility)
    }

    /// Like [`Self::load_and_record_ids`], but reuses each unchanged compiled schema of `self`.
    pub fn reload(
        &self,
        dir: &Path,
        compatibility: &CompatibilityConfig,
    ) -> Result<Self, SchemaDirectoryError> {
        let files = files::read_schema_files(dir)?;
        let mut lock_file = SchemaIdLockFile::read(dir)?;
        lock_file.ensure_files_exist(&files)?;
        let mut resolved_files: HashMap<SubjectVersion, ResolvedSchemaFile> = HashMap::new();
        let mut schemas_by_id: HashMap<SchemaId, (RegisteredSchema, &SchemaFile)> = HashMap::new();
        let (mut versions, mut guids) = (BTreeMap::new(), HashMap::new());
        for (file, direct_references) in references::resolve_references(&files, &lock_file)? {
            let referenced_versions: Vec<_> = direct_references
                .iter()
                .map(SchemaReference::to_subject_version)
                .collect();
            let fingerprint = compute_schema_fingerprint(
                file,
                referenced_versions
                    .iter()
                    .map(|subject_version| resolved_files[subject_version].fingerprint.as_str()),
            );
            let mut transitive_references = Vec::new();
            for reference in &direct_references {
                for reference in resolved_files[&reference.to_subject_version()]
                    .transitive_references
                    .iter()
                    .chain([reference])
                {
                    if !transitive_references.contains(reference) {
                        transitive_references.push(reference.clone());
                    }
                }
            }
            let id = lock_file.assign_id(file, &fingerprint, &referenced_versions)?;
            let (registered, first_file) = schemas_by_id.entry(id).or_insert_with(|| {
                let references = transitive_references
                    .iter()
                    .map(|reference| ReferencedSchema {
                        name: reference.name.clone(),
                        text: files[&reference.to_subject_version()].text.clone(),
                    });
                let source = SchemaSource {
                    format: file.format,
                    text: file.text.clone(),
                    references: references.collect(),
                };
                let mut registered = RegisteredSchema::new(source, []);
                registered.direct_references = direct_references;
                (registered, file)
            });
            if resolved_files
                .get(&first_file.subject_version)
                .is_some_and(|first_resolved| first_resolved.fingerprint != fingerprint)
            {
                let other = first_file.subject_version.clone();
                return Err(file
                    .build_error(SchemaFileErrorKind::IdCollision { id, other })
                    .into());
            }
            registered
                .subject_versions
                .insert(file.subject_version.clone());
            versions.insert(file.subject_version.clone(), id);
            guids.insert(
                id,
                SchemaId::Guid(Uuid::try_parse(&fingerprint[..32]).expect("a fingerprint is hex")),
            );
            resolved_files.insert(
                file.subject_version.clone(),
                ResolvedSchemaFile {
                    fingerprint,
                    transitive_references,
                },
            );
        }
        let compile_schema =
            |(id, (mut registered, file)): (_, (RegisteredSchema, &SchemaFile))| {
                match self.schemas.get(&id) {
                    Some(previous) if **previous == registered => {
                        return Ok((id, previous.clone()));
                    }
                    Some(previous) => registered.reuse_compiled(previous),
                    None => {}
                }
                registered
                    .get_or_compile()
                    .map_err(|error| file.build_error(error.clone()))?;
                Ok((id, Arc::new(registered)))
            };
        let mut schemas = schemas_by_id
            .into_iter()
            .map(compile_schema)
            .collect::<Result<_, SchemaFileError>>()?;
        index_schemas_by_guid(&mut schemas, &guids);
        let directory = Self {
            versions,
            schemas,
            guids,
            compatibility: compatibility.clone(),
        };
        // Runs before the ids are saved, so that a rejected file can still be edited.
        directory.enforce_compatibility(&files)?;
        lock_file.save_if_modified();
        Ok(directory)
    }
}

/// Indexes `schemas` by GUID too. Files with the same content share a GUID, even if they have
/// different manually assigned ids.
fn index_schemas_by_guid(
    schemas: &mut HashMap<SchemaId, Arc<RegisteredSchema>>,
    guids: &HashMap<SchemaId, SchemaId>,
) {
    for (id, &guid) in guids {
        let mut registered = schemas[id].clone();
        if let Some(duplicate) = schemas.get(&guid) {
            let mut merged = RegisteredSchema::clone(duplicate);
            merged
                .subject_versions
                .extend(registered.subject_versions.iter().cloned());
            registered = merged.into();
        }
        schemas.insert(guid, registered);
    }
}

/// SHA-256 of these lines, each terminated by a line feed: the format as `schemaType` spells it,
/// the canonical text, then the distinct fingerprints of the direct references in ascending order.
/// Records store ids derived from it, so the algorithm must never change.
fn compute_schema_fingerprint<'a>(
    file: &SchemaFile,
    reference_fingerprints: impl Iterator<Item = &'a str>,
) -> String {
    let reference_fingerprints: std::collections::BTreeSet<_> = reference_fingerprints.collect();
    let lines = [file.format.schema_type(), &file.canonical_text]
        .into_iter()
        .chain(reference_fingerprints);
    compute_sha256_hex(lines.flat_map(|line| [line, "\n"]).collect::<String>())
}
