//! The error for well-formed JSON that is not an Avro schema.

/// Every type in a namespace repeats it, so unbounded names would take quadratic time and memory.
pub(super) const MAX_NAME_BYTES: usize = 1024;

/// Why an Avro schema is invalid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AvroSchemaError {
    /// `path` is the short name of a type, followed by the name of a field if there is one.
    #[error("{path}: {cause}")]
    InType {
        path: String,
        cause: Box<AvroSchemaError>,
    },
    #[error("a type must be a name, an object or a list of types")]
    InvalidType,
    #[error("\"{key}\" is missing")]
    MissingKey { key: &'static str },
    #[error("a union cannot hold another union")]
    NestedUnion,
    #[error("this {kind} needs a \"name\" that is a string")]
    InvalidTypeName { kind: String },
    #[error("a record needs a list of \"fields\"")]
    InvalidFields,
    #[error("every field needs a \"name\" that is a string")]
    InvalidFieldName,
    #[error("an enum needs \"symbols\", a list of strings")]
    InvalidSymbols,
    #[error("a fixed needs a \"size\" from 0 to 2147483647")]
    InvalidFixedSize,
    #[error("a name is longer than {MAX_NAME_BYTES} bytes")]
    NameTooLong,
    #[error("\"{kind}\" is not a type by itself; write {{\"type\": \"{kind}\", ...}}")]
    BareComplexType { kind: String },
    #[error("unknown type \"{name}\": nothing defines {}", candidates.join(" or "))]
    UnknownType {
        name: String,
        /// The full names that were looked up.
        candidates: Vec<String>,
    },
    #[error("{name} is defined twice, in different ways")]
    ConflictingDefinitions { name: String },
}
