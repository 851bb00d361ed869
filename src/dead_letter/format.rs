//! Encodes and parses the two kinds of record in a dead-letter topic: dead letters, and replay's
//! receipts for them. Both are stored formats.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::client::ConsumedRecord;
use crate::client::producer::OutgoingRecord;
use crate::schema::framing::RecordHeaderIterator;
use crate::storage::compute_sha256_hex;

/// The last headers of every dead letter, in this order. The original record may have headers with
/// the same names, so only the last seven are the proxy's.
const HEADER_NAMES: [&str; 7] = [
    "schemagate.reason",
    "schemagate.error",
    "schemagate.topic",
    "schemagate.partition",
    "schemagate.client_id",
    "schemagate.principal",
    "schemagate.transactional",
];
/// The reason for a valid record in the same batch as an invalid one.
pub(super) const BATCH_REJECTED: &str = "batch_rejected";

/// The only header of a receipt. A dead letter always ends with different headers, so a producer
/// cannot forge a receipt.
const RECEIPT_HEADER: &str = "schemagate.receipt";
const RECEIPT_VERSION: &str = "1";

/// The values of `HEADER_NAMES`.
pub(super) struct DeadLetterHeaders<'a> {
    pub(super) reason: &'a str,
    pub(super) error: &'a str,
    pub(super) topic: &'a str,
    /// In decimal.
    pub(super) partition: &'a str,
    pub(super) client_id: &'a str,
    /// Empty if unknown.
    pub(super) principal: &'a str,
    pub(super) is_transactional: bool,
}

/// A dead letter, as read from its topic.
pub(crate) struct DeadLetter {
    /// The record as it was produced, but with the partition and offset of the dead letter.
    pub(crate) record: ConsumedRecord,
    pub(crate) topic: String,
    pub(crate) partition: i32,
    pub(crate) was_valid: bool,
    pub(crate) is_transactional: bool,
    /// Equal for all copies that a resent batch left. Receipts store it.
    pub(crate) digest: String,
}

/// Records which dead letters in its own partition were handled. It is written after them, so
/// retention never removes it first.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ReplayReceipt {
    /// The digest of each dead letter that was written, by offset.
    pub(crate) written: BTreeMap<i64, String>,
    /// The offsets of duplicates of written dead letters. The original may be in another partition.
    pub(crate) duplicates: Vec<i64>,
}

/// A record with the receipt header, but an unknown version or a malformed value.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot read the receipt in {topic} at partition {partition}, offset {offset}; \
     use the release that wrote it, or a newer one"
)]
pub(crate) struct UnreadableReceipt {
    topic: String,
    partition: i32,
    offset: i64,
}

/// The key and value of a receipt's record.
pub(crate) struct EncodedReceipt {
    key: String,
    value: String,
}

impl<'a> DeadLetterHeaders<'a> {
    /// Returns the headers to append to those of the original record.
    pub(super) fn encode_headers(&self) -> impl RecordHeaderIterator<'a> + use<'a> {
        let transactional = if self.is_transactional {
            "true"
        } else {
            "false"
        };
        let values = [
            self.reason,
            self.error,
            self.topic,
            self.partition,
            self.client_id,
            self.principal,
            transactional,
        ];
        (HEADER_NAMES.into_iter().zip(values))
            .map(|(name, value)| (name.as_bytes(), Some(value.as_bytes())))
    }
}

impl DeadLetter {
    /// Returns the original record, addressed to its source topic and partition.
    pub(crate) fn to_original_record(&self) -> OutgoingRecord<'_, impl RecordHeaderIterator<'_>> {
        OutgoingRecord {
            topic: &self.topic,
            partition: Some(self.partition),
            timestamp: Some(self.record.timestamp.max(0)),
            key: self.record.key.as_deref(),
            value: self.record.value.as_deref(),
            headers: self.record.iter_headers(),
        }
    }

    /// Returns `None` if `record` does not end with the headers of a dead letter.
    pub(crate) fn parse(mut record: ConsumedRecord) -> Option<Self> {
        let dead_letter_headers =
            (record.headers).split_off(record.headers.len().checked_sub(HEADER_NAMES.len())?);
        if !dead_letter_headers
            .iter()
            .map(|(name, _)| name)
            .eq(HEADER_NAMES)
        {
            return None;
        }
        let [
            reason,
            error,
            topic,
            partition,
            client_id,
            principal,
            transactional,
        ] = std::array::from_fn(|index| {
            String::from_utf8_lossy(dead_letter_headers[index].1.as_deref().unwrap_or_default())
        });
        // The error starts with the record's index, which distinguishes identical records in one
        // batch.
        let record_label = error.split(':').next().unwrap_or_default();
        let timestamp = record.timestamp.to_string();
        let text_fields = [
            &*topic,
            &partition,
            &client_id,
            &principal,
            &transactional,
            record_label,
            &timestamp,
        ];
        let digest_inputs = (text_fields.into_iter().map(|text| Some(text.as_bytes())))
            .chain([record.key.as_deref(), record.value.as_deref()])
            .chain(
                record
                    .iter_headers()
                    .flat_map(|(name, value)| [Some(name), value]),
            );
        let mut hasher = Sha256::new();
        for input in digest_inputs {
            hasher.update(input.map_or(-1, |bytes| bytes.len() as i64).to_be_bytes());
            hasher.update(input.unwrap_or_default());
        }
        Some(Self {
            partition: partition.parse().ok().filter(|&partition| partition >= 0)?,
            topic: topic.into(),
            was_valid: reason == BATCH_REJECTED,
            is_transactional: transactional != "false",
            digest: hex::encode(&hasher.finalize()[..16]),
            record,
        })
    }
}

impl ReplayReceipt {
    pub(crate) fn encode(&self) -> EncodedReceipt {
        let value = serde_json::json!(self).to_string();
        // A unique key prevents compaction from removing the receipt.
        let key = format!("{RECEIPT_HEADER}.{}", compute_sha256_hex(&value));
        EncodedReceipt { key, value }
    }

    /// Returns `None` if `record`, which was read from `topic`, is not a receipt.
    pub(crate) fn parse(
        topic: &str,
        record: &ConsumedRecord,
    ) -> Option<Result<Self, UnreadableReceipt>> {
        let (_, version) = (record.headers.last()).filter(|(name, _)| name == RECEIPT_HEADER)?;
        let value = (record.value.as_deref())
            .filter(|_| version.as_deref() == Some(RECEIPT_VERSION.as_bytes()));
        let receipt = value.and_then(|json| serde_json::from_slice(json).ok());
        Some(receipt.ok_or_else(|| UnreadableReceipt {
            topic: topic.into(),
            partition: record.partition,
            offset: record.offset,
        }))
    }
}

impl EncodedReceipt {
    pub(crate) fn to_record<'a>(
        &'a self,
        dead_letter_topic: &'a str,
        partition: i32,
    ) -> OutgoingRecord<'a, impl RecordHeaderIterator<'a>> {
        OutgoingRecord {
            topic: dead_letter_topic,
            partition: Some(partition),
            timestamp: None,
            key: Some(self.key.as_bytes()),
            value: Some(self.value.as_bytes()),
            headers: std::iter::once((RECEIPT_HEADER.as_bytes(), Some(RECEIPT_VERSION.as_bytes()))),
        }
    }
}
