//! Why a well-formed JSON text is not a usable JSON Schema, and the limits that it may exceed.

use crate::schema::pattern::PatternError;

/// The most subschemas that may apply to the root value, counting each way to reach them.
pub(super) const MAX_WIDTH: usize = 50_000;

/// The longest chain of subschemas that may apply to the root value.
pub(super) const MAX_CHAIN_LENGTH: usize = 64;

pub(super) const MAX_PATTERNS: usize = 4096;

/// Bounds the estimated size of a compiled schema, including its patterns.
pub(super) const MAX_PROGRAM_BYTES: usize = 64 << 20;

/// Schema text that a message quotes is truncated to this length.
const MAX_QUOTED_BYTES: usize = 80;

/// Each `pointer` is the JSON Pointer of the cause within its document.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JsonSchemaError {
    #[error("more than {MAX_WIDTH} subschemas apply to one value")]
    TooWide,
    #[error(
        "a $ref leads back to itself, or through more than {MAX_CHAIN_LENGTH} subschemas, \
         without going into a property or an item"
    )]
    ReferenceCycle,
    #[error("more than {MAX_PATTERNS} different patterns")]
    TooManyPatterns,
    #[error("the subschemas and patterns compile to more than {MAX_PROGRAM_BYTES} bytes")]
    TooLarge,
    #[error("$ref names {uri}, which is not among the references; nothing is ever fetched")]
    DocumentNotFound { uri: String },
    #[error("$ref names {reference}, but that document has no such subschema")]
    SubschemaNotFound { reference: String },
    #[error("at #{pointer}: expected {expected}, found {actual}")]
    InvalidValue {
        pointer: String,
        expected: &'static str,
        actual: String,
    },
    #[error("at #{pointer}: cannot compile the pattern {pattern}: {cause}")]
    InvalidPattern {
        pointer: String,
        pattern: String,
        cause: PatternError,
    },
}

pub(super) fn truncate_text(text: &str) -> String {
    match text.split_at(text.floor_char_boundary(MAX_QUOTED_BYTES)) {
        (whole_text, "") => whole_text.into(),
        (head, _) => format!("{head}..."),
    }
}
