//! The canonical form of a schema. Stored schema ids are hashed from it, so it must never change.

use super::lexer::{SchemaEncoding, StringNewlineMode, split_tokens};
use crate::schema::SchemaCompileError;

/// Specified at [`crate::schema::canonicalize_schema`].
pub(in crate::schema) fn canonicalize_proto_text(text: &str) -> Result<String, SchemaCompileError> {
    match SchemaEncoding::from_text(text) {
        SchemaEncoding::Base64(descriptor) => Ok(descriptor.into()),
        SchemaEncoding::Text(text) => {
            let ranges = split_tokens(text, StringNewlineMode::SingleLine)?.into_iter();
            let tokens: Vec<_> = ranges.map(|range| &text[range]).collect();
            Ok(tokens.join(" "))
        }
    }
}
