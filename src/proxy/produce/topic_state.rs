//! One connection's validation state for one topic.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::inline::{self, InlinePacer, MAX_INLINE_BYTES, MAX_INLINE_DURATION};
use super::offload::OffloadJobRequirements;
use crate::dead_letter::writer::RejectedBatch;
use crate::protocol::wire::batch::{BatchError, RecordBatch};
use crate::protocol::wire::produce::ProducePartition;
use crate::proxy::server_state::ProxyServer;
use crate::proxy::settings::ProxySettings;
use crate::registry::{LookupContext, RejectionLookupCache};
use crate::schema::work::AllowanceShortage;
use crate::telemetry::{ClientIdentity, DeadLetterOutcome, TopicTelemetry};
use crate::validation::{
    BatchProgress, BatchValidationResult, TopicValidator, ValidationInterruption, ValidationPacer,
};

/// How long a connection uses its cache of accepted schemas before revalidating it.
const REVALIDATION_INTERVAL: Duration = Duration::from_secs(1);
/// A larger batch is rebuilt off the event loop, because compression is slow.
const MAX_INLINE_REBUILD_BYTES: usize = 32 << 10;

pub(super) struct TopicValidationState {
    pub(super) validator: TopicValidator,
    pub(super) telemetry: TopicTelemetry,
    pub(super) rejection_cache: RejectionLookupCache,
    revalidate_at: Instant,
    /// The decompressed size of the previous batch, as an estimate for the next.
    estimated_batch_bytes: usize,
    /// A larger batch is offloaded without an attempt on the event loop. It is lower after a costly
    /// batch, since the next one is probably similar.
    max_inline_bytes: usize,
}

/// A batch whose validation has to continue off the event loop.
#[derive(Default)]
pub(super) struct UnfinishedBatch {
    progress: BatchProgress,
    interruption: Option<ValidationInterruption>,
    /// The time spent on the event loop.
    pub(super) inline_duration: Duration,
}

impl TopicValidationState {
    /// Returns `None` for a topic whose records are forwarded without validation.
    pub(super) fn new(
        server: &ProxyServer,
        settings: &ProxySettings,
        name: Arc<str>,
    ) -> Option<Box<Self>> {
        let policy = settings.policies.find_policy(&name)?;
        let telemetry = server.telemetry.get_topic_telemetry(&name);
        policy.validates_records().then(|| {
            Box::new(Self {
                telemetry,
                validator: TopicValidator::new(name, policy.clone(), settings.limits),
                rejection_cache: RejectionLookupCache::default(),
                revalidate_at: Instant::now() + REVALIDATION_INTERVAL,
                estimated_batch_bytes: 0,
                max_inline_bytes: MAX_INLINE_BYTES,
            })
        })
    }

    pub(super) fn estimate_size_bytes(&self) -> usize {
        size_of::<Self>() + self.validator.estimate_heap_bytes()
    }

    pub(super) async fn validate_batch(
        &mut self,
        server: &ProxyServer,
        records: Option<&[u8]>,
        lookups: &LookupContext,
    ) -> BatchValidationResult {
        match self.try_validate_inline(server, records, lookups) {
            Ok((result, _)) => result,
            Err(batch) => self.finish_batch(server, records, lookups, batch).await,
        }
    }

    /// Returns the result, and the time that it took.
    #[inline]
    pub(super) fn try_validate_inline(
        &mut self,
        server: &ProxyServer,
        records: Option<&[u8]>,
        lookups: &LookupContext,
    ) -> Result<(BatchValidationResult, Duration), UnfinishedBatch> {
        if records.map_or(0, <[u8]>::len) > self.max_inline_bytes
            || self.estimated_batch_bytes > MAX_INLINE_BYTES
        {
            return Err(UnfinishedBatch::default());
        }
        let (start_time, mut progress) = (Instant::now(), BatchProgress::default());
        self.revalidate_schemas(start_time, lookups);
        let outcome = inline::run_with_scratch(|scratch| {
            let pacer = &mut InlinePacer { start_time };
            self.resume_batch(records, scratch, lookups, &mut progress, pacer)
        });
        let inline_duration = start_time.elapsed();
        match outcome {
            Ok(result) => {
                self.record_result(server, lookups, &result, inline_duration);
                Ok((result, inline_duration))
            }
            Err(interruption) => Err(UnfinishedBatch {
                progress,
                interruption: Some(interruption),
                inline_duration,
            }),
        }
    }

