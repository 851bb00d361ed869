//! Tracks the last success and failure of recurring operations: registry lookups and reloads.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::sanitize::truncate_utf8;

/// Long enough for a configuration error with its source line and suggested fix.
const MAX_CAUSE_BYTES: usize = 2048;

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct OperationHealth {
    pub(crate) last_success: Option<Timestamp>,
    pub(crate) last_failure: Option<FailureEvent>,
    /// The first failure after the last success.
    pub(crate) failing_since: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct FailureEvent {
    #[serde(rename = "at")]
    pub(crate) timestamp: Timestamp,
    pub(crate) cause: Arc<str>,
}

impl OperationHealth {
    pub(super) fn record_result(&mut self, error: Option<&str>) {
        let Some(error) = error else {
            (self.last_success, self.failing_since) = (Some(Timestamp::now()), None);
            return;
        };
        let failure = FailureEvent::from_cause(error);
        self.failing_since.get_or_insert(failure.timestamp);
        self.last_failure = Some(failure);
    }
}

impl FailureEvent {
    pub(super) fn from_cause(cause: &str) -> Self {
        Self {
            timestamp: Timestamp::now(),
            cause: truncate_utf8(cause, MAX_CAUSE_BYTES).into(),
        }
    }
}
