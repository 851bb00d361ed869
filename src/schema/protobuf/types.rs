//! The linked types of a schema and its imports, with every name and feature resolved.

use std::collections::HashMap;
use std::sync::Arc;

use prost::encoding::WireType;

use super::wire_value::OwnedWireValue;
use crate::schema::heap_size::{HeapSize, impl_heap_size};

/// Types refer to each other by their index here, which is called their id.
#[derive(Debug, Default)]
pub(in crate::schema) struct ProtobufTypePool {
    pub(in crate::schema) messages: Vec<MessageType>,
    pub(in crate::schema) enums: Vec<EnumType>,
}

#[derive(Debug)]
pub(in crate::schema) struct MessageType {
    pub(in crate::schema) full_name: String,
    pub(in crate::schema) name: String,
    pub(in crate::schema) package: Arc<str>,
    /// If true, `fields` starts with the key and the value.
    pub(in crate::schema) is_map_entry: bool,
    /// Whether it is a map entry or a group that a text declares without `message`.
    pub(super) is_implicit: bool,
    pub(super) has_required_field: bool,
    /// Sorted by number, with the extensions.
    pub(in crate::schema) fields: Vec<MessageField>,
    pub(super) field_indexes_by_name: HashMap<String, usize>,
    pub(super) oneof_names: Vec<String>,
    pub(super) nested_types: DeclaredTypeIds,
}

/// The types that a file or a message declares directly, in order.
#[derive(Debug, Default)]
pub(super) struct DeclaredTypeIds {
    pub(super) messages: Vec<usize>,
    pub(super) enums: Vec<usize>,
}

#[derive(Debug)]
pub(in crate::schema) struct MessageField {
    /// For an extension, its full name in parentheses.
    pub(in crate::schema) name: String,
    pub(in crate::schema) number: u32,
    pub(in crate::schema) kind: FieldKind,
    pub(in crate::schema) cardinality: Cardinality,
    pub(in crate::schema) is_extension: bool,
    /// Whether a message is delimited by tags instead of a length.
    pub(in crate::schema) is_group: bool,
    /// Whether a consumer can distinguish an unset field from its default value.
    pub(in crate::schema) has_presence: bool,
    /// Whether some parser treats an undeclared enum number as an unknown field.
    pub(super) is_closed_enum: bool,
    /// Whether some parser rejects a string that is not UTF-8.
    pub(super) requires_utf8: bool,
    /// An index into [`MessageType::oneof_names`]. `None` for a proto3 `optional`.
    pub(in crate::schema) oneof_index: Option<usize>,
    pub(in crate::schema) declared_default: Option<OwnedWireValue>,
    /// The tags in `confluent.field_meta`.
    pub(in crate::schema) tags: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::schema) enum Cardinality {
    Optional,
    Required,
    Repeated,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::schema) enum FieldKind {
    Double,
    Float,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Sint32,
    Sint64,
    Fixed32,
    Fixed64,
    Sfixed32,
    Sfixed64,
    Bool,
    String,
    Bytes,
    Enum(usize),
    Message(usize),
}

/// The keyword of each scalar type, and its number in `FieldDescriptorProto.Type`.
pub(super) const SCALAR_TYPES: [(&str, i32, FieldKind); 15] = [
    ("double", 1, FieldKind::Double),
    ("float", 2, FieldKind::Float),
    ("int64", 3, FieldKind::Int64),
    ("uint64", 4, FieldKind::Uint64),
    ("int32", 5, FieldKind::Int32),
    ("fixed64", 6, FieldKind::Fixed64),
    ("fixed32", 7, FieldKind::Fixed32),
    ("bool", 8, FieldKind::Bool),
    ("string", 9, FieldKind::String),
    ("bytes", 12, FieldKind::Bytes),
    ("uint32", 13, FieldKind::Uint32),
    ("sfixed32", 15, FieldKind::Sfixed32),
    ("sfixed64", 16, FieldKind::Sfixed64),
    ("sint32", 17, FieldKind::Sint32),
    ("sint64", 18, FieldKind::Sint64),
];

#[derive(Debug)]
pub(in crate::schema) struct EnumType {
    pub(super) full_name: String,
    pub(super) name: String,
    pub(super) is_closed: bool,
    /// The number of the first value.
    pub(in crate::schema) default_number: i32,
    /// Sorted by number. Aliases are in the order of declaration.
    pub(super) values: Vec<(i32, String)>,
    pub(super) numbers_by_name: HashMap<String, i32>,
}

impl ProtobufTypePool {
    /// Returns the type of `field` if it is a message.
    pub(in crate::schema) fn get_message_type(&self, field: &MessageField) -> Option<&MessageType> {
        match field.kind {
            FieldKind::Message(id) => Some(&self.messages[id]),
            _ => None,
        }
    }
}

impl MessageType {
    pub(in crate::schema) fn find_field(&self, number: u32) -> Option<&MessageField> {
        let search_result = (self.fields).binary_search_by_key(&number, |field| field.number);
        search_result.ok().map(|index| &self.fields[index])
    }

    pub(in crate::schema) fn find_field_by_name(&self, name: &str) -> Option<&MessageField> {
        Some(&self.fields[*self.field_indexes_by_name.get(name)?])
    }
}

impl MessageField {
    pub(in crate::schema) fn is_repeated(&self) -> bool {
        self.cardinality == Cardinality::Repeated
    }

    /// The wire type of one value that is not packed.
    pub(in crate::schema) fn get_wire_type(&self) -> WireType {
        match self.kind {
            _ if self.is_group => WireType::StartGroup,
            FieldKind::Float | FieldKind::Fixed32 | FieldKind::Sfixed32 => WireType::ThirtyTwoBit,
            FieldKind::Double | FieldKind::Fixed64 | FieldKind::Sfixed64 => WireType::SixtyFourBit,
            FieldKind::String | FieldKind::Bytes | FieldKind::Message(_) => {
                WireType::LengthDelimited
            }
            _ => WireType::Varint,
        }
    }
}

impl EnumType {
    /// Returns the first name that is declared for `number`.
    pub(in crate::schema) fn find_name(&self, number: i32) -> Option<&str> {
        let index = self.values.partition_point(|value| value.0 < number);
        let (actual_number, name) = self.values.get(index)?;
        (*actual_number == number).then_some(name)
    }
}

impl_heap_size! {
    ProtobufTypePool { messages, enums }
    MessageType { full_name, name, fields, field_indexes_by_name, oneof_names, nested_types }
    DeclaredTypeIds { messages, enums }
    MessageField { name, declared_default, tags }
    EnumType { full_name, name, values, numbers_by_name }
}

impl HeapSize for OwnedWireValue {
    fn estimate_heap_bytes(&self) -> usize {
        match self {
            OwnedWireValue::Bits(_) => 0,
            OwnedWireValue::Bytes(bytes) => bytes.estimate_heap_bytes(),
        }
    }
}
