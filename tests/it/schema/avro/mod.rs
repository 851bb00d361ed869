//! Avro schemas and payloads, through the public interface.

mod bulk_validation;
mod cases;
mod compatibility;
mod limits;
mod oracle;
mod payloads;
mod schemas;
pub(crate) mod strategies;

use schemagate::schema::{Schema, SchemaCompileError, SchemaFormat, SchemaOutline};

use crate::support::kafka::encode_varint;
use crate::support::schema;
use crate::support::schema::build_options_with_max_depth;

fn try_compile(text: &str, references: &[(&str, &str)]) -> Result<Schema, SchemaCompileError> {
    schema::try_compile(SchemaFormat::Avro, text, references)
}

fn parse_outline(text: &str) -> Result<SchemaOutline, SchemaCompileError> {
    schemagate::schema::parse_schema_outline(SchemaFormat::Avro, text)
}

fn compile_schema(text: &str) -> Schema {
    try_compile(text, &[]).unwrap()
}

/// Builds the schema text of a record with these field names and types.
fn build_record_schema(name: &str, fields: &[(&str, &str)]) -> String {
    let fields = fields
        .iter()
        .map(|(name, ty)| format!(r#"{{"name":"{name}","type":{ty}}}"#));
    let fields = fields.collect::<Vec<_>>().join(",");
    format!(r#"{{"type":"record","name":"{name}","fields":[{fields}]}}"#)
}

fn build_array_schema(items: &str) -> String {
    format!(r#"{{"type":"array","items":{items}}}"#)
}

fn build_map_schema(values: &str) -> String {
    format!(r#"{{"type":"map","values":{values}}}"#)
}

/// Builds a union of records `R0` to `R{level_count}`, where each contains `copy_count` of the
/// previous one.
fn build_record_chain_schema(level_count: usize, copy_count: usize, innermost: &str) -> String {
    let build_level = |level| {
        let inner_name = format!(r#""R{}""#, level - 1);
        build_record_schema(
            &format!("R{level}"),
            &[("a", inner_name.as_str()), ("b", &inner_name)][..copy_count],
        )
    };
    // Outermost first, so that every name is used before it is defined.
    let levels: Vec<_> = (1..=level_count).rev().map(build_level).collect();
    format!(
        "[{},{}]",
        levels.join(","),
        build_record_schema("R0", &[("a", innermost)])
    )
}
