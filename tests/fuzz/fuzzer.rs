//! The fuzzer's entry point, as `scripts/fuzz` builds it. A build without `cfg(fuzzing)` prints the
//! cases that `tests/e2e/protocol/test_differential.py` passes to Java.

#![cfg_attr(fuzzing, no_main)]
#![allow(dead_code, reason = "each build uses a part of what the tests share")]

#[cfg(not(fuzzing))]
mod differential;
#[cfg(fuzzing)]
mod guided;
#[cfg(not(fuzzing))]
mod pattern_cases;
mod targets;

#[path = "../it/schema"]
mod schema {
    pub(crate) mod avro {
        use crate::support::kafka::encode_varint;
        pub(crate) mod strategies;
    }
}

#[path = "../it/support"]
mod support {
    pub(crate) mod kafka;
    pub(crate) mod scanned_response;
    pub(crate) mod schema;
}

#[cfg(not(fuzzing))]
fn main() -> std::io::Result<()> {
    differential::main()
}
