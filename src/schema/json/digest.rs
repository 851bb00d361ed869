//! Hashes a schema, for comparing it with another one.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use crate::schema::{SchemaCompileError, SchemaSource, canonicalize_json};

/// Returns the same digest for the same canonical text and references, in any reference order.
pub(super) fn compute_schema_digest(source: &SchemaSource) -> Result<[u8; 32], SchemaCompileError> {
    let mut references = BTreeMap::new();
    for reference in &source.references {
        references.insert(&reference.name, canonicalize_json(&reference.text)?);
    }
    let text = canonicalize_json(&source.text)?;
    Ok(Sha256::digest(format!("{text} {references:?}")).into())
}
