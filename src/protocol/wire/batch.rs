//! Record batches (magic 2): parses the header, verifies the checksum and removes records.

use super::WireFormatError;
use super::codec::{CompressionCodec, DecompressError};
use super::cursor::ByteCursor;
use super::record::{Record, RecordReader};

const LENGTH_OFFSET: usize = 8;
/// The batch length field counts the bytes from this offset.
const LENGTH_COVERAGE_START: usize = 12;
const CRC_OFFSET: usize = 17;
/// The checksum covers all bytes from this offset.
const CRC_COVERAGE_START: usize = 21;
const LAST_OFFSET_DELTA_OFFSET: usize = 23;
const MAX_TIMESTAMP_OFFSET: usize = 35;
const RECORD_COUNT_OFFSET: usize = 57;
const HEADER_SIZE: usize = 61;

const CODEC_BITS: i16 = 0x07;
const TRANSACTIONAL_BIT: i16 = 0x10;
const CONTROL_BIT: i16 = 0x20;

/// The single batch of one partition in a Produce request. Only its framing has been verified;
/// [`RecordBatch::read_records`] verifies the rest.
#[derive(Clone, Copy, Debug)]
pub struct RecordBatch<'a> {
    pub sequence: Option<ProducerSequence>,
    bytes: &'a [u8],
    crc: u32,
    attributes: i16,
    last_offset_delta: i32,
    base_timestamp: i64,
    record_count: i32,
}

/// The position of a batch in an idempotent producer's sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerSequence {
    pub producer_id: i64,
    pub epoch: i16,
    pub base_sequence: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the checksum does not match, so the batch was corrupted in transit")]
    ChecksumMismatch,
    #[error("the decompressed records do not fit in the scratch buffer")]
    BufferTooSmall,
    #[error("the remaining records cannot be compressed with {0:?}")]
    CompressionFailed(CompressionCodec),
    #[error(transparent)]
    Malformed(#[from] WireFormatError),
}

impl From<DecompressError> for BatchError {
    fn from(error: DecompressError) -> Self {
        match error {
            DecompressError::BufferTooSmall => Self::BufferTooSmall,
            DecompressError::Malformed(malformed) => Self::Malformed(malformed),
        }
    }
}

impl<'a> RecordBatch<'a> {
    pub fn parse(records: Option<&'a [u8]>) -> Result<Self, WireFormatError> {
        let bytes = records.filter(|bytes| !bytes.is_empty());
        let bytes = bytes.ok_or(WireFormatError("the partition has no batch"))?;
        let mut cursor = ByteCursor(bytes);
        let _base_offset = cursor.read_i64()?;
        let length = cursor.read_i32()?;
        let _leader_epoch = cursor.read_i32()?;
        if cursor.read_u8()? != 2 {
            return Err(WireFormatError(
                "the message format is not magic 2; set the client to Kafka 0.11 or newer",
            ));
        }
        if usize::try_from(length) != Ok(bytes.len() - LENGTH_COVERAGE_START) {
            return Err(WireFormatError(
                "the partition does not hold exactly one batch",
            ));
        }
        let crc = u32::from_be_bytes(cursor.read_array()?);
        let attributes = cursor.read_i16()?;
        let last_offset_delta = cursor.read_i32()?;
        let base_timestamp = cursor.read_i64()?;
        let _max_timestamp = cursor.read_i64()?;
        let sequence = ProducerSequence {
            producer_id: cursor.read_i64()?,
            epoch: cursor.read_i16()?,
            base_sequence: cursor.read_i32()?,
        };
        Ok(Self {
            sequence: (sequence.producer_id >= 0).then_some(sequence),
            bytes,
            crc,
            attributes,
            last_offset_delta,
            base_timestamp,
            record_count: cursor.read_i32()?,
        })
    }

    /// Verifies the batch. Returns its records, decompressed into `scratch` if compressed, and the
    /// unused remainder of `scratch`.
    ///
    /// The checksum is verified first: the broker never receives a rejected batch, so corruption in
    /// transit would otherwise be reported as a schema violation.
    pub fn read_records(
        &self,
        scratch: &'a mut [u8],
    ) -> Result<(RecordReader<'a>, &'a mut [u8]), BatchError> {
        if crc_fast::crc32_iscsi(&self.bytes[CRC_COVERAGE_START..]) != self.crc {
            return Err(BatchError::ChecksumMismatch);
        }
        if self.attributes & CONTROL_BIT != 0 {
            return Err(WireFormatError("clients may not write control batches").into());
        }
        if self.record_count <= 0 || self.last_offset_delta != self.record_count - 1 {
            return Err(WireFormatError("the record count does not match the offset range").into());
        }
        let (body, unused) = self
            .parse_codec()?
            .decompress(&self.bytes[HEADER_SIZE..], scratch)?;
        Ok((RecordReader::new(body, self.record_count as u32), unused))
    }

    /// Builds a batch with the same codec that omits the records at `removed_indexes`, which must
    /// ascend. Returns `None` if all records are removed.
    pub fn remove_records(
        &self,
        removed_indexes: impl Iterator<Item = u32>,
        scratch: &'a mut [u8],
    ) -> Result<Option<Vec<u8>>, BatchError> {
        let mut removed_indexes = removed_indexes.peekable();
        let (mut records, _) = self.read_records(scratch)?;
        let mut body = Vec::new();
        let mut retained_count = 0i32;
        let mut max_timestamp = i64::MIN;
        while let Some(record) = records.read()? {
            if removed_indexes.next_if_eq(&record.index).is_none() {
                record.write(retained_count, &mut body);
                retained_count += 1;
                max_timestamp = max_timestamp.max(self.compute_timestamp(&record));
            }
        }
        if retained_count == 0 {
            return Ok(None);
        }
        let mut batch = self.bytes[..HEADER_SIZE].to_vec();
        let codec = self.parse_codec()?;
        codec
            .compress(&body, &mut batch)
            .map_err(|_| BatchError::CompressionFailed(codec))?;
        let length = (batch.len() - LENGTH_COVERAGE_START) as i32;
        write_batch_header_field(&mut batch, LENGTH_OFFSET, length.to_be_bytes());
        write_batch_header_field(
            &mut batch,
            LAST_OFFSET_DELTA_OFFSET,
            (retained_count - 1).to_be_bytes(),
        );
        write_batch_header_field(
            &mut batch,
            MAX_TIMESTAMP_OFFSET,
            max_timestamp.to_be_bytes(),
        );
        write_batch_header_field(
            &mut batch,
            RECORD_COUNT_OFFSET,
            retained_count.to_be_bytes(),
        );
        let crc = crc_fast::crc32_iscsi(&batch[CRC_COVERAGE_START..]);
        write_batch_header_field(&mut batch, CRC_OFFSET, crc.to_be_bytes());
        Ok(Some(batch))
    }

    pub fn compute_timestamp(&self, record: &Record<'_>) -> i64 {
        self.base_timestamp.wrapping_add(record.timestamp_delta)
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL_BIT != 0
    }

    fn parse_codec(&self) -> Result<CompressionCodec, WireFormatError> {
        CompressionCodec::from_id(self.attributes & CODEC_BITS)
    }
}

fn write_batch_header_field<const N: usize>(batch: &mut [u8], offset: usize, field: [u8; N]) {
    batch[offset..offset + N].copy_from_slice(&field);
}
