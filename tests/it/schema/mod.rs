//! Schema compilation, payload validation, framings and rules.

pub(crate) mod avro;
mod cases;
pub(crate) mod framing;
mod json;
mod memory;
mod pattern;
mod protobuf;
mod rules;
