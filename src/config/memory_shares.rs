//! Divides `limits.memory` between the schema cache and the buffer pools.

use super::limits::LimitsConfig;

/// The part of the schema cache that the documented overhead beyond `limits.memory` covers.
const CACHE_BYTES_IN_OVERHEAD: usize = 64 << 20;

impl LimitsConfig {
    pub(super) fn compute_cache_bytes(&self) -> usize {
        self.memory / 8
    }

    /// Returns the total size of the buffer pools.
    pub fn compute_pool_bytes(&self) -> usize {
        self.memory - (self.compute_cache_bytes()).saturating_sub(CACHE_BYTES_IN_OVERHEAD)
    }
}

pub(super) fn get_default_cache_bytes() -> usize {
    LimitsConfig::default().compute_cache_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cache_beyond_its_default_size_is_taken_from_the_pools() {
        for (memory_mib, expected_mib) in [(64, [8, 64]), (512, [64, 512]), (4096, [512, 3648])] {
            let limits = LimitsConfig {
                memory: memory_mib << 20,
                ..LimitsConfig::default()
            };
            let sizes = [limits.compute_cache_bytes(), limits.compute_pool_bytes()];
            assert_eq!(sizes.map(|bytes| bytes >> 20), expected_mib);
        }
    }
}
