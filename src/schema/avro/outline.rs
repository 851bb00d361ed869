//! Lists the names that one schema text defines, and those that it needs from other files.

use std::collections::HashSet;

use super::full_name::FullName;
use super::parse::{AvroSchemaParser, NamespaceScope};
use crate::schema::json_text::Json;
use crate::schema::{SchemaCompileError, SchemaOutline};

pub(in crate::schema) fn parse_outline(text: &str) -> Result<SchemaOutline, SchemaCompileError> {
    let json = Json::parse(text)?;
    let mut parser = AvroSchemaParser::default();
    parser.parse_type(&json, NamespaceScope::default())?;
    let mut seen = HashSet::new();
    let unresolved_names = parser
        .unresolved
        .iter()
        .map(|(type_name, scope)| {
            FullName::list_candidates(type_name, scope.namespace).collect::<Vec<_>>()
        })
        .filter(|names| !names.iter().any(|name| parser.type_ids.contains_key(name)))
        .filter(|names| seen.insert(names.clone()))
        .map(|names| names.iter().map(FullName::to_string).collect());
    Ok(SchemaOutline {
        unresolved_names: unresolved_names.collect(),
        defined_names: parser
            .definitions
            .iter()
            .map(|(name, _)| name.to_string())
            .collect(),
    })
}
