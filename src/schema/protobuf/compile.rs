//! Compiles each message to a table from a field's tag to the operation that validates its value.

use std::collections::HashMap;
use std::sync::Arc;

use super::error::ProtobufSchemaError;
use super::reader::wire;
use super::types::{Cardinality, FieldKind, MessageField, MessageType, ProtobufTypePool};
use crate::schema::heap_size::{HeapSize, impl_heap_size};

/// The most required fields and oneofs in one message. Validation keeps a presence slot for each on
/// the stack.
pub(super) const MAX_PRESENCE_SLOTS: usize = 1024;

/// The [`TagEntry::presence_slot`] of a field that is neither required nor in a oneof.
pub(super) const NO_PRESENCE_SLOT: u16 = u16::MAX;

#[derive(Debug)]
pub(super) struct ValidationTables {
    pub(super) messages: Vec<MessageTable>,
    /// The sorted numbers of each closed enum.
    pub(super) enums: Vec<Box<[i32]>>,
    pub(super) pool: Arc<ProtobufTypePool>,
}

#[derive(Debug)]
pub(super) struct MessageTable {
    /// Indexed by tag, for the low field numbers.
    dense: Box<[TagEntry]>,
    /// The remaining tags, sorted.
    sparse: Box<[(u32, TagEntry)]>,
    /// The numbers of the required fields, which have the first presence slots.
    pub(super) required_numbers: Box<[u32]>,
    pub(super) presence_slot_count: usize,
    /// An index into the messages of [`ValidationTables::pool`].
    pub(super) type_id: usize,
}

/// How to validate the value that follows a tag.
#[derive(Clone, Copy, Debug)]
pub(super) struct TagEntry {
    pub(super) op: FieldOp,
    /// The slot that records that this field is present. The members of a oneof share a slot.
    pub(super) presence_slot: u16,
    /// An index into [`ValidationTables::messages`] or [`ValidationTables::enums`].
    pub(super) target_index: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum FieldOp {
    Varint64,
    Int32,
    Uint32,
    Bool,
    ClosedEnum,
    Fixed32,
    Fixed64,
    Bytes,
    String,
    /// Parsers accept any bytes in this string, as in proto2, so a policy may allow invalid UTF-8.
    UnverifiedString,
    Message,
    Group,
    Packed(PackableType),
    /// No field has this number and wire type.
    Undeclared,
}

/// The types whose repeated fields can be packed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum PackableType {
    Varint64,
    Int32,
    Uint32,
    Bool,
    ClosedEnum,
    Fixed32,
    Fixed64,
}

const UNDECLARED_ENTRY: TagEntry = TagEntry {
    op: FieldOp::Undeclared,
    presence_slot: NO_PRESENCE_SLOT,
    target_index: 0,
};

impl MessageTable {
    #[inline(always)]
    pub(super) fn get_entry(&self, tag: u32) -> TagEntry {
        match self.dense.get(tag as usize) {
            Some(entry) => *entry,
            None => self.find_sparse_entry(tag),
        }
    }

    #[inline(never)]
    fn find_sparse_entry(&self, tag: u32) -> TagEntry {
        let search_result = self.sparse.binary_search_by_key(&tag, |(tag, _)| *tag);
        search_result.map_or(UNDECLARED_ENTRY, |index| self.sparse[index].1)
    }
}

impl ValidationTables {
    /// Compiles the messages `root_ids`, in order, and then every message that they reach.
    pub(super) fn new(
        pool: Arc<ProtobufTypePool>,
        root_ids: &[usize],
    ) -> Result<ValidationTables, ProtobufSchemaError> {
        let mut builder = MessageTableBuilder {
            pool: &pool,
            queue: Vec::new(),
            enums: Vec::new(),
            message_indexes: HashMap::new(),
            enum_indexes: HashMap::new(),
        };
        for &root_id in root_ids {
            builder.intern_message(root_id);
        }
        let mut messages = Vec::new();
        while let Some(&type_id) = builder.queue.get(messages.len()) {
            messages.push(builder.compile_message(type_id)?);
        }
        let enums = builder.enums;
        Ok(ValidationTables {
            messages,
            enums,
            pool,
        })
    }

    pub(super) fn get_type(&self, table: &MessageTable) -> &MessageType {
        &self.pool.messages[table.type_id]
    }
}

struct MessageTableBuilder<'a> {
    pool: &'a ProtobufTypePool,
    /// The id of each message that has an index in [`ValidationTables::messages`].
    queue: Vec<usize>,
    enums: Vec<Box<[i32]>>,
    /// The index of each type's table, by id.
    message_indexes: HashMap<usize, u32>,
    enum_indexes: HashMap<usize, u32>,
}

