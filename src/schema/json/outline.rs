//! Lists the URI that a schema defines and the documents that it references.

use std::collections::HashSet;

use super::draft::JsonSchemaDialect;
use super::parse::SchemaResourceTable;
use super::references::strip_metaschema_prefix;
use super::uri::{DEFAULT_BASE_URI, format_uri, split_fragment};
use crate::schema::json_text::Json;
use crate::schema::{SchemaCompileError, SchemaOutline};

pub(in crate::schema) fn parse_outline(text: &str) -> Result<SchemaOutline, SchemaCompileError> {
    let root = Json::parse(text)?;
    let mut index = SchemaResourceTable::default();
    let root_index = index.add_document(&root, &DEFAULT_BASE_URI, JsonSchemaDialect::DEFAULT)?;
    let (mut unresolved_names, mut seen) = (Vec::new(), HashSet::new());
    for (literal, location) in std::mem::take(&mut index.document_refs) {
        let uri = index.resolve_uri(index.list_base_resources(location)[0], literal)?;
        let is_embedded = index
            .find_resource(&uri)
            .is_some_and(|found| !index.is_id_disabled(found));
        let mut names = vec![literal.to_owned(), format_uri(&uri).to_owned()];
        names.dedup();
        if !is_embedded && strip_metaschema_prefix(literal).is_none() && seen.insert(names.clone())
        {
            unresolved_names.push(names);
        }
    }
    let id = index.resources[root_index].dialect.get_id(&root);
    let id = id
        .map(|id| split_fragment(id).0)
        .filter(|id| !id.is_empty());
    Ok(SchemaOutline {
        defined_names: id.map(String::from).into_iter().collect(),
        unresolved_names,
    })
}
