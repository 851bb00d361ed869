//! schemagate: a Kafka proxy that rejects records which violate their schema, before they are
//! written.
//!
//! Each module imports only from those listed before it. Up to `validation`, none has a socket,
//! `async` or a clock. The public items serve the binary, the tests and the benchmarks, and may
//! change in any release.

pub mod schema;

pub mod protocol;

pub mod config;

pub mod validation;

pub mod telemetry;

pub mod net;

mod storage;

pub mod registry;

mod client;

mod dead_letter;

mod proxy;

mod admin;

pub mod commands;
