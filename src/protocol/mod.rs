//! The Kafka protocol without I/O: its wire format, and the state of one connection.

pub mod address;
pub mod session;
pub mod wire;
