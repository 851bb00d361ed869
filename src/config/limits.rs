//! `[limits]`: the bounds on memory, nesting and connections that an operator can set.

use bytesize::ByteSize;
use serde::Deserialize;

use super::values::deserialize_in_range;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct LimitsConfig {
    #[serde(deserialize_with = "deserialize_size::<1024, { i32::MAX as u64 }, _>")]
    pub request: usize,
    #[serde(deserialize_with = "deserialize_size::<1024, { i32::MAX as u64 }, _>")]
    pub decompressed_batch: usize,
    #[serde(deserialize_with = "deserialize_size::<{ 16 << 20 }, { 1 << 40 }, _>")]
    pub memory: usize,
    #[serde(deserialize_with = "deserialize_in_range::<1, 10_000, _, _>")]
    pub depth: usize,
    #[serde(deserialize_with = "deserialize_in_range::<1, 10_000_000, _, _>")]
    pub connections: usize,
}

impl Default for LimitsConfig {
    fn default() -> Self {
        Self {
            request: 100 << 20,
            decompressed_batch: 64 << 20,
            memory: 512 << 20,
            depth: 256,
            connections: 50_000,
        }
    }
}

fn deserialize_size<'de, const MIN: u64, const MAX: u64, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<usize, D::Error> {
    let ByteSize(size_bytes) = ByteSize::deserialize(deserializer)?;
    let size_in_range = usize::try_from(size_bytes)
        .ok()
        .filter(|_| (MIN..=MAX).contains(&size_bytes));
    size_in_range.ok_or_else(|| {
        let (min, max) = (ByteSize(MIN), ByteSize(MAX));
        serde::de::Error::custom(format!("give a size from {min} to {max}"))
    })
}