impl MessageTableBuilder<'_> {
    fn compile_message(&mut self, type_id: usize) -> Result<MessageTable, ProtobufSchemaError> {
        let message = &self.pool.messages[type_id];
        let fields = &message.fields;
        let required_fields = fields
            .iter()
            .filter(|field| is_required(self.pool, message, field));
        let required_numbers: Box<[u32]> = required_fields.map(|field| field.number).collect();
        let mut oneof_slots = HashMap::new();
        let mut entries = Vec::new();
        for field in fields {
            let next_slot = required_numbers.len() + oneof_slots.len();
            let presence_slot = match (
                required_numbers.binary_search(&field.number),
                field.oneof_index,
            ) {
                (Ok(presence_slot), _) => presence_slot as u16,
                (_, Some(oneof)) => *oneof_slots.entry(oneof).or_insert(next_slot as u16),
                _ => NO_PRESENCE_SLOT,
            };
            let (op, target_index) = self.select_op(field);
            let mut add_entry = |op: FieldOp, wire_type: u32| {
                entries.push((
                    field.number << 3 | wire_type,
                    TagEntry {
                        op,
                        presence_slot,
                        target_index,
                    },
                ));
            };
            add_entry(op, field.get_wire_type() as u32);
            // Parsers accept a repeated field packed or unpacked, whichever the schema declares.
            if let (Cardinality::Repeated, Some(packable_type)) =
                (field.cardinality, op.to_packable_type())
            {
                add_entry(FieldOp::Packed(packable_type), wire::LENGTH_DELIMITED);
            }
        }
        let presence_slot_count = required_numbers.len() + oneof_slots.len();
        if presence_slot_count > MAX_PRESENCE_SLOTS {
            return Err(ProtobufSchemaError::TooManyPresenceSlots {
                message: message.full_name.clone(),
                limit: MAX_PRESENCE_SLOTS,
            });
        }

        entries.sort_by_key(|(tag, _)| *tag);
        // Bounding the dense table keeps the size of the tables linear in the schema's size.
        let dense_tag_limit = 8 * (8 + 4 * fields.len());
        let split_index = entries.partition_point(|(tag, _)| (*tag as usize) < dense_tag_limit);
        let sparse = entries.split_off(split_index).into();
        let mut dense =
            vec![UNDECLARED_ENTRY; entries.last().map_or(0, |(tag, _)| *tag as usize + 1)];
        for (tag, entry) in entries {
            dense[tag as usize] = entry;
        }
        Ok(MessageTable {
            dense: dense.into(),
            sparse,
            required_numbers,
            presence_slot_count,
            type_id,
        })
    }

    fn select_op(&mut self, field: &MessageField) -> (FieldOp, u32) {
        let op = match field.kind {
            FieldKind::Message(id) if field.is_group => {
                return (FieldOp::Group, self.intern_message(id));
            }
            FieldKind::Message(id) => return (FieldOp::Message, self.intern_message(id)),
            FieldKind::Enum(id) if field.is_closed_enum => {
                return (FieldOp::ClosedEnum, self.intern_enum(id));
            }
            FieldKind::Enum(_) | FieldKind::Int32 => FieldOp::Int32,
            FieldKind::Uint32 | FieldKind::Sint32 => FieldOp::Uint32,
            FieldKind::Int64 | FieldKind::Uint64 | FieldKind::Sint64 => FieldOp::Varint64,
            FieldKind::Bool => FieldOp::Bool,
            FieldKind::Float | FieldKind::Fixed32 | FieldKind::Sfixed32 => FieldOp::Fixed32,
            FieldKind::Double | FieldKind::Fixed64 | FieldKind::Sfixed64 => FieldOp::Fixed64,
            FieldKind::Bytes => FieldOp::Bytes,
            FieldKind::String if field.requires_utf8 => FieldOp::String,
            FieldKind::String => FieldOp::UnverifiedString,
        };
        (op, 0)
    }

    fn intern_message(&mut self, id: usize) -> u32 {
        *self.message_indexes.entry(id).or_insert_with(|| {
            self.queue.push(id);
            self.queue.len() as u32 - 1
        })
    }

    fn intern_enum(&mut self, id: usize) -> u32 {
        *self.enum_indexes.entry(id).or_insert_with(|| {
            let values = self.pool.enums[id].values.iter();
            self.enums.push(values.map(|(number, _)| *number).collect());
            self.enums.len() as u32 - 1
        })
    }
}

/// A missing map value defaults to an empty message, so the value is required if its type has a
/// required field.
fn is_required(pool: &ProtobufTypePool, parent: &MessageType, field: &MessageField) -> bool {
    match pool.get_message_type(field) {
        Some(value) if parent.is_map_entry => value.has_required_field,
        _ => field.cardinality == Cardinality::Required,
    }
}

impl FieldOp {
    fn to_packable_type(self) -> Option<PackableType> {
        Some(match self {
            FieldOp::Varint64 => PackableType::Varint64,
            FieldOp::Int32 => PackableType::Int32,
            FieldOp::Uint32 => PackableType::Uint32,
            FieldOp::Bool => PackableType::Bool,
            FieldOp::ClosedEnum => PackableType::ClosedEnum,
            FieldOp::Fixed32 => PackableType::Fixed32,
            FieldOp::Fixed64 => PackableType::Fixed64,
            _ => return None,
        })
    }
}

impl_heap_size! {
    MessageTable { dense, sparse, required_numbers }
    TagEntry {}
}

impl HeapSize for ValidationTables {
    fn estimate_heap_bytes(&self) -> usize {
        let pool_bytes = size_of::<ProtobufTypePool>() + self.pool.estimate_heap_bytes();
        pool_bytes + self.messages.estimate_heap_bytes() + self.enums.estimate_heap_bytes()
    }
}
