//! Protobuf validation: accepts the payloads that Java and C++-based parsers decode identically and
//! without loss.
//!
//! `front_end` turns a schema into the linked `types`, in these steps. `references` loads each file
//! as a `descriptor`, from Base64 or through `parse`, and `built_in` has the imports that need no
//! reference. `options` encodes the options of a text, and `link` resolves names and `features`.
//! `size_budget` and `names` bound the memory that these steps use.
//!
//! `message_index` resolves a record's message indexes. `compile` builds a table by tag for every
//! message, `validate` runs those tables over a payload without building values, `reader` decodes
//! the wire format, and `explain` builds the error message. `digest` hashes the types.

mod built_in;
mod canonical;
mod compile;
mod cursor;
mod descriptor;
mod digest;
mod error;
mod explain;
mod features;
mod front_end;
mod lexer;
mod link;
mod literal;
mod message_index;
mod names;
mod options;
mod parse;
mod parse_options;
mod reader;
mod references;
mod size_budget;
pub(super) mod types;
mod validate;
pub(super) mod wire_value;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;

pub(super) use canonical::canonicalize_proto_text;
pub use error::ProtobufSchemaError;
pub(super) use references::parse_outline;

use super::{RootType, SchemaCompileError, SchemaSource, ValidationError, ValidationOptions};
use crate::schema::heap_size::impl_heap_size;
use compile::ValidationTables;
use descriptor::FileSetProto;
use message_index::RootMessageTable;
use types::ProtobufTypePool;

#[derive(Debug)]
pub(super) struct ProtobufValidator {
    /// The schema's own file is the last.
    file_set: FileSetProto,
    roots: RootMessageTable,
    /// The first tables are those of the root messages, in [`RootType`] order.
    tables: ValidationTables,
    record_names: Vec<String>,
    digest: [u8; 32],
}

impl ProtobufValidator {
    pub(super) fn compile(source: &SchemaSource) -> Result<ProtobufValidator, SchemaCompileError> {
        let linked = front_end::link_schema(source)?;
        let (roots, root_ids) = RootMessageTable::new(&linked.pool, &linked.indexed_types.messages);
        let root_types = root_ids.iter().map(|&id| &linked.pool.messages[id]);
        let record_names: Vec<_> = root_types.map(|root| root.full_name.clone()).collect();
        let tables = ValidationTables::new(Arc::new(linked.pool), &root_ids)?;
        let (package, enums) = (&linked.indexed_package, &linked.indexed_types.enums);
        Ok(ProtobufValidator {
            digest: digest::compute_types_digest(package, enums, &record_names, &tables),
            file_set: FileSetProto {
                encoded_files: linked.encoded_files,
            },
            roots,
            tables,
            record_names,
        })
    }

    #[inline]
    pub(super) fn read_message_indexes<'a>(
        &self,
        bytes: &'a [u8],
        body: Option<&[u8]>,
    ) -> Result<(RootType, &'a [u8]), Box<ValidationError>> {
        match bytes {
            [0, remaining_bytes @ ..] if !self.record_names.is_empty() => {
                Ok((RootType::default(), remaining_bytes))
            }
            _ => self
                .roots
                .read_message_indexes(bytes, |root, remaining_bytes| {
                    validate::is_payload_valid(
                        &self.tables,
                        root,
                        body.unwrap_or(remaining_bytes),
                        &ValidationOptions::default(),
                    )
                }),
        }
    }

    pub(super) fn read_sorted_message_index<'a>(
        &self,
        bytes: &'a [u8],
    ) -> Result<(RootType, &'a [u8]), Box<ValidationError>> {
        self.roots.read_sorted_message_index(bytes)
    }

    #[inline]
    pub(super) fn validate(
        &self,
        root: RootType,
        body: &[u8],
        options: &ValidationOptions,
    ) -> Result<(), Box<ValidationError>> {
        if validate::is_payload_valid(&self.tables, root, body, options) {
            return Ok(());
        }
        Err(explain::explain_error(&self.tables, root, body, options))
    }

    pub(super) fn is_valid(
        &self,
        root: RootType,
        body: &[u8],
        options: &ValidationOptions,
    ) -> bool {
        validate::is_payload_valid(&self.tables, root, body, options)
    }

    pub(super) fn record_names(&self) -> &[String] {
        &self.record_names
    }

    /// Returns the schema's types, and the id of `root` among them.
    pub(super) fn get_root_type(&self, root: RootType) -> Option<(&Arc<ProtobufTypePool>, usize)> {
        let table = self.tables.messages.get(root.0 as usize)?;
        Some((&self.tables.pool, table.type_id))
    }

    pub(super) fn to_base64_descriptor(&self) -> Option<String> {
        Some(BASE64_STANDARD.encode(self.file_set.encoded_files.last()?))
    }

    pub(super) fn to_descriptor_set(&self) -> Vec<u8> {
        self.file_set.encode_to_vec()
    }

    pub(super) fn has_same_types(&self, other: &ProtobufValidator) -> bool {
        self.digest == other.digest
    }
}

impl_heap_size! {
    ProtobufValidator { file_set, roots, tables, record_names }
    FileSetProto { encoded_files }
}
