//! The client context that captures librdkafka's log and errors.

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

/// Stores the last error event, the only way in which librdkafka reports why a connection or
/// authentication failed.
#[derive(Default)]
pub(super) struct LastErrorContext(Mutex<Option<String>>);

impl LastErrorContext {
    pub(super) fn get_message(&self) -> Option<String> {
        self.0.lock().clone()
    }
}

impl ClientContext for LastErrorContext {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, line: &str) {
        tracing::debug!("librdkafka: {facility} {line}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // `AllBrokersDown` only summarizes the preceding errors.
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            *self.0.lock() = Some(reason.into());
        }
    }
}

impl ConsumerContext for LastErrorContext {}
