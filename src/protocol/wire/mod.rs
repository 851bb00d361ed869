//! Kafka's wire format: frames, Produce requests, record batches and compression codecs.
//!
//! The parsers borrow from the network buffer and reject input that two implementations could parse
//! differently, because a consumer must see exactly the records that were validated.

pub mod batch;
pub mod codec;
mod cursor;
mod fields;
pub mod frame;
pub mod produce;
pub mod record;
pub mod scanner;

/// Input that violates Kafka's wire format. The message describes the violation and never quotes
/// the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct WireFormatError(pub &'static str);
