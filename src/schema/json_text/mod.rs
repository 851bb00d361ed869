//! The JSON that Avro schemas and JSON Schemas are written in: its parser and its canonical form.

mod canonical;
mod error;
mod parse;

pub use canonical::canonicalize_json;
pub(super) use canonical::{format_canonical, write_canonical_string};
pub use error::JsonSyntaxError;
pub(super) use parse::Json;
