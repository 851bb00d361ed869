//! How much of each partition a scan reads.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ScanDepth {
    /// This many of the newest offsets of each partition.
    Sample(u32),
    All,
}
