//! The result of validating a batch, and the violation messages that producers and operators see.

use std::sync::Arc;

use bytesize::ByteSize;

use super::bounded_counter::BoundedCounter;
use super::lookup::RegistryQuery;
use crate::protocol::wire::batch::BatchError;
use crate::schema::ValidationError;
use crate::schema::framing::{FramingError, RecordPart};

/// The maximum number of invalid records per batch that get a message. The others are listed by
/// index only.
const MAX_MESSAGES: usize = 1000;
/// The maximum number of distinct (reason, field) pairs in `BatchValidationResult::overflow_counts`.
const MAX_OVERFLOW_KINDS: usize = 256;
/// Separates the location from the description in a violation's message.
const LOCATION_SEPARATOR: &str = ": ";

/// The result of validating one batch. The batch is valid if it has no violations and no pending
/// queries.
#[derive(Clone, Debug, Default)]
pub struct BatchValidationResult {
    pub record_count: u32,
    /// Size of the records after decompression.
    pub uncompressed_bytes: usize,
    /// The part of `uncompressed_bytes` that a decompressor wrote to the scratch buffer.
    pub decompressed_bytes: usize,
    /// The first `MAX_MESSAGES` invalid records in order, or the single error of an unreadable
    /// batch.
    pub violations: Vec<Violation>,
    /// The invalid records beyond `MAX_MESSAGES`: the first violation and the count for each
    /// (reason, field) pair.
    pub overflow_counts: BoundedCounter<Violation, MAX_OVERFLOW_KINDS>,
    /// Every invalid record, by ascending index.
    pub invalid_records: Vec<(u32, ViolationReason)>,
    /// The batch's CRC is wrong. A retry by the producer may succeed.
    pub crc_mismatch: bool,
    /// The lookups that must complete before the remaining records can be validated.
    pub pending_queries: Vec<RegistryQuery>,
    /// The queries whose results caused a rejection.
    pub rejection_queries: Vec<RegistryQuery>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// `None` for an error that affects the whole batch.
    pub part: Option<RecordPart>,
    pub reason: ViolationReason,
    /// The path of the invalid field, or empty if the violation concerns no field.
    pub field: String,
    /// Names the location, the expected value and the schema. It never quotes a record's contents.
    pub message: String,
    /// The length of the location, with which `message` starts.
    location_len: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ViolationReason {
    NoSchemaId,
    UnknownSchema,
    WrongSubject,
    VersionNotAllowed,
    BadPayload,
    RuleFailed,
    NullNotAllowed,
    BadBatch,
    OverLimit,
}

/// An error in a key or value, before it is formatted as a message.
#[derive(Clone, Debug)]
pub(super) enum RecordPartError {
    Null,
    Framing(FramingError),
    /// A `SchemaRejection`, formatted once for all the records of a batch that use the schema.
    Schema(ViolationReason, Arc<str>),
    /// The error, and the label of the schema that was applied.
    Payload(Box<ValidationError>, Arc<str>),
    Rule(Box<ValidationError>, Arc<str>),
}

impl Violation {
    /// `location` and `description` are lists of segments. This is the hot path when many records
    /// are invalid, so it allocates the message once, at its final size.
    fn new(
        part: Option<RecordPart>,
        reason: ViolationReason,
        field: &str,
        location: &[&str],
        description: &[&str],
    ) -> Self {
        let iter_segments = || {
            location
                .iter()
                .chain(&[LOCATION_SEPARATOR])
                .chain(description)
                .copied()
        };
        let mut message = String::with_capacity(iter_segments().map(str::len).sum());
        message.extend(iter_segments());
        Self {
            part,
            reason,
            field: field.into(),
            message,
            location_len: location.iter().map(|segment| segment.len() as u32).sum(),
        }
    }

    /// The start of `message`: `<topic> <key|value>, record <index>`, or `<topic> batch`. Stored
    /// receipts hash it, so its format must never change.
    pub fn location(&self) -> &str {
        &self.message[..self.location_len as usize]
    }

    /// The part of `message` after the location.
    pub fn description(&self) -> &str {
        &self.message[self.location_len as usize + LOCATION_SEPARATOR.len()..]
    }
}

impl BatchValidationResult {
    /// The result for a batch whose records cannot be read.
    pub fn from_batch_error(topic: &str, error: BatchError, limit_bytes: usize) -> Self {
        let (reason, description) = match error {
            BatchError::BufferTooSmall => {
                let limit = ByteSize(limit_bytes as u64);
                let fix = "send smaller batches, or raise limits.decompressed_batch";
                (
                    ViolationReason::OverLimit,
                    format!("it decompresses to over {limit}; {fix}"),
                )
            }
            _ => (ViolationReason::BadBatch, error.to_string()),
        };
        Self {
            violations: vec![Violation::new(
                None,
                reason,
                "",
                &[topic, " batch"],
                &[&description],
            )],
            crc_mismatch: error == BatchError::ChecksumMismatch,
            ..Self::default()
        }
    }

