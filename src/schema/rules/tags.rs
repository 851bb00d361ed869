//! The tags by which a registry's rules select fields.

use std::collections::{BTreeMap, HashMap};

use regex::RegexSetBuilder;

use super::meter::{self, CostLimitExceeded};
use crate::schema::SchemaSource;
use crate::schema::heap_size::{HeapSize, impl_heap_size};
use crate::schema::json_text::Json;

/// The property that tags a field, in Avro and in JSON Schema.
pub(in crate::schema) const INLINE_TAGS_KEY: &str = "confluent:tags";

const MAX_PATH_REGEX_BYTES: usize = 1 << 20;

/// A rule set's tag configuration.
#[derive(Debug)]
pub(super) struct TagConfig {
    paths: regex::RegexSet,
    /// The tags that each of `paths` assigns to a field.
    tags: Vec<Vec<String>>,
    /// The tags of the fields that producers transform.
    pub(super) transformed_tags: Vec<String>,
}

impl TagConfig {
    pub(super) fn new(
        tags_by_path: &BTreeMap<String, Vec<String>>,
        transformed_tags: Vec<String>,
    ) -> Result<TagConfig, regex::Error> {
        let mut paths = RegexSetBuilder::new(tags_by_path.keys().map(|path| glob_to_regex(path)));
        Ok(TagConfig {
            paths: paths.size_limit(MAX_PATH_REGEX_BYTES).build()?,
            tags: tags_by_path.values().cloned().collect(),
            transformed_tags,
        })
    }

    /// Returns the tags that `metadata.tags` assigns to the field `full_name`.
    pub(super) fn find_tags(
        &self,
        full_name: &str,
    ) -> Result<impl Iterator<Item = &String>, CostLimitExceeded> {
        meter::charge_bytes(full_name.len().saturating_mul(self.tags.len()) / 8)?;
        let matching_indexes = self.paths.matches(full_name).into_iter();
        Ok(matching_indexes.flat_map(|index| &self.tags[index]))
    }
}

/// `*` and `?` match within one segment of a name, and `**` matches across dots.
fn glob_to_regex(path: &str) -> String {
    let escaped = regex::escape(path).replace(r"\*\*", ".*");
    format!(
        "^{}$",
        escaped.replace(r"\*", "[^.]*").replace(r"\?", "[^.]")
    )
}

/// The properties that a JSON Schema declares anywhere, by name.
///
/// Which declaration applies to a value depends on `$ref`, `oneOf` and similar keywords. If only
/// some declarations of a name have a tag, conditions treat it as absent and transforms treat it as
/// present, so neither rejects a valid record.
#[derive(Debug, Default)]
pub(in crate::schema) struct DeclaredProperties(HashMap<String, PropertyTags>);

#[derive(Debug)]
pub(super) struct PropertyTags {
    pub(super) in_all_declarations: Vec<String>,
    pub(super) in_any_declaration: Vec<String>,
}

impl DeclaredProperties {
    pub(in crate::schema) fn from_source(source: &SchemaSource) -> DeclaredProperties {
        let texts = source
            .references
            .iter()
            .map(|reference| &reference.text)
            .chain([&source.text]);
        let mut pending: Vec<_> = texts.filter_map(|text| Json::parse(text).ok()).collect();
        let mut properties = DeclaredProperties::default();
        while let Some(json) = pending.pop() {
            if let Some(Json::Object(declared)) = json.get("properties") {
                for (name, schema) in declared {
                    properties.add_declaration(name, schema.get_strings(INLINE_TAGS_KEY));
                }
            }
            match json {
                Json::Array(items) => pending.extend(items),
                Json::Object(members) => {
                    pending.extend(members.into_iter().map(|(_, member)| member))
                }
                _ => {}
            }
        }
        properties
    }

    fn add_declaration(&mut self, name: &str, mut tags: Vec<String>) {
        tags.sort();
        let property = self.0.entry(name.into()).or_insert_with(|| PropertyTags {
            in_all_declarations: tags.clone(),
            in_any_declaration: Vec::new(),
        });
        property
            .in_all_declarations
            .retain(|tag| tags.binary_search(tag).is_ok());
        property.in_any_declaration.extend(tags);
    }

    pub(super) fn get(&self, name: &str) -> Option<&PropertyTags> {
        self.0.get(name)
    }
}

impl_heap_size! {
    DeclaredProperties { 0 }
    PropertyTags { in_all_declarations, in_any_declaration }
}

impl HeapSize for TagConfig {
    fn estimate_heap_bytes(&self) -> usize {
        // The regex crate does not report its size. A wildcard compiles to about 1 KiB.
        const BYTES_PER_PATTERN_BYTE: usize = 128;
        let pattern_bytes: usize = self.paths.patterns().iter().map(String::len).sum();
        (pattern_bytes * BYTES_PER_PATTERN_BYTE).min(4 * MAX_PATH_REGEX_BYTES)
            + self.tags.estimate_heap_bytes()
            + self.transformed_tags.estimate_heap_bytes()
    }
}
