//! Hashes the types of a schema, independently of their source text.
//!
//! The digest lives only in memory, so its input may change freely.

use std::collections::{BTreeSet, HashMap};

use sha2::{Digest, Sha256};

use super::compile::ValidationTables;
use super::types::{FieldKind, MessageField, MessageType, ProtobufTypePool};

/// The digest of each map entry, by id. Compilers name the entry of one map differently, so it is
/// identified by its key and value.
type EntryDigests = HashMap<usize, String>;

pub(super) fn compute_types_digest(
    package: &str,
    top_level_enums: &[usize],
    root_names: &[String],
    tables: &ValidationTables,
) -> [u8; 32] {
    let pool = &*tables.pool;
    let messages = (tables.messages.iter()).map(|table| (table.type_id, tables.get_type(table)));
    let entries = messages.clone().filter(|(_, message)| message.is_map_entry);
    let entry_digests: EntryDigests = entries
        .map(|(id, entry)| {
            let description = describe_fields(pool, entry, &EntryDigests::new());
            (id, hex::encode(Sha256::digest(description)))
        })
        .collect();
    let mut enum_ids: BTreeSet<_> = top_level_enums.iter().copied().collect();
    let mut types = BTreeSet::new();
    for (_, message) in messages {
        enum_ids.extend(&message.nested_types.enums);
        enum_ids.extend(message.fields.iter().filter_map(|field| match field.kind {
            FieldKind::Enum(id) => Some(id),
            _ => None,
        }));
        if !message.is_map_entry {
            let fields = describe_fields(pool, message, &entry_digests);
            types.insert(format!("message {} {fields}", message.full_name));
        }
    }
    for enum_type in enum_ids.into_iter().map(|id| &pool.enums[id]) {
        let values: BTreeSet<_> = enum_type.values.iter().collect();
        types.insert(format!("enum {} {values:?}", enum_type.full_name));
    }
    Sha256::digest(format!("{package:?} {root_names:?} {types:?}")).into()
}

fn describe_fields(
    pool: &ProtobufTypePool,
    message: &MessageType,
    entry_digests: &EntryDigests,
) -> String {
    let describe_field = |field: &MessageField| {
        let kind = match field.kind {
            FieldKind::Message(id) => match entry_digests.get(&id) {
                Some(digest) => format!("map {digest}"),
                None => format!(".{}", pool.messages[id].full_name),
            },
            FieldKind::Enum(id) => format!(".{}", pool.enums[id].full_name),
            scalar => format!("{scalar:?}"),
        };
        let MessageField {
            name,
            number,
            cardinality,
            declared_default,
            ..
        } = field;
        let oneof = field.oneof_index.map(|index| &message.oneof_names[index]);
        let flags = [
            field.is_group,
            field.has_presence,
            field.is_closed_enum,
            field.requires_utf8,
        ];
        format!("{name} {number} {cardinality:?} {kind} {oneof:?} {flags:?} {declared_default:?};")
    };
    message.fields.iter().map(describe_field).collect()
}
