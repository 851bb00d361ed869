//! The producer that writes dead letters, and that replays them in transactions.

use std::time::{Duration, Instant};

use rdkafka::client::DefaultClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer, ProducerContext, PurgeConfig, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};

use super::error::KafkaClientError;
use super::last_error::LastErrorContext;
use super::settings::build_client_config;
use crate::config::KafkaConfig;
use crate::schema::framing::RecordHeaderIterator;

const PRODUCER_DEFAULTS: [(&str, &str); 2] = [
    ("compression.type", "lz4"),
    // Only the broker's size limit applies, as it did to the original record.
    ("message.max.bytes", "1000000000"),
];
const QUEUE_RETRY_INTERVAL: Duration = Duration::from_millis(10);
/// rdkafka's flush always sleeps for its whole poll interval, which would otherwise be 100 ms.
const FLUSH_POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Validated settings, from which a [`KafkaProducer`] can be created later.
#[derive(Default)]
pub(crate) struct ProducerConfig {
    settings: ClientConfig,
    logs_errors: bool,
}

/// A producer whose delivery callbacks run on a background thread, or in a thread that flushes.
pub(crate) struct KafkaProducer(ThreadedProducer<DeliveryContext>);

pub(crate) struct OutgoingRecord<'a, H> {
    pub(crate) topic: &'a str,
    /// `None` lets the partitioner choose.
    pub(crate) partition: Option<i32>,
    /// `None` means the current time.
    pub(crate) timestamp: Option<i64>,
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) value: Option<&'a [u8]>,
    pub(crate) headers: H,
}

type DeliveryCallback = Box<dyn FnOnce(KafkaResult<()>) + Send + Sync>;

struct DeliveryContext {
    last_error: LastErrorContext,
    logs_errors: bool,
}

impl<'h, H: RecordHeaderIterator<'h>> OutgoingRecord<'_, H> {
    /// Estimates the memory that the producer uses for this record until it is delivered.
    pub(crate) fn estimate_queued_bytes(&self) -> usize {
        /// librdkafka's message, its header list and the delivery callback.
        const MESSAGE_OVERHEAD_BYTES: usize = 512;
        const HEADER_OVERHEAD_BYTES: usize = 64;
        // The bytes are in the queue, and again in a request that is in flight.
        let estimate_part = |part: Option<&[u8]>| 2 * part.map_or(0, <[u8]>::len);
        let header_sizes = self.headers.clone().map(|(name, value)| {
            HEADER_OVERHEAD_BYTES + estimate_part(Some(name)) + estimate_part(value)
        });
        MESSAGE_OVERHEAD_BYTES
            + estimate_part(self.key)
            + estimate_part(self.value)
            + header_sizes.sum::<usize>()
    }
}

impl ProducerConfig {
    /// `kafka.client` overrides `defaults`.
    pub(crate) fn new(
        kafka: &KafkaConfig,
        defaults: &[(&str, &str)],
    ) -> Result<Self, KafkaClientError> {
        Ok(Self {
            settings: build_client_config(kafka, &[&PRODUCER_DEFAULTS, defaults].concat())?,
            logs_errors: false,
        })
    }

    pub(crate) fn with_transactional_id(mut self, transactional_id: &str) -> Self {
        self.settings.set("transactional.id", transactional_id);
        self
    }

    /// Logs librdkafka's warnings and errors, for a producer whose owner never calls
    /// [`KafkaProducer::get_last_error`].
    pub(crate) fn with_error_logging(mut self) -> Self {
        self.logs_errors = true;
        self
    }

    /// Ignores `linger.ms` and its alias in `kafka.client`.
    pub(crate) fn with_default_linger(mut self) -> Self {
        self.settings
            .remove("linger.ms")
            .remove("queue.buffering.max.ms");
        self
    }
}

impl KafkaProducer {
    pub(crate) fn new(config: &ProducerConfig) -> Result<Self, KafkaClientError> {
        let producer = config.settings.create_with_context(DeliveryContext {
            last_error: LastErrorContext::default(),
            logs_errors: config.logs_errors,
        });
        producer
            .map(Self)
            .map_err(KafkaClientError::from_creation_error)
    }

