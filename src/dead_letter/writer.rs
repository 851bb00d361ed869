//! Copies the records of rejected batches to a dead-letter topic.
//!
//! Client traffic never waits for this. Rejected batches are queued, in low-priority memory, for a
//! dedicated thread, which leases memory for each record until the broker has acknowledged it.
//! Records that cannot be queued or written are counted and logged.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rdkafka::error::KafkaError;
use tokio::sync::oneshot;

use super::format::{BATCH_REJECTED, DeadLetterHeaders};
use super::memory::DeadLetterWriterMemory;
use crate::client::KafkaClientError;
use crate::client::producer::{KafkaProducer, OutgoingRecord, ProducerConfig};
use crate::config::KafkaConfig;
use crate::net::memory::budget::{MemoryBudget, MemoryLease};
use crate::protocol::wire::WireFormatError;
use crate::protocol::wire::batch::{BatchError, RecordBatch};
use crate::telemetry::{ClientIdentity, DeadLetterOutcome, Telemetry};
use crate::validation::BatchValidationResult;

const PRODUCER_DEFAULTS: [(&str, &str); 4] = [
    ("enable.idempotence", "true"),
    ("batch.size", "524288"),
    ("message.timeout.ms", "30000"),
    // Dead letters for a missing topic must not occupy the queue that all topics share.
    ("topic.metadata.propagation.max.ms", "2000"),
];
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);
const PURGE_TIMEOUT: Duration = Duration::from_millis(500);
/// How long one record may wait for capacity in the producer's queue. It covers a new producer's
/// first delivery.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct DeadLetterQueue(mpsc::Sender<DeadLetterWriterCommand>);

/// A rejected batch to copy to `dead_letter_topic`.
pub(crate) struct RejectedBatch {
    pub(crate) dead_letter_topic: Arc<str>,
    pub(crate) source_topic: Arc<str>,
    pub(crate) partition: i32,
    pub(crate) batch: Vec<u8>,
    pub(crate) result: BatchValidationResult,
    pub(crate) client: ClientIdentity,
    /// With acks=0 the valid records were written, so only the invalid ones are copied.
    pub(crate) invalid_only: bool,
    pub(crate) _lease: MemoryLease,
}

enum DeadLetterWriterCommand {
    Write(Box<RejectedBatch>),
    Configure(ProducerConfig),
    Flush(oneshot::Sender<()>),
}

struct DeadLetterWriter {
    config: ProducerConfig,
    /// Created for the first dead letter, so that a proxy without any never connects.
    producer: Option<KafkaProducer>,
    memory: DeadLetterWriterMemory,
    telemetry: Arc<Telemetry>,
}

#[derive(Debug, thiserror::Error)]
enum DeadLetterWriteError {
    #[error(transparent)]
    Client(#[from] KafkaClientError),
    #[error(transparent)]
    Malformed(#[from] WireFormatError),
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error(transparent)]
    Send(#[from] KafkaError),
    #[error(
        "the queue stayed full for {QUEUE_TIMEOUT:?}; check the dead-letter topic's brokers, or \
         raise limits.memory"
    )]
    QueueFull,
}

impl DeadLetterQueue {
    /// Must be called in a Tokio runtime. `budget_bytes` is the size of `budget`.
    pub(crate) fn spawn_writer(
        telemetry: Arc<Telemetry>,
        budget: &MemoryBudget,
        budget_bytes: usize,
    ) -> std::io::Result<Self> {
        let (command_sender, command_receiver) = mpsc::channel();
        let mut writer = DeadLetterWriter {
            config: ProducerConfig::default(),
            producer: None,
            memory: DeadLetterWriterMemory::new(budget, budget_bytes),
            telemetry,
        };
        let thread = std::thread::Builder::new().name("dead-letters".into());
        thread.spawn(move || {
            command_receiver
                .into_iter()
                .for_each(|command| writer.handle_command(command))
        })?;
        Ok(Self(command_sender))
    }

    pub(crate) fn build_producer_config(
        kafka: &KafkaConfig,
    ) -> Result<ProducerConfig, KafkaClientError> {
        // A flush does not interrupt `linger.ms`, so a high value would lose dead letters at
        // shutdown.
        Ok(ProducerConfig::new(kafka, &PRODUCER_DEFAULTS)?
            .with_default_linger()
            .with_error_logging())
    }

    pub(crate) fn set_producer_config(&self, config: ProducerConfig) {
        let _ = self.0.send(DeadLetterWriterCommand::Configure(config));
    }

    pub(crate) fn enqueue_batch(&self, rejected_batch: Box<RejectedBatch>) {
        let _ = self.0.send(DeadLetterWriterCommand::Write(rejected_batch));
    }

    /// Waits, with a timeout, until the enqueued batches are written.
    pub(crate) async fn flush(&self) {
        let (done_sender, done_receiver) = oneshot::channel();
        let _ = self.0.send(DeadLetterWriterCommand::Flush(done_sender));
        if tokio::time::timeout(FLUSH_TIMEOUT + 2 * PURGE_TIMEOUT, done_receiver)
            .await
            .is_err()
        {
            tracing::warn!("stopping with dead letters unwritten");
        }
    }
}

