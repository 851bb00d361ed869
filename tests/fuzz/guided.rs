//! Runs the target that `FUZZ_TARGET` names under libFuzzer, and writes its seeds to `FUZZ_CORPUS`.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use crate::targets::{ALL_TARGETS, FuzzTarget};

/// The maximum peak allocation for one input.
const MAX_ALLOCATED_BYTES: u64 = 64 << 20;

static TARGET: LazyLock<&FuzzTarget> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").expect("scripts/fuzz sets FUZZ_TARGET");
    let target = ALL_TARGETS.iter().find(|target| target.name == name);
    target.unwrap_or_else(|| panic!("there is no target called {name}"))
});

fn write_seeds() {
    let corpus = PathBuf::from(env::var("FUZZ_CORPUS").expect("scripts/fuzz sets FUZZ_CORPUS"));
    for (index, seed) in (TARGET.build_seeds)().iter().enumerate() {
        fs::write(corpus.join(format!("seed-{index}")), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    // libFuzzer measures only resident memory, and an allocation sized by a length field may stay
    // untouched.
    let allocations = allocation_counter::measure(|| _ = (TARGET.fuzz_input)(input));
    assert!(allocations.bytes_max <= MAX_ALLOCATED_BYTES, "the input allocated {} bytes", allocations.bytes_max);
});
