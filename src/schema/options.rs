//! The payload validation options that a policy can set.

/// The maximum [`ValidationOptions::max_depth`]. A larger setting is clamped to it.
pub const MAX_DEPTH: usize = 10_000;

/// How strictly to validate a payload.
#[derive(Clone, Copy, Debug)]
pub struct ValidationOptions {
    pub leniency: Leniency,
    /// The maximum nesting depth of records, arrays and maps, up to [`MAX_DEPTH`]. Protobuf counts
    /// messages, and is also limited to the 101 levels that its own parsers read. JSON is also
    /// limited to the 1,000 levels that Java reads.
    pub max_depth: usize,
}

impl ValidationOptions {
    pub const DEFAULT_MAX_DEPTH: usize = 256;
}

impl Default for ValidationOptions {
    fn default() -> Self {
        ValidationOptions {
            leniency: Leniency::default(),
            max_depth: ValidationOptions::DEFAULT_MAX_DEPTH,
        }
    }
}

/// Violations that common serializers can emit, and that a policy may allow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Leniency {
    /// Bytes after the value. Java ignores them, but they may be the only sign of a wrong schema id.
    /// A Protobuf message has no terminator, so it cannot have any.
    pub trailing_bytes: bool,
    /// Strings that are not UTF-8. avsc writes one when a string was truncated inside an emoji.
    /// Does not apply to Protobuf strings that parsers verify, such as those of proto3.
    pub invalid_utf8: bool,
    /// Values that fit the base type but not the logical one. Java writes them unless its
    /// conversions are on.
    pub logical_values: bool,
    /// Protobuf fields that the schema does not declare. A service that forwards messages preserves
    /// the fields that a newer schema added.
    pub unknown_fields: bool,
    /// Strings that violate their JSON Schema `format`. Python's serializer does not validate it.
    pub formats: bool,
    /// Keys that occur more than once in a JSON object. Only the last occurrence is validated, which
    /// is the one that Java, Python and JavaScript read.
    pub duplicate_keys: bool,
}