    /// Queues `record`, and waits until `queue_deadline` if the queue is full. If this returns
    /// `Ok`, `on_delivery` is called once the record has been written or has failed.
    pub(crate) fn send_record<'h>(
        &self,
        record: OutgoingRecord<'_, impl RecordHeaderIterator<'h>>,
        queue_deadline: Instant,
        on_delivery: impl FnOnce(KafkaResult<()>) + Send + Sync + 'static,
    ) -> KafkaResult<()> {
        let headers = (record.headers).fold(OwnedHeaders::new(), |headers, (name, value)| {
            let key = &String::from_utf8_lossy(name);
            headers.insert(Header { key, value })
        });
        let mut unsent = BaseRecord {
            topic: record.topic,
            partition: record.partition,
            timestamp: record.timestamp,
            key: record.key,
            payload: record.value,
            headers: Some(headers),
            delivery_opaque: Box::new(Box::new(on_delivery) as DeliveryCallback),
        };
        while let Err((error, returned)) = self.0.send(unsent) {
            let is_queue_full = error.rdkafka_error_code() == Some(RDKafkaErrorCode::QueueFull);
            if !is_queue_full || Instant::now() > queue_deadline {
                return Err(error);
            }
            std::thread::sleep(QUEUE_RETRY_INTERVAL);
            unsent = returned;
        }
        Ok(())
    }

    /// Waits until the delivery callback of every queued record has run.
    pub(crate) fn flush(&self, timeout: Duration) -> KafkaResult<()> {
        let deadline = Instant::now() + timeout;
        while let Err(error) = self.0.flush(FLUSH_POLL_INTERVAL) {
            if Instant::now() > deadline {
                return Err(error);
            }
        }
        Ok(())
    }

    /// Fails every record that is queued or in flight, and waits for their delivery callbacks.
    pub(crate) fn purge_records(&self, timeout: Duration) {
        self.0.purge(PurgeConfig::default().queue().inflight());
        let _ = self.flush(timeout);
    }

    /// Fences every earlier producer with the same transactional id.
    pub(crate) fn init_transactions(&self, timeout: Duration) -> KafkaResult<()> {
        self.0.init_transactions(timeout)
    }

    pub(crate) fn begin_transaction(&self) -> KafkaResult<()> {
        self.0.begin_transaction()
    }

    pub(crate) fn commit_transaction(&self, timeout: Duration) -> KafkaResult<()> {
        self.0.commit_transaction(timeout)
    }

    pub(crate) fn abort_transaction(&self, timeout: Duration) -> KafkaResult<()> {
        self.0.purge(PurgeConfig::default().queue());
        let _ = self.flush(timeout);
        self.0.abort_transaction(timeout)
    }

    /// Whether `error` occurred because a newer producer has the same transactional id.
    pub(crate) fn is_fenced(&self, error: &KafkaError) -> bool {
        use RDKafkaErrorCode::{Fenced, InvalidProducerEpoch, ProducerFenced};
        let fatal_code = self.0.client().fatal_error().map(|(code, _)| code);
        [fatal_code, error.rdkafka_error_code()]
            .into_iter()
            .any(|code| matches!(code, Some(Fenced | ProducerFenced | InvalidProducerEpoch)))
    }

    /// Describes the last connection or authentication error, if there was one.
    pub(crate) fn get_last_error(&self) -> Option<String> {
        self.0.context().last_error.get_message()
    }
}

impl ClientContext for DeliveryContext {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        match self.logs_errors {
            true => DefaultClientContext.log(level, facility, line),
            false => self.last_error.log(level, facility, line),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        match self.logs_errors {
            true => DefaultClientContext.error(error, reason),
            false => self.last_error.error(error, reason),
        }
    }
}

impl ProducerContext for DeliveryContext {
    type DeliveryOpaque = Box<DeliveryCallback>;

    fn delivery(&self, result: &DeliveryResult<'_>, on_delivery: Self::DeliveryOpaque) {
        on_delivery(match result {
            Ok(_) => Ok(()),
            Err((error, _)) => Err(error.clone()),
        });
    }
}
