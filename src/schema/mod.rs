//! Compiles a schema once, then validates payloads against it.
//!
//! Nothing here does I/O or reads a clock. Both the schema text and the payload come from the
//! network, so time, memory and stack are bounded for each, and neither can cause a panic.

mod avro;
mod compile;
mod error;
pub mod framing;
pub(crate) mod heap_size;
mod json;
mod json_text;
mod options;
pub mod pattern;
mod protobuf;
mod root_type;
pub mod rules;
mod source;
mod word_ops;
pub mod work;

pub use avro::{AvroSchemaError, Incompatibility, PayloadSpan};
pub use compile::{MAX_SCHEMA_BYTES, SchemaCompileError};
pub use error::ValidationError;
pub use json::JsonSchemaError;
pub use json_text::{JsonSyntaxError, canonicalize_json};
pub use options::{Leniency, MAX_DEPTH, ValidationOptions};
pub use protobuf::ProtobufSchemaError;
pub use root_type::RootType;
pub use source::{ReferencedSchema, SchemaFormat, SchemaOutline, SchemaSource};

use compile::{check_schema_size, lock_compiler_if_large, run_on_compiler_thread};
use heap_size::HeapSize;

/// A compiled schema.
#[derive(Debug)]
pub struct Schema(FormatValidator);

#[derive(Debug)]
#[allow(
    clippy::large_enum_variant,
    reason = "a box would add a load to every validation"
)]
enum FormatValidator {
    Avro(avro::AvroValidator),
    Json(json::JsonSchemaValidator),
    Protobuf(protobuf::ProtobufValidator),
}

impl Schema {
    /// Compiles `source`. This can be slow enough to block an async runtime.
    pub fn compile(source: &SchemaSource) -> Result<Schema, SchemaCompileError> {
        let reference_bytes: usize = source
            .references
            .iter()
            .map(|reference| reference.text.len())
            .sum();
        let size_bytes = source.text.len() + reference_bytes;
        check_schema_size(size_bytes)?;
        let _guard = lock_compiler_if_large(size_bytes);
        Ok(Schema(match source.format {
            SchemaFormat::Avro => FormatValidator::Avro(avro::AvroValidator::compile(source)?),
            SchemaFormat::Json => FormatValidator::Json(run_on_compiler_thread(|| {
                json::JsonSchemaValidator::compile(source)
            })?),
            SchemaFormat::Protobuf => FormatValidator::Protobuf(run_on_compiler_thread(|| {
                protobuf::ProtobufValidator::compile(source)
            })?),
        }))
    }

    /// Estimates the memory that this schema occupies, including its patterns.
    pub fn estimate_size_bytes(&self) -> usize {
        size_of::<Self>()
            + match &self.0 {
                FormatValidator::Avro(avro) => avro.estimate_heap_bytes(),
                FormatValidator::Json(json) => json.estimate_heap_bytes(),
                FormatValidator::Protobuf(protobuf) => protobuf.estimate_heap_bytes(),
            }
    }

    pub fn format(&self) -> SchemaFormat {
        match &self.0 {
            FormatValidator::Avro(_) => SchemaFormat::Avro,
            FormatValidator::Json(_) => SchemaFormat::Json,
            FormatValidator::Protobuf(_) => SchemaFormat::Protobuf,
        }
    }