    /// The approximate memory use in bytes.
    pub fn estimate_size_bytes(&self) -> usize {
        let violations = self.violations.iter().chain(
            self.overflow_counts
                .as_slice()
                .iter()
                .map(|(violation, _)| violation),
        );
        let violation_sizes = violations.map(|violation| {
            size_of_val(violation) + violation.message.len() + violation.field.len()
        });
        size_of_val(self.invalid_records.as_slice()) + violation_sizes.sum::<usize>()
    }

    /// Counts `violations` and `overflow_counts` together, by reason and field.
    pub(crate) fn count_by_kind(
        &self,
    ) -> BoundedCounter<&Violation, { MAX_MESSAGES + MAX_OVERFLOW_KINDS }> {
        let detailed = self.violations.iter().map(|violation| (violation, 1));
        let overflow = self
            .overflow_counts
            .as_slice()
            .iter()
            .map(|(first, count)| (first, *count));
        let mut counter = BoundedCounter::default();
        for (violation, count) in detailed.chain(overflow) {
            let is_same_kind =
                |first: &&Violation| first.has_kind(violation.reason, &violation.field);
            counter.add_count(count, is_same_kind, || violation);
        }
        counter
    }

    #[inline]
    pub fn is_valid(&self) -> bool {
        self.pending_queries.is_empty() && !self.has_violations()
    }

    pub fn has_violations(&self) -> bool {
        !self.violations.is_empty()
    }

    #[cold]
    pub(super) fn add_violation(
        &mut self,
        topic: &str,
        part: RecordPart,
        index: u32,
        error: &RecordPartError,
    ) {
        // A record whose key and value are both invalid counts once.
        if self
            .invalid_records
            .last()
            .is_some_and(|&(last_index, _)| last_index == index)
        {
            return;
        }
        let reason = error.get_reason();
        self.invalid_records.push((index, reason));
        let field = error.get_field_path();
        let build_violation = || error.to_violation(topic, part, index);
        if self.violations.len() < MAX_MESSAGES {
            return self.violations.push(build_violation());
        }
        let is_same_kind = |first: &Violation| first.has_kind(reason, field);
        self.overflow_counts
            .add_count(1, is_same_kind, build_violation);
    }
}

impl RecordPartError {
    fn get_field_path(&self) -> &str {
        match self {
            Self::Payload(error, _) | Self::Rule(error, _) => &error.path,
            Self::Null | Self::Framing(_) | Self::Schema(..) => "",
        }
    }

    fn to_violation(&self, topic: &str, part: RecordPart, index: u32) -> Violation {
        let index = index.to_string();
        let location = [topic, " ", part.name(), ", record ", &index];
        let (reason, field) = (self.get_reason(), self.get_field_path());
        let describe = |description: &[&str]| {
            Violation::new(Some(part), reason, field, &location, description)
        };
        match self {
            Self::Null => describe(&["null is not allowed on this topic"]),
            Self::Framing(error) => describe(&[&error.to_string()]),
            Self::Schema(_, message) => describe(&[message]),
            Self::Payload(error, label) | Self::Rule(error, label) => {
                describe(&[&error.path, ": ", &error.message, " (", label, ")"])
            }
        }
    }

    fn get_reason(&self) -> ViolationReason {
        match self {
            Self::Null => ViolationReason::NullNotAllowed,
            Self::Framing(_) => ViolationReason::NoSchemaId,
            Self::Schema(reason, _) => *reason,
            Self::Payload(error, _) | Self::Rule(error, _) if error.exceeds_limit => {
                ViolationReason::OverLimit
            }
            Self::Payload(..) => ViolationReason::BadPayload,
            Self::Rule(..) => ViolationReason::RuleFailed,
        }
    }
}

impl Violation {
    fn has_kind(&self, reason: ViolationReason, field: &str) -> bool {
        self.reason == reason && self.field == field
    }
}

impl ViolationReason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoSchemaId => "no_schema_id",
            Self::UnknownSchema => "unknown_schema",
            Self::WrongSubject => "wrong_subject",
            Self::VersionNotAllowed => "version_not_allowed",
            Self::BadPayload => "bad_payload",
            Self::RuleFailed => "rule_failed",
            Self::NullNotAllowed => "null_not_allowed",
            Self::BadBatch => "bad_batch",
            Self::OverLimit => "over_limit",
        }
    }
}
