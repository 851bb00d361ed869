//! Zero-copy reader for the records in a batch.

use super::WireFormatError;
use super::cursor::{ByteCursor, write_signed_varint};

/// A reader over the decompressed body of a batch.
#[derive(Clone, Debug)]
pub struct RecordReader<'a> {
    cursor: ByteCursor<'a>,
    next_index: u32,
    record_count: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub index: u32,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: RecordHeaderIter<'a>,
    pub(super) timestamp_delta: i64,
    attributes: u8,
    /// The encoded key, value and headers.
    contents: &'a [u8],
}

/// A record's headers as `(key, value)`, in order and including duplicates.
#[derive(Clone, Copy, Debug)]
pub struct RecordHeaderIter<'a>(ByteCursor<'a>);

impl<'a> RecordReader<'a> {
    pub(super) fn new(body: &'a [u8], record_count: u32) -> Self {
        Self {
            cursor: ByteCursor(body),
            next_index: 0,
            record_count,
        }
    }

    /// The bytes not yet read.
    pub fn remaining_bytes(&self) -> &'a [u8] {
        self.cursor.0
    }

    /// The number of unread records, according to the batch's record count.
    pub fn remaining_count(&self) -> u32 {
        self.record_count - self.next_index
    }

    /// Reads the next record. `None` means that the body ended exactly after the declared number of
    /// records.
    #[inline(always)]
    pub fn read(&mut self) -> Result<Option<Record<'a>>, WireFormatError> {
        if self.next_index == self.record_count {
            self.cursor.expect_end("bytes follow the last record")?;
            return Ok(None);
        }
        let fields = self.cursor.read_varint_bytes()?;
        let mut fields =
            ByteCursor(fields.ok_or(WireFormatError("a record's length is negative"))?);
        let attributes = fields.read_u8()?;
        let timestamp_delta = fields.read_signed_varint::<64>()?;
        let index = self.next_index;
        if fields.read_unsigned_varint::<32>()? != 2 * u64::from(index) {
            return Err(WireFormatError(
                "the records' offsets do not count up from 0",
            ));
        }
        let contents = fields.0;
        let key = fields.read_varint_bytes()?;
        let value = fields.read_varint_bytes()?;
        let headers = match fields.0 {
            [0] => RecordHeaderIter(ByteCursor(&[])),
            _ => RecordHeaderIter::parse(fields)?,
        };
        self.next_index += 1;
        Ok(Some(Record {
            index,
            key,
            value,
            headers,
            timestamp_delta,
            attributes,
            contents,
        }))
    }
}

impl Record<'_> {
    /// Appends this record to `output`, encoded with `offset_delta` for a new batch.
    pub(super) fn write(&self, offset_delta: i32, output: &mut Vec<u8>) {
        let mut prefix = vec![self.attributes];
        write_signed_varint(&mut prefix, self.timestamp_delta);
        write_signed_varint(&mut prefix, offset_delta.into());
        write_signed_varint(output, (prefix.len() + self.contents.len()) as i64);
        output.extend_from_slice(&prefix);
        output.extend_from_slice(self.contents);
    }
}

impl<'a> RecordHeaderIter<'a> {
    /// `fields` must hold a count, and exactly that many headers.
    #[inline(never)]
    fn parse(mut fields: ByteCursor<'a>) -> Result<Self, WireFormatError> {
        let header_count = u64::try_from(fields.read_signed_varint::<32>()?);
        let headers = Self(fields);
        for _ in 0..header_count.map_err(|_| WireFormatError("a header count is negative"))? {
            verify_header_key(read_record_header(&mut fields)?.0)?;
        }
        fields.expect_end("a record is longer than its fields")?;
        Ok(headers)
    }
}

type Header<'a> = (&'a [u8], Option<&'a [u8]>);

#[inline]
fn read_record_header<'a>(cursor: &mut ByteCursor<'a>) -> Result<Header<'a>, WireFormatError> {
    let key = cursor
        .read_varint_bytes()?
        .ok_or(WireFormatError("a header key is null"))?;
    Ok((key, cursor.read_varint_bytes()?))
}

/// Rejects a `key` that is not UTF-8 or contains a NUL. Java replaces invalid UTF-8. librdkafka
/// exposes a key as a C string, so a key with a NUL could be treated as an ordinary header here and
/// reach a consumer as a schema-id header.
#[inline]
fn verify_header_key(key: &[u8]) -> Result<(), WireFormatError> {
    // With no early exit the loop is vectorised.
    let is_non_nul_ascii = key
        .iter()
        .fold(true, |all_match, &byte| all_match & (byte as i8 > 0));
    match is_non_nul_ascii || !key.contains(&0) && str::from_utf8(key).is_ok() {
        true => Ok(()),
        false => Err(WireFormatError("a header key is not UTF-8, or holds a NUL")),
    }
}

impl<'a> Iterator for RecordHeaderIter<'a> {
    type Item = Header<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.0.0.is_empty() {
            return None;
        }
        read_record_header(&mut self.0).ok()
    }

    #[inline(always)]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, Some(self.0.0.len()))
    }
}
