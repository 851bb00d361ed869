//! Finds the version in the directory that matches a schema which a serializer tries to register.

use super::SchemaDirectory;
use crate::registry::document::SchemaDocument;
use crate::schema::framing::SchemaId;
use crate::schema::{
    MAX_SCHEMA_BYTES, ReferencedSchema, Schema, SchemaSource, canonicalize_schema,
};

impl SchemaDirectory {
    /// Returns the version of `subject` that matches `document`. Serializers reformat a schema
    /// before they send it, so if no canonical text is equal, a version with the same types
    /// matches.
    pub fn find_matching_version(
        &self,
        subject: &str,
        document: &SchemaDocument,
    ) -> Option<(i32, SchemaId)> {
        let compiled = Schema::compile(&SchemaSource {
            format: document.get_format(),
            text: document.schema.clone(),
            references: self.collect_references(document)?,
        });
        let canonical_text = canonicalize_schema(document.get_format(), &document.schema).ok()?;
        let match_schema = |id: SchemaId| {
            let stored = &self.schemas[&id];
            let source = &stored.source;
            let is_same_text = source.format == document.get_format()
                && canonicalize_schema(source.format, &source.text)
                    .is_ok_and(|stored_text| stored_text == canonical_text);
            match (&compiled, stored.get_or_compile()) {
                (Ok(submitted_schema), Ok(stored_schema)) => stored_schema
                    .has_same_types(submitted_schema)
                    .then_some(is_same_text),
                _ => is_same_text.then_some(true),
            }
        };
        let matches = self
            .iter_subject_versions(subject)
            .filter_map(|version_and_id| Some((match_schema(version_and_id.1)?, version_and_id)));
        matches
            .max_by_key(|&(is_same_text, (version, _))| (is_same_text, version))
            .map(|(_, version_and_id)| version_and_id)
    }

    /// Returns the schemas that `document` references, or `None` if their total size exceeds
    /// `MAX_SCHEMA_BYTES`. Requests are unauthenticated, and a small one can reference a large file
    /// many times.
    fn collect_references(&self, document: &SchemaDocument) -> Option<Vec<ReferencedSchema>> {
        let (mut references, mut total_bytes) = (Vec::new(), 0);
        for direct_reference in document.get_references() {
            let Some(id) = self.versions.get(&direct_reference.to_subject_version()) else {
                continue;
            };
            let source = &self.schemas[id].source;
            let indirect_references = source
                .references
                .iter()
                .map(|reference| (&reference.name, &reference.text));
            for (name, text) in indirect_references.chain([(&direct_reference.name, &source.text)])
            {
                total_bytes += text.len();
                if total_bytes > MAX_SCHEMA_BYTES {
                    return None;
                }
                let (name, text) = (name.clone(), text.clone());
                references.push(ReferencedSchema { name, text });
            }
        }
        Some(references)
    }
}
