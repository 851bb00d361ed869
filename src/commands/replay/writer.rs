//! Writes dead letters and their receipts in one transaction, so that neither exists without the
//! other.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use crate::client::KafkaClientError;
use crate::client::producer::{KafkaProducer, OutgoingRecord, ProducerConfig};
use crate::config::KafkaConfig;
use crate::dead_letter::format::{DeadLetter, ReplayReceipt};
use crate::schema::framing::RecordHeaderIterator;

const PRODUCER_DEFAULTS: [(&str, &str); 2] = [
    // Long enough for a transaction's records to be sent as one batch.
    ("linger.ms", "10"),
    ("retry.backoff.ms", "20"),
];
const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct TransactionalWriter {
    producer: KafkaProducer,
    dead_letter_topic: String,
}

/// An error after which nothing more can be written.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FatalWriterError {
    #[error(transparent)]
    Client(#[from] KafkaClientError),
    #[error(
        "cannot start a transaction: {cause}; \
         kafka.client needs Write on the transactional id {transactional_id}"
    )]
    InitTransactions {
        transactional_id: String,
        cause: KafkaError,
    },
    #[error("another replay of {topic} has taken over; let that one finish")]
    Fenced { topic: String },
    #[error(
        "cannot record progress in {topic}: {cause}; kafka.client needs Write on it. \
         It is safe to run this again"
    )]
    RecordProgress { topic: String, cause: String },
}

/// The broker rejected the transaction's dead letters, and none of them was written.
#[derive(Debug, thiserror::Error)]
#[error("{cause}; {}", match is_record_specific {
    true => "check the topic's limits on size and timestamps, and whether it needs keys",
    false => "the topic must be up, and kafka.client needs Write on it",
})]
pub(super) struct BrokerRejection {
    cause: KafkaError,
    /// Whether a single record may be the cause, so that the others could succeed without it.
    pub(super) is_record_specific: bool,
}

impl TransactionalWriter {
    /// Fences any other replay of `topic`: by the time this returns, its open transaction has ended
    /// and the brokers accept no more writes from it.
    pub(super) fn start_exclusive(
        kafka: &KafkaConfig,
        topic: &str,
    ) -> Result<Self, FatalWriterError> {
        let transactional_id = format!("schemagate-replay-{topic}");
        let config = ProducerConfig::new(kafka, &PRODUCER_DEFAULTS)?;
        let producer = KafkaProducer::new(&config.with_transactional_id(&transactional_id))?;
        (producer.init_transactions(TIMEOUT)).map_err(|cause| {
            FatalWriterError::InitTransactions {
                transactional_id,
                cause,
            }
        })?;
        Ok(Self {
            producer,
            dead_letter_topic: topic.into(),
        })
    }

    /// `receipts` is keyed by partition.
    pub(super) fn write_transaction(
        &self,
        dead_letters: &[DeadLetter],
        receipts: &BTreeMap<i32, ReplayReceipt>,
    ) -> Result<Result<(), BrokerRejection>, FatalWriterError> {
        let to_fatal_error = |error| self.build_fatal_error(&error);
        self.producer.begin_transaction().map_err(to_fatal_error)?;
        // Receipts are sent first, because `read_uncommitted` consumers also read aborted records.
        let encoded_receipts: Vec<_> = receipts.values().map(ReplayReceipt::encode).collect();
        let receipt_records = (receipts.keys().zip(&encoded_receipts))
            .map(|(&partition, receipt)| receipt.to_record(&self.dead_letter_topic, partition));
        if let Err(error) = self.write_records(receipt_records) {
            let _ = self.producer.abort_transaction(TIMEOUT);
            return Err(to_fatal_error(error));
        }
        match self.write_records(dead_letters.iter().map(DeadLetter::to_original_record)) {
            Ok(()) => self.producer.commit_transaction(TIMEOUT).map(Ok),
            Err(cause) => (self.producer.abort_transaction(TIMEOUT)).map(|()| Err(cause.into())),
        }
        .map_err(to_fatal_error)
    }

    /// Sends `records` and waits for their delivery. Returns the first failure.
    fn write_records<'a>(
        &self,
        records: impl Iterator<Item = OutgoingRecord<'a, impl RecordHeaderIterator<'a>>>,
    ) -> KafkaResult<()> {
        let first_failure = Arc::new(OnceLock::new());
        let queue_deadline = Instant::now() + TIMEOUT;
        for record in records {
            let first_failure = first_failure.clone();
            self.producer
                .send_record(record, queue_deadline, move |result| {
                    if let Err(error) = result {
                        first_failure.get_or_init(|| error);
                    }
                })?;
        }
        self.producer.flush(TIMEOUT)?;
        first_failure.get().cloned().map_or(Ok(()), Err)
    }

    fn build_fatal_error(&self, error: &KafkaError) -> FatalWriterError {
        let topic = self.dead_letter_topic.clone();
        if self.producer.is_fenced(error) {
            return FatalWriterError::Fenced { topic };
        }
        let cause = (self.producer.get_last_error()).unwrap_or_else(|| error.to_string());
        FatalWriterError::RecordProgress { topic, cause }
    }
}

impl From<KafkaError> for BrokerRejection {
    fn from(cause: KafkaError) -> Self {
        let is_record_specific = !matches!(
            cause.rdkafka_error_code(),
            None | Some(
                Code::TopicAuthorizationFailed
                    | Code::UnknownTopic
                    | Code::UnknownTopicOrPartition
                    | Code::UnknownPartition
                    | Code::MessageTimedOut
                    | Code::OperationTimedOut
            )
        );
        Self {
            cause,
            is_record_specific,
        }
    }
}
