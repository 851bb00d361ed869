//! The error for a text or a descriptor that is not a Protobuf schema.

/// The most messages, fields, enum values, options and other statements in a schema and its imports.
pub(super) const MAX_DECLARATIONS: usize = 100_000;
/// The most tokens in a schema and its imports.
pub(super) const MAX_TOKENS: usize = 1_000_000;

/// Why a Protobuf schema is invalid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtobufSchemaError {
    /// Lines and columns count from 1, and columns count characters.
    #[error("line {line}, column {column}: {cause}")]
    AtPosition {
        line: usize,
        column: usize,
        cause: Box<ProtobufSchemaError>,
    },
    #[error("this comment is never closed")]
    UnterminatedComment,
    #[error("this string is never closed")]
    UnterminatedString,
    #[error("a comment starts with `//` or `/*`")]
    HashComment,
    #[error("expected {expected}, found {actual:?}")]
    UnexpectedToken { expected: String, actual: String },
    #[error("expected {expected}, but the text ends")]
    UnexpectedEnd { expected: String },
    #[error("nested more than {limit} levels deep")]
    NestingTooDeep { limit: usize },
    #[error(
        "the schema and its imports have more than {MAX_DECLARATIONS} messages, fields and other \
         declarations; remove those that records do not use"
    )]
    TooManyDeclarations,
    #[error(
        "the schema and its imports have more than {MAX_TOKENS} tokens; remove the declarations \
         and options that records do not use"
    )]
    TooManyTokens,
    #[error("the name after `extend` is longer than {limit} bytes")]
    ExtendeeTooLong { limit: usize },
    #[error("proto3 has no required fields; remove `required`, or use proto2")]
    RequiredInProto3,
    #[error("a field of a oneof cannot have a label or be a map")]
    InvalidOneofField,
    #[error("neither .proto text nor a Base64 FileDescriptorProto")]
    InvalidEncoding,
    #[error("the syntax or edition {name:?} is not supported; use proto2, proto3, 2023 or 2024")]
    UnsupportedSyntax { name: String },
    #[error("{path} imports itself")]
    ImportCycle { path: String },
    #[error("imports are nested more than {limit} deep")]
    ImportsTooDeep { limit: usize },
    #[error("{field}: the type {name} is not defined in this file or its imports")]
    UndefinedType { field: String, name: String },
    /// [`ProtobufSchemaError::UndefinedType`] in a file with a missing import, which is the likely cause.
    #[error(
        "{field}: the type {name} is not defined, and the import {path} is neither a reference \
         nor built in"
    )]
    ImportNotFound {
        field: String,
        name: String,
        path: String,
    },
    #[error("{name} is defined twice")]
    DuplicateType { name: String },
    #[error("{field}: the descriptor has an invalid type or oneof index")]
    InvalidFieldDescriptor { field: String },
    #[error("{field}: the number {number} is not from 1 to 536870911")]
    InvalidFieldNumber { field: String, number: i32 },
    #[error("{message} has two fields with the number {number}")]
    DuplicateFieldNumber { message: String, number: u32 },
    #[error("{message} has more than {limit} required fields and oneofs")]
    TooManyPresenceSlots { message: String, limit: usize },
}

impl ProtobufSchemaError {
    pub(super) fn with_position(self, (line, column): (usize, usize)) -> ProtobufSchemaError {
        let cause = Box::new(self);
        ProtobufSchemaError::AtPosition {
            line,
            column,
            cause,
        }
    }
}
