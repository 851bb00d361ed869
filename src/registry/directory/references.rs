//! Resolves the references between schema files.
//!
//! A name that a file uses but does not define resolves to the one file that defines it. An Avro
//! file defines its named types. A file of another format is identified by its path, its subject
//! and its `$id`. If several files define the name, `ids.toml` selects one. It records every
//! resolved reference, so adding a version of a shared type never changes an existing schema.

use std::collections::{BTreeMap, HashMap};

use super::error::{SchemaFileError, SchemaFileErrorKind};
use super::files::{SchemaFile, SchemaFiles};
use super::ids::SchemaIdLockFile;
use crate::schema::{SchemaFormat, parse_schema_outline};
use crate::validation::{SchemaReference, SubjectVersion};

type DefinitionIndex<'a> = HashMap<(SchemaFormat, String), Vec<&'a SchemaFile>>;

/// Returns every file with its direct references, in topological order (dependencies first).
pub(super) fn resolve_references<'a>(
    files: &'a SchemaFiles,
    lock_file: &SchemaIdLockFile,
) -> Result<Vec<(&'a SchemaFile, Vec<SchemaReference>)>, SchemaFileError> {
    let mut definitions = DefinitionIndex::new();
    let mut unresolved_by_file = Vec::new();
    for file in files.values() {
        let mut outline = parse_schema_outline(file.format, &file.text)
            .map_err(|error| file.build_error(error))?;
        if file.format != SchemaFormat::Avro {
            outline.defined_names.extend([
                format!("{}.{}", file.subject_version, file.format.file_extension()),
                file.subject_version.subject.clone(),
            ]);
            outline.defined_names.sort();
            outline.defined_names.dedup();
        }
        for name in outline.defined_names {
            definitions
                .entry((file.format, name))
                .or_default()
                .push(file);
        }
        unresolved_by_file.push((file, outline.unresolved_names));
    }
    let mut unsorted = BTreeMap::new();
    for (file, unresolved_names) in unresolved_by_file {
        let mut references: Vec<SchemaReference> = Vec::new();
        for names in unresolved_names {
            let Some(reference) = resolve_reference(
                file,
                &names,
                &definitions,
                lock_file.get_references(&file.subject_version),
            )?
            else {
                continue;
            };
            // Avro clients reject a file that is referenced twice. Other formats look up files by
            // reference name.
            let is_same_file = |existing: &SchemaReference| {
                existing.to_subject_version() == reference.to_subject_version()
            };
            if !(file.format == SchemaFormat::Avro && references.iter().any(is_same_file)) {
                references.push(reference);
            }
        }
        unsorted.insert(&file.subject_version, (file, references));
    }
    sort_topologically(unsorted)
}

/// `names` are the possible resolutions of one referenced name, in order of preference.
/// Returns `None` for a missing import or `$ref`, which the compiler reports if it is used.
fn resolve_reference(
    file: &SchemaFile,
    names: &[String],
    definitions: &DefinitionIndex<'_>,
    locked_references: &[String],
) -> Result<Option<SchemaReference>, SchemaFileError> {
    let name_as_written = names.first().map_or("", String::as_str);
    let matches = names.iter().filter_map(|name| {
        // A relative `$ref`, which editors can follow, starts with `../` to leave the subject's
        // directory.
        let root_relative_name = name.trim_start_matches("./").trim_start_matches("../");
        Some((
            name,
            definitions.get(&(file.format, root_relative_name.to_owned()))?,
        ))
    });
    let matches: Vec<_> = matches.collect();
    let Some(&(name, files)) = matches.first() else {
        if file.format != SchemaFormat::Avro {
            return Ok(None);
        }
        let name = name_as_written.into();
        return Err(file.build_error(SchemaFileErrorKind::UndefinedType { name }));
    };
    let mut candidates = matches.iter().flat_map(|&(name, files)| {
        files
            .iter()
            .map(move |&defining_file| (name, defining_file))
    });
    let (name, defining_file) = match (
        candidates.find(|(_, defining_file)| {
            locked_references.contains(&defining_file.subject_version.to_string())
        }),
        files.as_slice(),
    ) {
        (Some(locked_match), _) => locked_match,
        (None, &[only_file]) => (name, only_file),
        (None, _) => {
            return Err(file.build_error(SchemaFileErrorKind::AmbiguousReference {
                name: name.clone(),
                candidates: files
                    .iter()
                    .map(|candidate| candidate.subject_version.clone())
                    .collect(),
                referrer: file.subject_version.clone(),
            }));
        }
    };
    Ok(Some(SchemaReference {
        name: if file.format == SchemaFormat::Avro {
            name
        } else {
            name_as_written
        }
        .into(),
        subject: defining_file.subject_version.subject.clone(),
        version: defining_file.subject_version.version,
    }))
}

type UnsortedFiles<'a> = BTreeMap<&'a SubjectVersion, (&'a SchemaFile, Vec<SchemaReference>)>;

fn sort_topologically(
    mut unsorted: UnsortedFiles<'_>,
) -> Result<Vec<(&SchemaFile, Vec<SchemaReference>)>, SchemaFileError> {
    let mut ordered = Vec::new();
    while let Some((_, first)) = unsorted.pop_first() {
        let mut stack = vec![first];
        while let Some((file, references)) = stack.last() {
            let referenced_versions: Vec<_> = references
                .iter()
                .map(SchemaReference::to_subject_version)
                .collect();
            if let Some((cycle_start, _)) = stack
                .iter()
                .find(|(ancestor, _)| referenced_versions.contains(&ancestor.subject_version))
            {
                let other = cycle_start.subject_version.clone();
                return Err(file.build_error(SchemaFileErrorKind::ReferenceCycle { other }));
            }
            match referenced_versions
                .iter()
                .find_map(|subject_version| unsorted.remove(subject_version))
            {
                Some(next) => stack.push(next),
                None => ordered.extend(stack.pop()),
            }
        }
    }
    Ok(ordered)
}
