//! The fuzz targets. A target panics if the code under test panics, or violates an invariant that
//! holds for any input.

pub(crate) mod batches;
pub(crate) mod codecs;
mod frames;
pub(crate) mod patterns;
mod payloads;
mod protocol;
mod rules;
mod runs;
pub(crate) mod samples;
mod schemas;

pub(crate) struct FuzzTarget {
    pub(crate) name: &'static str,
    /// Returns `Some` if every stage accepted the input.
    pub(crate) fuzz_input: fn(&[u8]) -> Option<()>,
    /// Builds accepted inputs, so that mutation starts past the outer validation layers.
    pub(crate) build_seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($module:ident),*) => {
        &[$(FuzzTarget { name: stringify!($module), fuzz_input: $module::fuzz_input, build_seeds: $module::build_seeds }),*]
    };
}

pub(crate) const ALL_TARGETS: &[FuzzTarget] = targets![
    frames, batches, codecs, schemas, payloads, runs, rules, patterns, protocol
];

/// Every `selector` maps to an item, so the harness discards no input.
fn select_item<T>(items: &[T], selector: impl Into<usize>) -> &T {
    &items[selector.into() % items.len()]
}

/// Prepends the length prefix to `message`.
fn build_frame(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u32).to_be_bytes(), message].concat()
}