    /// Reads Confluent's message indexes from the start of `bytes`, and returns what follows them.
    /// Only Protobuf has any.
    ///
    /// Java indexes the messages of the registered text. Python indexes those of the descriptor,
    /// which also include map entries and groups. Java's interpretation is used unless it selects
    /// no message, or the remaining bytes are valid only as the message that Python's selects.
    #[inline]
    pub fn read_message_indexes<'a>(
        &self,
        bytes: &'a [u8],
    ) -> Result<(RootType, &'a [u8]), Box<ValidationError>> {
        match &self.0 {
            FormatValidator::Protobuf(protobuf) => protobuf.read_message_indexes(bytes, None),
            _ => Ok((RootType::default(), bytes)),
        }
    }

    /// [`Schema::read_message_indexes`] for `indexes` that are in a header, separate from `body`.
    #[inline]
    pub(crate) fn read_header_message_indexes<'a>(
        &self,
        indexes: &'a [u8],
        body: &[u8],
    ) -> Result<(RootType, &'a [u8]), Box<ValidationError>> {
        match &self.0 {
            FormatValidator::Protobuf(protobuf) => {
                protobuf.read_message_indexes(indexes, Some(body))
            }
            _ => Ok((RootType::default(), indexes)),
        }
    }

    /// Reads Glue's index into the messages sorted by full name, and returns what follows it.
    /// Only Protobuf has one.
    #[inline]
    pub fn read_sorted_message_index<'a>(
        &self,
        bytes: &'a [u8],
    ) -> Result<(RootType, &'a [u8]), Box<ValidationError>> {
        match &self.0 {
            FormatValidator::Protobuf(protobuf) => protobuf.read_sorted_message_index(bytes),
            _ => Ok((self.get_standard_root_type(), bytes)),
        }
    }

    /// The root type of a payload from Azure's or Glue's serializers. It differs from the default
    /// only for the Avro schema `bytes`, which they write with a length and Confluent's without.
    #[inline]
    pub fn get_standard_root_type(&self) -> RootType {
        match &self.0 {
            FormatValidator::Avro(avro) => avro.get_standard_root(),
            _ => RootType::default(),
        }
    }

    /// [`Schema::validate_as`] for the default root type.
    #[inline]
    pub fn validate(
        &self,
        body: &[u8],
        options: &ValidationOptions,
    ) -> Result<(), Box<ValidationError>> {
        self.validate_as(RootType::default(), body, options)
    }

    /// Validates that `body`, a record's bytes after its framing, is exactly one value of `root`.
    ///
    /// Avro and Protobuf allocate only for an invalid payload. JSON reuses one buffer per thread,
    /// and allocates for a few keywords.
    #[inline]
    pub fn validate_as(
        &self,
        root: RootType,
        body: &[u8],
        options: &ValidationOptions,
    ) -> Result<(), Box<ValidationError>> {
        match &self.0 {
            FormatValidator::Avro(avro) => {
                avro.select_validator_for_root(root).validate(body, options)
            }
            FormatValidator::Json(json) => json.validate(body, options),
            FormatValidator::Protobuf(protobuf) => protobuf.validate(root, body, options),
        }
    }

    /// Whether [`Schema::validate_as`] succeeds, for a caller that does not report the error.
    pub fn is_valid_as(&self, root: RootType, body: &[u8], options: &ValidationOptions) -> bool {
        match &self.0 {
            FormatValidator::Protobuf(protobuf) => protobuf.is_valid(root, body, options),
            _ => self.validate_as(root, body, options).is_ok(),
        }
    }

    /// Whether [`Schema::are_all_valid`] is faster than validating payloads individually.
    pub fn supports_bulk_validation(&self, options: &ValidationOptions) -> bool {
        matches!(&self.0, FormatValidator::Avro(avro) if avro.supports_bulk_validation(options))
    }

    /// Whether every payload that `spans` locate in `bytes` passes [`Schema::validate`]. Reorders
    /// and advances `spans`, so they cannot be reused.
    pub fn are_all_valid(
        &self,
        bytes: &[u8],
        spans: &mut [PayloadSpan],
        options: &ValidationOptions,
    ) -> bool {
        let bulk_ran = match &self.0 {
            FormatValidator::Avro(avro) => avro.validate_bulk_if_supported(bytes, spans, options),
            _ => false,
        };
        let mut unvalidated_spans = spans
            .iter()
            .filter(|span| !(bulk_ran && span.is_fully_read()));
        unvalidated_spans.all(|span| self.validate(span.get_payload(bytes), options).is_ok())
    }

    /// In Avro, the full name of the top-level type, or of each named branch of a top-level union.
    /// In JSON Schema, the `title`. In Protobuf, the full name of each message that can be a root.
    pub fn record_names(&self) -> &[String] {
        match &self.0 {
            FormatValidator::Avro(avro) => avro.record_names(),
            FormatValidator::Json(json) => json.record_names(),
            FormatValidator::Protobuf(protobuf) => protobuf.record_names(),
        }
    }

    /// The full name of a Protobuf message.
    pub fn get_root_message_name(&self, root: RootType) -> Option<&str> {
        let name = self.as_protobuf()?.record_names().get(root.0 as usize)?;
        Some(name)
    }

    /// A Protobuf schema and its imports as an encoded `FileDescriptorSet`, from which a Protobuf
    /// library can decode payloads.
    pub fn to_descriptor_set(&self) -> Option<Vec<u8>> {
        Some(self.as_protobuf()?.to_descriptor_set())
    }

    /// A Protobuf schema as a Base64 `FileDescriptorProto`: Confluent's `format=serialized`.
    pub fn to_base64_descriptor(&self) -> Option<String> {
        self.as_protobuf()?.to_base64_descriptor()
    }

    /// Whether a consumer with this schema can read all that `writer` can write. `None` between two
    /// JSON Schemas or two Protobuf schemas, where that is not checked.
    pub fn check_can_read(&self, writer: &Schema) -> Option<Result<(), Incompatibility>> {
        let (reader_format, writer_format) = (self.format(), writer.format());
        match (&self.0, &writer.0) {
            (FormatValidator::Avro(reader), FormatValidator::Avro(writer)) => {
                Some(reader.check_can_read(writer))
            }
            _ if reader_format == writer_format => None,
            _ => Some(Err(Incompatibility {
                path: "schema".into(),
                cause: format!("{writer_format} cannot be read as {reader_format}"),
                fix: "keep one format in a subject",
            })),
        }
    }

    /// Whether two schemas describe the same types, regardless of how their text is written.
    ///
    /// Serializers re-serialize a schema before they register it, so its text cannot identify it.
    ///
    /// - Avro: structure, full names, field names and defaults, symbols, sizes, logical types and
    ///   decimal scales count. Docs, aliases, other properties, and logical types that are unknown or
    ///   on the wrong base type do not.
    /// - JSON Schema: the canonical text counts, with the name and canonical text of each reference.
    /// - Protobuf: the file's messages in order, its enums, and every type they use count, with
    ///   each field's name, number, label, type, default, oneof and the features that affect
    ///   parsing. Other options, services, reserved numbers, the names of files and map entries,
    ///   and the choice of text or Base64 do not.
    pub fn has_same_types(&self, other: &Schema) -> bool {
        match (&self.0, &other.0) {
            (FormatValidator::Avro(left), FormatValidator::Avro(right)) => {
                left.has_same_types(right)
            }
            (FormatValidator::Json(left), FormatValidator::Json(right)) => {
                left.has_same_types(right)
            }
            (FormatValidator::Protobuf(left), FormatValidator::Protobuf(right)) => {
                left.has_same_types(right)
            }
            _ => false,
        }
    }

    fn as_protobuf(&self) -> Option<&protobuf::ProtobufValidator> {
        match &self.0 {
            FormatValidator::Protobuf(protobuf) => Some(protobuf),
            _ => None,
        }
    }
}

