//! Validates a record batch, given a topic's policy and the available registry lookup results.
//!
//! Nothing here blocks. When a lookup result is not cached, `BatchValidationResult::pending_queries` lists
//! the lookups to run, and the caller validates the batch again after they complete.

mod batch_context;
mod bounded_counter;
mod bulk;
mod candidates;
mod dependencies;
mod lookup;
mod lookup_session;
mod pacing;
mod part_validator;
mod payload;
mod registered_schema;
mod rejection;
mod resolver;
mod result;
mod schema_cache;
mod subject_report;
mod subjects;

use std::sync::Arc;

pub use bounded_counter::BoundedCounter;
pub(crate) use lookup::MAX_LISTED_QUERIES;
pub use lookup::{
    LATEST_VERSION, LookupFreshness, LookupResult, RegistryFeature, RegistryQuery, RegistryView,
    SubjectInfo,
};
pub use pacing::{BatchProgress, ValidationInterruption, ValidationPacer};
pub use payload::BufferTooSmall;
pub use registered_schema::{RegisteredSchema, SchemaReference, SubjectVersion};
pub use result::{BatchValidationResult, Violation, ViolationReason};
pub use subject_report::{ReportedSubject, ReportedVersion, SubjectReport};

use crate::config::LimitsConfig;
use crate::config::policy_set::Policy;
use crate::protocol::wire::batch::{BatchError, RecordBatch};
use crate::schema::framing::{RecordHeaderIterator, RecordPart};
use crate::schema::work::{self, WorkAllowanceGuard};
use batch_context::BatchValidationContext;
use pacing::{BatchCheckpoint, PACING_INTERVAL_STEPS, RECORD_STEPS, UnlimitedPacer};
use part_validator::RecordPartValidator;
use payload::ScratchBuffer;

/// Validates one topic's records against its policy, and caches the schemas resolved so far. Each
/// connection has its own instance, so a valid record touches no shared state.
#[derive(Debug)]
pub struct TopicValidator {
    topic: Arc<str>,
    policy: Arc<Policy>,
    limits: LimitsConfig,
    key_validator: Option<RecordPartValidator>,
    value_validator: Option<RecordPartValidator>,
}

impl TopicValidator {
    pub fn new(topic: Arc<str>, policy: Arc<Policy>, limits: LimitsConfig) -> Self {
        Self {
            key_validator: policy.key.clone().map(|part_policy| {
                RecordPartValidator::new(RecordPart::Key, part_policy, limits.depth)
            }),
            value_validator: policy.value.clone().map(|part_policy| {
                RecordPartValidator::new(RecordPart::Value, part_policy, limits.depth)
            }),
            topic,
            policy,
            limits,
        }
    }

    pub fn topic(&self) -> &Arc<str> {
        &self.topic
    }

    pub fn limits(&self) -> LimitsConfig {
        self.limits
    }

    pub fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    /// Validates the records of one partition of a Produce request, decompressing into `scratch`.
    pub fn validate_batch(
        &mut self,
        records: Option<&[u8]>,
        scratch: &mut [u8],
        registry: &impl RegistryView,
    ) -> Result<BatchValidationResult, BufferTooSmall> {
        let mut progress = BatchProgress::default();
        self.resume_batch(
            records,
            scratch,
            registry,
            &mut progress,
            &mut UnlimitedPacer,
        )
        .map_err(|_| BufferTooSmall)
    }

    /// Like [`Self::validate_batch`], but starts at `progress`, and stops where `pacer` requires.
    /// After an interruption, call it again with the same `records` and `progress`.
    pub fn resume_batch(
        &mut self,
        records: Option<&[u8]>,
        scratch: &mut [u8],
        registry: &impl RegistryView,
        progress: &mut BatchProgress,
        pacer: &mut dyn ValidationPacer,
    ) -> Result<BatchValidationResult, ValidationInterruption> {
        let limit_bytes = self.limits.decompressed_batch;
        let capacity = scratch.len().min(limit_bytes);
        match self.validate_records(records, &mut scratch[..capacity], registry, progress, pacer) {
            Ok(outcome) => outcome,
            Err(BatchError::BufferTooSmall) if capacity < limit_bytes => {
                Err(ValidationInterruption::BufferTooSmall)
            }
            Err(error) => Ok(BatchValidationResult::from_batch_error(
                &self.topic,
                error,
                limit_bytes,
            )),
        }
    }