impl DeadLetterWriter {
    fn handle_command(&mut self, command: DeadLetterWriterCommand) {
        match command {
            DeadLetterWriterCommand::Write(rejected_batch) => {
                let mut queued_count = 0;
                if let Err(error) = self.write_batch(&rejected_batch, &mut queued_count) {
                    let cause = error.to_string();
                    let outcome =
                        DeadLetterOutcome::Failed(&rejected_batch.dead_letter_topic, &cause);
                    let record_count = RejectedBatch::count_dead_letters(
                        &rejected_batch.result,
                        rejected_batch.invalid_only,
                    );
                    (self.telemetry).record_dead_letters(
                        &rejected_batch.source_topic,
                        outcome,
                        record_count - queued_count,
                    );
                }
            }
            DeadLetterWriterCommand::Configure(config) => {
                self.close_producer();
                self.config = config;
            }
            DeadLetterWriterCommand::Flush(done_sender) => {
                self.close_producer();
                let _ = done_sender.send(());
            }
        }
    }

    fn close_producer(&mut self) {
        if let Some(producer) = self.producer.take()
            && producer.flush(FLUSH_TIMEOUT).is_err()
        {
            // Each purged dead letter is reported as failed.
            producer.purge_records(PURGE_TIMEOUT);
        }
    }

    fn write_batch(
        &mut self,
        rejected_batch: &RejectedBatch,
        queued_count: &mut usize,
    ) -> Result<(), DeadLetterWriteError> {
        let producer = match &mut self.producer {
            Some(producer) => producer,
            empty_slot => empty_slot.insert(KafkaProducer::new(&self.config)?),
        };
        let RejectedBatch {
            dead_letter_topic,
            source_topic,
            client,
            ..
        } = rejected_batch;
        let batch = RecordBatch::parse(Some(&rejected_batch.batch))?;
        let scratch_bytes = rejected_batch.result.decompressed_bytes;
        let _scratch_lease = self.memory.lease_scratch(scratch_bytes);
        let mut scratch = vec![0; scratch_bytes];
        let (mut records, _) = batch.read_records(&mut scratch)?;
        let partition = rejected_batch.partition.to_string();
        while let Some(record) = records.read()? {
            let Some((reason, error)) = rejected_batch.find_reason_and_error(record.index) else {
                continue;
            };
            let proxy_headers = DeadLetterHeaders {
                reason,
                error,
                topic: source_topic,
                partition: &partition,
                client_id: &client.client_id,
                principal: client.principal.as_deref().unwrap_or_default(),
                is_transactional: batch.is_transactional(),
            };
            let dead_letter = OutgoingRecord {
                topic: dead_letter_topic,
                partition: None,
                timestamp: Some(batch.compute_timestamp(&record)),
                key: record.key,
                value: record.value,
                headers: record.headers.chain(proxy_headers.encode_headers()),
            };
            let queue_deadline = Instant::now() + QUEUE_TIMEOUT;
            let lease = (self.memory.lease_record(&dead_letter, queue_deadline))
                .ok_or(DeadLetterWriteError::QueueFull)?;
            let telemetry = self.telemetry.clone();
            let (source_topic, dead_letter_topic) =
                (source_topic.clone(), dead_letter_topic.clone());
            producer.send_record(dead_letter, queue_deadline, move |result| {
                drop(lease);
                let cause = result.err().map(|error| error.to_string());
                let outcome = match &cause {
                    None => DeadLetterOutcome::Written,
                    Some(cause) => DeadLetterOutcome::Failed(&dead_letter_topic, cause),
                };
                telemetry.record_dead_letters(&source_topic, outcome, 1);
            })?;
            *queued_count += 1;
        }
        Ok(())
    }
}

impl RejectedBatch {
    /// Returns the number of dead letters for a batch with this `result`.
    pub(crate) fn count_dead_letters(result: &BatchValidationResult, invalid_only: bool) -> usize {
        match invalid_only {
            true => result.invalid_records.len(),
            false => result.record_count as usize,
        }
    }

    /// Returns `None` if the record at `record_index` is not to be copied.
    fn find_reason_and_error(&self, record_index: u32) -> Option<(&str, &str)> {
        let BatchValidationResult {
            invalid_records,
            violations,
            ..
        } = &self.result;
        let position = invalid_records.binary_search_by_key(&record_index, |&(index, _)| index);
        let (reason, violation) = match position {
            Ok(position) => (
                invalid_records[position].1.as_str(),
                violations.get(position),
            ),
            Err(_) if self.invalid_only => return None,
            Err(_) => (BATCH_REJECTED, violations.first()),
        };
        Some((
            reason,
            violation.map_or(reason, |violation| &violation.message),
        ))
    }
}