/// Returns the canonical form of a schema's text. Schema ids are hashed from it and stored in
/// records permanently, so these rules must never change. Avro and JSON Schema follow
/// [`canonicalize_json`]. For Protobuf:
///
/// 1. A leading byte order mark is dropped.
/// 2. A Base64 descriptor is kept as it is, without the ASCII whitespace around it. That is any text
///    of only `A-Z a-z 0-9 + / =` that is not empty and does not start with `/`.
/// 3. Other text is split into tokens, which are kept as written and joined by one space. Between
///    tokens, these are dropped: U+0009 to U+000D, spaces, `//` up to the next line feed, and `/*`
///    up to the next `*/`.
/// 4. A string runs from `"` or `'` to the next of the same on its line; a backslash takes the
///    character after it along.
/// 5. A number starts with a digit, or with `.` and a digit. It runs over ASCII letters, digits,
///    `_` and `.`, and over a `+` or `-` that follows `e` or `E`.
/// 6. A word starts with an ASCII letter or `_`, and runs over those and digits.
/// 7. Any other character is a token by itself.
pub fn canonicalize_schema(format: SchemaFormat, text: &str) -> Result<String, SchemaCompileError> {
    check_schema_size(text.len())?;
    match format {
        SchemaFormat::Avro | SchemaFormat::Json => canonicalize_json(text),
        SchemaFormat::Protobuf => protobuf::canonicalize_proto_text(text),
    }
}

/// Lists the names that one schema text defines and references, for resolving references between
/// files.
///
/// A JSON Schema defines its root `$id`, and references each other document that a `$ref` names: as
/// written, then resolved against `$id` if that differs. A Protobuf file defines nothing, and
/// references each import that a schema directory can supply.
pub fn parse_schema_outline(
    format: SchemaFormat,
    text: &str,
) -> Result<SchemaOutline, SchemaCompileError> {
    check_schema_size(text.len())?;
    match format {
        SchemaFormat::Avro => avro::parse_outline(text),
        SchemaFormat::Json => json::parse_outline(text),
        SchemaFormat::Protobuf => run_on_compiler_thread(|| protobuf::parse_outline(text)),
    }
}