    /// Validates one record that has already been extracted from its batch.
    pub fn validate_unbatched_record<'r>(
        &mut self,
        (key, value): (Option<&'r [u8]>, Option<&'r [u8]>),
        headers: impl RecordHeaderIterator<'r>,
        scratch: &mut [u8],
        registry: &impl RegistryView,
    ) -> BatchValidationResult {
        let mut scratch_buffer = ScratchBuffer {
            bytes: scratch,
            used_bytes: 0,
        };
        let mut context = BatchValidationContext::new(&self.topic, registry);
        for (validator, bytes) in [
            (&mut self.key_validator, key),
            (&mut self.value_validator, value),
        ] {
            if let Some(validator) = validator
                && let Err(error) = validator.validate_part(
                    bytes,
                    headers.clone(),
                    &mut scratch_buffer,
                    &mut context,
                )
            {
                let limit_bytes = self.limits.decompressed_batch;
                return BatchValidationResult::from_batch_error(
                    &self.topic,
                    error.into(),
                    limit_bytes,
                );
            }
        }
        context.result.record_count = 1;
        context.result
    }

    /// Evicts each resolved schema that depends on a lookup result which has since changed.
    pub fn evict_stale_schemas(&mut self, registry: &impl RegistryView) {
        self.key_validator
            .iter_mut()
            .chain(&mut self.value_validator)
            .for_each(|validator| validator.evict_stale_schemas(registry));
    }

    /// The approximate heap memory in bytes, without the compiled schemas, which are shared.
    pub fn estimate_heap_bytes(&self) -> usize {
        let validators = self.key_validator.iter().chain(&self.value_validator);
        validators
            .map(RecordPartValidator::estimate_heap_bytes)
            .sum()
    }

    fn validate_records(
        &mut self,
        records: Option<&[u8]>,
        scratch: &mut [u8],
        registry: &impl RegistryView,
        progress: &mut BatchProgress,
        pacer: &mut dyn ValidationPacer,
    ) -> Result<Result<BatchValidationResult, ValidationInterruption>, BatchError> {
        let capacity = scratch.len();
        let (mut records, unused_scratch) = RecordBatch::parse(records)?.read_records(scratch)?;
        let mut scratch_buffer = ScratchBuffer {
            bytes: unused_scratch,
            used_bytes: 0,
        };
        let mut context = BatchValidationContext::new(&self.topic, registry);
        context.result.uncompressed_bytes = records.remaining_bytes().len();
        context.result.record_count = records.remaining_count();
        if let Some(checkpoint) = progress.0.take() {
            context.result = checkpoint.result;
            scratch_buffer.used_bytes = checkpoint.used_scratch_bytes;
            for _ in 0..checkpoint.next_record_index {
                records.read()?;
            }
        }
        pacer.start_records();
        let mut allowance = pacer.get_allowance();
        // A record with a shortage has used all its steps, and must end the pacing interval.
        allowance.steps = allowance.steps.max(PACING_INTERVAL_STEPS);
        let allowance = WorkAllowanceGuard::new(allowance);
        let (mut records_until_bulk, mut unpaced_steps) = (0, 0);
        loop {
            if records_until_bulk == 0 {
                bulk::validate_records_in_bulk(
                    self.key_validator.as_ref(),
                    self.value_validator.as_ref(),
                    &mut records,
                );
                records_until_bulk = bulk::MAX_CHUNK_RECORDS;
            }
            records_until_bulk -= 1;
            let Some(record) = records.read()? else {
                break;
            };
            context.record_index = record.index;
            let used_scratch_bytes = scratch_buffer.used_bytes;
            if let Some(key_validator) = &mut self.key_validator {
                key_validator.validate_part(
                    record.key,
                    record.headers,
                    &mut scratch_buffer,
                    &mut context,
                )?;
            }
            if let Some(value_validator) = &mut self.value_validator {
                value_validator.validate_part(
                    record.value,
                    record.headers,
                    &mut scratch_buffer,
                    &mut context,
                )?;
            }
            unpaced_steps += RECORD_STEPS + allowance.finish_record();
            if unpaced_steps < PACING_INTERVAL_STEPS {
                continue;
            }
            unpaced_steps = 0;
            let (interruption, next_record_index, used_scratch_bytes) = match work::get_shortage() {
                Some(shortage) => (
                    ValidationInterruption::Shortage(shortage),
                    record.index,
                    used_scratch_bytes,
                ),
                None if records.remaining_count() > 0 && pacer.should_pause(&context.result) => (
                    ValidationInterruption::Paused,
                    record.index + 1,
                    scratch_buffer.used_bytes,
                ),
                None => continue,
            };
            progress.0 = Some(Box::new(BatchCheckpoint {
                next_record_index,
                used_scratch_bytes,
                result: context.result,
            }));
            return Ok(Err(interruption));
        }
        context.result.uncompressed_bytes += scratch_buffer.used_bytes;
        context.result.decompressed_bytes =
            capacity - scratch_buffer.bytes.len() + scratch_buffer.used_bytes;
        Ok(Ok(context.result))
    }
}
