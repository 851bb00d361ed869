//! The bulk fast path: validates consecutive records that use the same schemas as the previous
//! record.
//!
//! That applies to nearly every record, and validating their payloads in chunks is faster. A chunk
//! is only ever accepted as a whole. If any record in it fails, its records are validated
//! individually.

use super::part_validator::RecordPartValidator;
use crate::protocol::wire::record::{Record, RecordReader};
use crate::schema::framing::{self, FramingDialect, RecordPart, SchemaId, SchemaIdLocation};
use crate::schema::{PayloadSpan, Schema, ValidationOptions};

/// The maximum number of records in a chunk.
pub(super) const MAX_CHUNK_RECORDS: u32 = 64;
/// Fewer records than this are faster to validate individually.
const MIN_CHUNK_RECORDS: u32 = 4;

/// The schema expected of a key or value, which is valid if it has the prefix for `schema_id` and a
/// valid payload.
struct FastPathSchema<'a> {
    part: RecordPart,
    schema_id: u32,
    /// Whether a null key or value is valid.
    allow_null: bool,
    schema: &'a Schema,
    options: ValidationOptions,
}

enum FastPath<'a> {
    NonNull,
    Schema(FastPathSchema<'a>),
}

/// Advances `records` past every chunk that the fast path accepts, and stops at the first other
/// one.
pub(super) fn validate_records_in_bulk<'r>(
    key_validator: Option<&RecordPartValidator>,
    value_validator: Option<&RecordPartValidator>,
    records: &mut RecordReader<'r>,
) {
    if records.remaining_count() < MIN_CHUNK_RECORDS {
        return;
    }
    let (key_path, value_path) = (
        key_validator.map(FastPath::new),
        value_validator.map(FastPath::new),
    );
    let mut spans = [PayloadSpan::default(); MAX_CHUNK_RECORDS as usize];
    let mut validate_next_chunk = |records: &RecordReader<'r>| {
        let mut remaining_records = None;
        if let Some(key_path) = &key_path {
            remaining_records = Some(key_path.as_ref()?.validate_chunk(
                records,
                &mut spans,
                |record| record.key,
            )?);
        }
        if let Some(value_path) = &value_path {
            remaining_records = Some(value_path.as_ref()?.validate_chunk(
                records,
                &mut spans,
                |record| record.value,
            )?);
        }
        remaining_records
    };
    while records.remaining_count() >= MIN_CHUNK_RECORDS
        && let Some(remaining_records) = validate_next_chunk(records)
    {
        *records = remaining_records;
    }
}

impl<'a> FastPath<'a> {
    fn new(validator: &'a RecordPartValidator) -> Option<Self> {
        match validator.uses_schema() {
            true => FastPathSchema::from_validator(validator).map(Self::Schema),
            false => Some(Self::NonNull),
        }
    }

    /// See [`FastPathSchema::validate_chunk`].
    fn validate_chunk<'r>(
        &self,
        records: &RecordReader<'r>,
        spans: &mut [PayloadSpan; MAX_CHUNK_RECORDS as usize],
        select_part: impl Fn(&Record<'r>) -> Option<&'r [u8]>,
    ) -> Option<RecordReader<'r>> {
        if let Self::Schema(schema) = self {
            return schema.validate_chunk(records, spans, select_part);
        }
        let mut records = records.clone();
        for _ in 0..records.remaining_count().min(MAX_CHUNK_RECORDS) {
            select_part(&records.read().ok()??)?;
        }
        Some(records)
    }
}

impl<'a> FastPathSchema<'a> {
    /// The schema of the previous record of `validator`, if it is eligible for the fast path.
    fn from_validator(validator: &'a RecordPartValidator) -> Option<Self> {
        let resolved = validator.schemas.get_last_used()?;
        let SchemaId::Number(id) = resolved.key.id else {
            return None;
        };
        let fast_path = Self {
            part: validator.part,
            schema_id: id,
            allow_null: validator.policy.allow_null,
            schema: resolved.schema.as_deref()?,
            options: validator.build_options(resolved.leniency?),
        };
        let has_id_prefix = validator.policy.dialect == FramingDialect::Confluent
            && matches!(
                validator.policy.id_location,
                Some(SchemaIdLocation::Prefix | SchemaIdLocation::Any)
            );
        let needs_only_payload = resolved.label.is_some() && resolved.rules.is_empty();
        (has_id_prefix
            && needs_only_payload
            && fast_path
                .schema
                .supports_bulk_validation(&fast_path.options))
        .then_some(fast_path)
    }

    /// Returns the records after the next chunk if the key or value that `select_part` returns is
    /// valid for every record in the chunk.
    #[inline(never)]
    fn validate_chunk<'r>(
        &self,
        records: &RecordReader<'r>,
        spans: &mut [PayloadSpan; MAX_CHUNK_RECORDS as usize],
        select_part: impl Fn(&Record<'r>) -> Option<&'r [u8]>,
    ) -> Option<RecordReader<'r>> {
        let (mut records, bytes, mut span_count) = (records.clone(), records.remaining_bytes(), 0);
        for _ in 0..records.remaining_count().min(MAX_CHUNK_RECORDS) {
            let record = records.read().ok()??;
            match select_part(&record) {
                Some(framed) => {
                    let body = framing::strip_id_prefix(
                        self.schema_id,
                        self.part,
                        framed,
                        record.headers,
                    )?;
                    *spans.get_mut(span_count)? = PayloadSpan::new(bytes, body)?;
                    span_count += 1;
                }
                None if self.allow_null => {}
                None => return None,
            }
        }
        let is_valid = (self.schema).are_all_valid(bytes, &mut spans[..span_count], &self.options);
        is_valid.then_some(records)
    }
}