    /// Validates the rest of `batch` off the event loop.
    pub(super) async fn finish_batch(
        &mut self,
        server: &ProxyServer,
        records: Option<&[u8]>,
        lookups: &LookupContext,
        mut batch: UnfinishedBatch,
    ) -> BatchValidationResult {
        let max_bytes = self.validator.limits().decompressed_batch;
        let mut requirements = OffloadJobRequirements::new(self.estimated_batch_bytes, max_bytes);
        // The steps of the event loop's allowance say nothing about those of a queue.
        match batch.interruption {
            None | Some(ValidationInterruption::Shortage(AllowanceShortage::Steps)) => {}
            Some(interruption) => requirements.raise_for(interruption),
        }
        self.revalidate_schemas(Instant::now(), lookups);
        let mut offloaded_duration = Duration::ZERO;
        let job = server.offload.run_job(requirements, |scratch, pacer| {
            let start_time = Instant::now();
            let outcome = self.resume_batch(records, scratch, lookups, &mut batch.progress, pacer);
            offloaded_duration += start_time.elapsed();
            outcome
        });
        let result = job.await;
        self.max_inline_bytes = match offloaded_duration > MAX_INLINE_DURATION {
            true => (records.map_or(0, <[u8]>::len) / 2).min(MAX_INLINE_BYTES),
            false => MAX_INLINE_BYTES,
        };
        self.record_result(
            server,
            lookups,
            &result,
            batch.inline_duration + offloaded_duration,
        );
        result
    }

    #[inline]
    fn revalidate_schemas(&mut self, now: Instant, lookups: &LookupContext) {
        if now > self.revalidate_at {
            self.revalidate_at = now + REVALIDATION_INTERVAL;
            self.validator
                .evict_stale_schemas(&lookups.as_view(&self.rejection_cache));
        }
    }

    fn resume_batch(
        &mut self,
        records: Option<&[u8]>,
        scratch: &mut [u8],
        lookups: &LookupContext,
        progress: &mut BatchProgress,
        pacer: &mut dyn ValidationPacer,
    ) -> Result<BatchValidationResult, ValidationInterruption> {
        let registry_view = lookups.as_view(&self.rejection_cache);
        self.validator
            .resume_batch(records, scratch, &registry_view, progress, pacer)
    }

    #[inline]
    fn record_result(
        &mut self,
        server: &ProxyServer,
        lookups: &LookupContext,
        result: &BatchValidationResult,
        duration: Duration,
    ) {
        (server.telemetry.metrics.check_seconds).observe(duration.as_secs_f64());
        self.estimated_batch_bytes = result.decompressed_bytes;
        if !result.rejection_queries.is_empty() {
            self.rejection_cache
                .record_rejection(lookups, &result.rejection_queries);
        }
    }

    /// Returns the batch without its invalid records, or `None` if it has no valid record or cannot
    /// be parsed.
    pub(super) async fn remove_invalid_records(
        &self,
        server: &ProxyServer,
        partition: &ProducePartition<'_>,
        result: &BatchValidationResult,
    ) -> Result<Option<Bytes>, BatchError> {
        if result.invalid_records.len() == result.record_count as usize {
            return Ok(None);
        }
        let (batch, max_bytes) = (
            RecordBatch::parse(partition.records)?,
            self.validator.limits().decompressed_batch,
        );
        let rebuild = |scratch: &mut [u8]| {
            let can_grow = scratch.len() < max_bytes;
            match batch.remove_records(
                result.invalid_records.iter().map(|&(index, _)| index),
                scratch,
            ) {
                Err(BatchError::BufferTooSmall) if can_grow => {
                    Err(ValidationInterruption::BufferTooSmall)
                }
                rebuilt => Ok(rebuilt),
            }
        };
        let size_bytes = result.uncompressed_bytes;
        let inline_outcome =
            (size_bytes <= MAX_INLINE_REBUILD_BYTES).then(|| inline::run_with_scratch(rebuild));
        let rebuilt = match inline_outcome {
            Some(Ok(rebuilt)) => rebuilt,
            _ => {
                let mut requirements =
                    OffloadJobRequirements::new(result.decompressed_bytes, max_bytes);
                // The remaining records, before and after their compression.
                let min_bytes = size_bytes.saturating_mul(2);
                requirements.raise_for(ValidationInterruption::Shortage(
                    AllowanceShortage::Memory { min_bytes },
                ));
                let job = (server.offload).run_job(requirements, |scratch, _| rebuild(scratch));
                job.await
            }
        };
        Ok(rebuilt?.map(Bytes::from))
    }

    /// Copies a rejected batch for its dead-letter topic. Returns `None` if the policy has no such
    /// topic, or no memory is available.
    pub(super) fn copy_rejected_batch(
        &self,
        server: &ProxyServer,
        partition: &ProducePartition<'_>,
        result: &BatchValidationResult,
        client: ClientIdentity,
        acks: i16,
    ) -> Option<Box<RejectedBatch>> {
        let topic = self.validator.topic();
        let dead_letter_topic = self
            .validator
            .policy()
            .dead_letter
            .as_ref()?
            .format_name(topic);
        // A batch that cannot be parsed has no records to copy.
        let batch = partition.records.filter(|_| result.record_count > 0)?;
        let Some(lease) = server
            .budget
            .deferred
            .try_lease_low_priority(batch.len() + result.estimate_size_bytes())
        else {
            let record_count = RejectedBatch::count_dead_letters(result, acks == 0);
            server
                .telemetry
                .record_dead_letters(topic, DeadLetterOutcome::Dropped, record_count);
            return None;
        };
        Some(Box::new(RejectedBatch {
            dead_letter_topic: dead_letter_topic.into(),
            source_topic: topic.clone(),
            partition: partition.index,
            batch: batch.to_vec(),
            result: result.clone(),
            client,
            invalid_only: acks == 0,
            _lease: lease,
        }))
    }
}
