//! The identifier of the type that a record holds.

/// Which of a schema's types a record holds, or for the Avro schema `bytes`, which of its two
/// encodings. The default is valid for every schema, and is the first message for Protobuf. Any
/// other value is valid only for the schema that returned it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RootType(pub(super) u32);
