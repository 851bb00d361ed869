//! The source text of a schema and its references, as stored in registries and files.

use std::fmt;

use super::heap_size::impl_heap_size;
use serde::{Deserialize, Serialize};

/// Everything needed to compile a schema.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchemaSource {
    pub format: SchemaFormat,
    pub text: String,
    /// Every schema that `text` refers to, directly or not, dependencies first.
    pub references: Vec<ReferencedSchema>,
}

/// A schema that another one refers to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReferencedSchema {
    /// The URI in a `$ref`, or the path in an `import`. In Avro only a label: the types are found
    /// by the names that `text` gives them.
    pub name: String,
    pub text: String,
}

/// A schema language, serialized as Confluent's `schemaType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum SchemaFormat {
    Avro,
    Json,
    Protobuf,
}

impl SchemaFormat {
    pub const ALL: [SchemaFormat; 3] = [
        SchemaFormat::Avro,
        SchemaFormat::Json,
        SchemaFormat::Protobuf,
    ];

    pub fn file_extension(self) -> &'static str {
        match self {
            SchemaFormat::Avro => "avsc",
            SchemaFormat::Json => "json",
            SchemaFormat::Protobuf => "proto",
        }
    }

    pub fn schema_type(self) -> &'static str {
        match self {
            SchemaFormat::Avro => "AVRO",
            SchemaFormat::Json => "JSON",
            SchemaFormat::Protobuf => "PROTOBUF",
        }
    }
}

impl fmt::Display for SchemaFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            SchemaFormat::Avro => "Avro",
            SchemaFormat::Json => "JSON Schema",
            SchemaFormat::Protobuf => "Protobuf",
        })
    }
}

/// The names that one schema text defines and references, for resolving references between files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchemaOutline {
    /// The full names that the text defines, nested ones included, in order.
    pub defined_names: Vec<String>,
    /// For each name that the text uses without defining, the candidate full names, in lookup
    /// order.
    pub unresolved_names: Vec<Vec<String>>,
}

impl_heap_size! {
    SchemaSource { text, references }
    ReferencedSchema { name, text }
}
