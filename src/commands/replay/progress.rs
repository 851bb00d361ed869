//! Tracks which dead letters earlier runs have handled.

use std::collections::HashSet;

use super::error::ReplayError;
use crate::client::ConsumedRecord;
use crate::dead_letter::format::ReplayReceipt;

/// The contents of the receipts read so far. Dead letters are identified by partition and offset.
#[derive(Default)]
pub(super) struct ReplayProgress {
    pub(super) written: HashSet<(i32, i64)>,
    pub(super) duplicates: HashSet<(i32, i64)>,
    pub(super) digests: HashSet<String>,
}

impl ReplayProgress {
    pub(super) fn apply_receipt(
        &mut self,
        topic: &str,
        record: &ConsumedRecord,
    ) -> Result<(), ReplayError> {
        let partition = record.partition;
        let receipt = ReplayReceipt::parse(topic, record).transpose()?;
        let ReplayReceipt {
            written,
            duplicates,
        } = receipt.unwrap_or_default();
        self.written.extend(
            written
                .keys()
                .map(|&dead_letter_offset| (partition, dead_letter_offset)),
        );
        self.digests.extend(written.into_values());
        self.duplicates.extend(
            duplicates
                .into_iter()
                .map(|dead_letter_offset| (partition, dead_letter_offset)),
        );
        Ok(())
    }
}
