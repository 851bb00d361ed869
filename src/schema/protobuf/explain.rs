//! Builds the path and the message of a validation error, with names from the schema and never a
//! value from the record.

use super::compile::ValidationTables;
use super::message_index;
use super::reader::wire;
use super::types::{FieldKind, MessageField, MessageType, ProtobufTypePool};
use super::validate::{self, ProtobufErrorKind};
use crate::schema::{RootType, ValidationError, ValidationOptions};

#[cold]
pub(super) fn explain_error(
    tables: &ValidationTables,
    root: RootType,
    body: &[u8],
    options: &ValidationOptions,
) -> Box<ValidationError> {
    let Some(root_table) = tables.messages.get(root.0 as usize) else {
        return message_index::build_index_error("the schema has no such message");
    };
    let (pool, mut message) = (&*tables.pool, tables.get_type(root_table));
    let trace = validate::trace_error(tables, root, body, options);
    let is_tag_error = matches!(
        trace.kind,
        ProtobufErrorKind::MalformedTag | ProtobufErrorKind::UnmatchedGroupEnd
    );
    let mut path = message.name.clone();
    let mut location = ErrorLocation {
        pool,
        message,
        field: None,
        number: 0,
    };
    for &number in trace.field_numbers.iter().rev() {
        let field = message.find_field(number);
        location = ErrorLocation {
            pool,
            message,
            field,
            number,
        };
        let Some(field) = field else { break };
        let nested_message = pool.get_message_type(field);
        if is_tag_error && nested_message.is_none() {
            break;
        }
        if !message.is_map_entry {
            path.extend([".", &field.name]);
            if nested_message.is_some_and(|nested_message| nested_message.is_map_entry) {
                path.push_str("{}");
            } else if field.is_repeated() {
                path.push_str("[]");
            }
        }
        message = nested_message.unwrap_or(message);
    }
    let exceeds_limit = matches!(trace.kind, ProtobufErrorKind::TooDeep);
    ValidationError::new(
        path,
        location.describe_error(trace.kind, options),
        exceeds_limit,
    )
}

/// The innermost field of an error's path.
struct ErrorLocation<'a> {
    pool: &'a ProtobufTypePool,
    message: &'a MessageType,
    /// `None` if the message does not declare `number`.
    field: Option<&'a MessageField>,
    number: u32,
}

impl ErrorLocation<'_> {
    fn describe_error(&self, error_kind: ProtobufErrorKind, options: &ValidationOptions) -> String {
        let field_type = self.describe_field_type();
        match error_kind {
            ProtobufErrorKind::Truncated => {
                format!("{field_type} runs past the end of its message")
            }
            ProtobufErrorKind::MalformedTag => {
                "a field's tag is malformed; this may not be Protobuf".into()
            }
            ProtobufErrorKind::MalformedLength => {
                format!("the length of {field_type} is malformed")
            }
            ProtobufErrorKind::OutOfRange => match self.field.map(|field| field.kind) {
                Some(FieldKind::Bool) => "a bool must be 0 or 1".into(),
                Some(FieldKind::Enum(id)) => {
                    format!("the number is not a value of {}", self.pool.enums[id].name)
                }
                Some(FieldKind::Int32 | FieldKind::Uint32 | FieldKind::Sint32) => {
                    format!("{field_type} does not fit in 32 bits")
                }
                _ => format!("{field_type} does not fit in 64 bits"),
            },
            ProtobufErrorKind::InvalidUtf8 => format!("{field_type} is not valid UTF-8"),
            ProtobufErrorKind::PackedSizeMismatch => {
                "the packed values do not fill their stated length".into()
            }
            ProtobufErrorKind::WireTypeMismatch(wire_type) => {
                let actual = match u32::from(wire_type) {
                    wire::VARINT => "a varint",
                    wire::FIXED64 => "a 64-bit value",
                    wire::LENGTH_DELIMITED => "a length-delimited value",
                    wire::START_GROUP => "a group",
                    _ => "a 32-bit value",
                };
                format!("expected {field_type}, found {actual}")
            }
            ProtobufErrorKind::UnknownField => format!(
                "{} has no field {}; the record may have been written with another schema",
                self.message.name, self.number
            ),
            ProtobufErrorKind::UnmatchedGroupEnd => "a group ends that was not started".into(),
            ProtobufErrorKind::UnterminatedGroup => "a group is never ended".into(),
            ProtobufErrorKind::MissingRequiredField => "a required field is missing".into(),
            ProtobufErrorKind::OneofConflict(first_number) => {
                let first_field = self.message.find_field(first_number);
                let oneof = first_field
                    .and_then(|field| field.oneof_index)
                    .map_or("", |index| &self.message.oneof_names[index]);
                let first_name = first_field.map_or("", |field| &field.name);
                format!("{first_name} is set too, but the oneof {oneof} holds only one field")
            }
            ProtobufErrorKind::TooDeep => format!(
                "nested more than {} levels deep",
                validate::get_max_depth(options)
            ),
        }
    }

    fn describe_field_type(&self) -> &'static str {
        let Some(field) = self.field else {
            return "an unknown field";
        };
        match field.kind {
            FieldKind::Double => "a double",
            FieldKind::Float => "a float",
            FieldKind::Int32 => "an int32",
            FieldKind::Int64 => "an int64",
            FieldKind::Uint32 => "a uint32",
            FieldKind::Uint64 => "a uint64",
            FieldKind::Sint32 => "an sint32",
            FieldKind::Sint64 => "an sint64",
            FieldKind::Fixed32 => "a fixed32",
            FieldKind::Fixed64 => "a fixed64",
            FieldKind::Sfixed32 => "an sfixed32",
            FieldKind::Sfixed64 => "an sfixed64",
            FieldKind::Bool => "a bool",
            FieldKind::String => "a string",
            FieldKind::Bytes => "a bytes value",
            FieldKind::Enum(_) => "an enum",
            FieldKind::Message(_) if field.is_group => "a group",
            FieldKind::Message(id) if self.pool.messages[id].is_map_entry => "a map entry",
            FieldKind::Message(_) => "a message",
        }
    }
}
