//! Counts the outcome of each record that a replay read.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::commands::offline_validator::ViolationCounter;

const MAX_ERRORS: usize = 20;

/// Each record that was read is counted once, except receipts.
#[derive(Debug, Default, Serialize)]
pub(super) struct ReplaySummary {
    pub(super) dry_run: bool,
    /// In a dry run, the number that would be written.
    pub(super) written: u64,
    pub(super) already_written: u64,
    pub(super) still_invalid: u64,
    pub(super) skipped_valid: u64,
    pub(super) skipped_transactional: u64,
    pub(super) skipped_duplicates: u64,
    /// Dead letters for a topic whose policy names a different dead-letter topic, or none.
    pub(super) misdirected: u64,
    pub(super) not_dead_letters: u64,
    /// Not validated, because a registry lookup failed.
    pub(super) unchecked: u64,
    /// Not written, because the partition does not exist or the broker rejected them.
    pub(super) failed: u64,
    /// `written`, by topic.
    pub(super) topics: BTreeMap<String, u64>,
    #[serde(rename = "causes")]
    pub(super) violations: ViolationCounter,
    pub(super) errors: Vec<String>,
}

impl ReplaySummary {
    /// Whether every dead letter was written or intentionally skipped.
    pub(super) fn is_success(&self) -> bool {
        self.errors.is_empty() && self.still_invalid + self.misdirected == 0
    }

    pub(super) fn record_error(&mut self, error: String) {
        if self.errors.len() < MAX_ERRORS && !self.errors.contains(&error) {
            self.errors.push(error);
        }
    }
}
