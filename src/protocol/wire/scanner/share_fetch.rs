//! The layout of a ShareFetch response, versions 1 and 2.
//!
//! Its node endpoints follow the records, so the frame's length has been sent when they arrive, and
//! addresses of another size cannot replace them. They are only a hint about new leaders, so they
//! are removed, and a tagged field that clients ignore takes up their bytes.

use crate::protocol::wire::WireFormatError;
use crate::protocol::wire::cursor::write_unsigned_varint;
use crate::protocol::wire::fields::MessageFieldReader;
use crate::protocol::wire::frame::RESPONSE_PREFIX_SIZE;

/// Tags far above any that Kafka assigns, whose varints have two and three bytes. With both, the
/// padding can have any size, including those that its own length varint skips as it grows.
const PADDING_TAGS: [u64; 2] = [10_000, 20_000];

#[derive(Debug, Default)]
pub(super) struct ShareFetchLayout {
    /// `None` before the array of topics.
    remaining_topics: Option<u64>,
    /// `None` between topics.
    remaining_partitions: Option<u64>,
    is_after_records: bool,
}

impl ShareFetchLayout {
    pub(super) fn is_finished(&self) -> bool {
        self.remaining_topics == Some(0) && self.remaining_partitions.is_none()
    }

    /// Reads the fields up to the next topic, partition or records, and returns the size of those
    /// records.
    pub(super) fn read_section(
        &mut self,
        fields: &mut MessageFieldReader<'_>,
    ) -> Result<Option<usize>, WireFormatError> {
        match (self.remaining_partitions, self.remaining_topics) {
            (Some(partition_count @ 1..), _) if self.is_after_records => {
                for _ in 0..fields.read_array_length()? {
                    // The first offset, last offset and delivery count of acquired records.
                    fields.cursor.read_bytes(18)?;
                    fields.skip_tagged_fields()?;
                }
                fields.skip_tagged_fields()?;
                self.remaining_partitions = Some(partition_count - 1);
                self.is_after_records = false;
            }
            (Some(1..), _) => {
                let _partition_index = fields.cursor.read_i32()?;
                // The errors of the fetch and of the acknowledgement.
                skip_error_fields(fields)?;
                skip_error_fields(fields)?;
                let _leader_id_and_epoch = fields.cursor.read_bytes(8)?;
                fields.skip_tagged_fields()?;
                let record_bytes = fields.read_length()?.max(0) as usize;
                self.is_after_records = true;
                return Ok(Some(record_bytes));
            }
            (Some(0), _) => {
                fields.skip_tagged_fields()?;
                self.remaining_partitions = None;
            }
            (None, Some(topic_count @ 1..)) => {
                let _topic_id = fields.cursor.read_bytes(16)?;
                self.remaining_partitions = Some(fields.read_array_length()?);
                self.remaining_topics = Some(topic_count - 1);
            }
            (None, Some(0)) => return Ok(None),
            (None, None) => {
                fields.cursor.read_bytes(RESPONSE_PREFIX_SIZE)?;
                fields.skip_tagged_fields()?;
                let _throttle_time = fields.cursor.read_i32()?;
                skip_error_fields(fields)?;
                let _acquisition_lock_timeout = fields.cursor.read_i32()?;
                self.remaining_topics = Some(fields.read_array_length()?);
            }
        }
        Ok(Some(0))
    }
}

fn skip_error_fields(fields: &mut MessageFieldReader<'_>) -> Result<(), WireFormatError> {
    let _error_code = fields.cursor.read_i16()?;
    fields.read_string().map(drop)
}

/// Returns `len` bytes that end a response with no node endpoints and one tagged field of zeros.
pub(super) fn build_padded_tail(len: usize) -> Result<Vec<u8>, WireFormatError> {
    // The fields before the zeros take 5 to 10 bytes.
    for zero_count in len.saturating_sub(10)..len {
        for tag in PADDING_TAGS {
            // The compact length of an empty array, and the number of tagged fields.
            let mut tail = vec![1, 1];
            write_unsigned_varint(&mut tail, tag);
            write_unsigned_varint(&mut tail, zero_count as u64);
            if tail.len() + zero_count == len {
                tail.resize(len, 0);
                return Ok(tail);
            }
        }
    }
    Err(WireFormatError("the node endpoints are truncated"))
}
