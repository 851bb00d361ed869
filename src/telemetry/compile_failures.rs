//! Tracks the registry's schemas that are in use and cannot be compiled.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::health::FailureEvent;

/// A schema in use is looked up again well within this time.
const RETENTION: SignedDuration = SignedDuration::from_mins(15);
const MAX_SCHEMAS: usize = 100;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct CompileFailure {
    /// As in `schema 12 (orders-value v3)`.
    pub(crate) schema: String,
    #[serde(flatten)]
    pub(crate) event: FailureEvent,
}

/// Keyed by the schema's id and context.
#[derive(Debug, Default)]
pub(super) struct CompileFailures(BTreeMap<String, CompileFailure>);

impl CompileFailures {
    /// `failure` is `None` if the schema compiles or no longer exists.
    pub(super) fn record_result(&mut self, key: String, failure: Option<CompileFailure>) {
        self.0.remove(&key);
        if let Some(failure) = failure {
            self.remove_expired(failure.event.timestamp);
            if self.0.len() < MAX_SCHEMAS {
                self.0.insert(key, failure);
            }
        }
    }

    pub(super) fn list_current(&mut self, now: Timestamp) -> Vec<CompileFailure> {
        self.remove_expired(now);
        self.0.values().cloned().collect()
    }

    fn remove_expired(&mut self, now: Timestamp) {
        (self.0).retain(|_, failure| now.duration_since(failure.event.timestamp) < RETENTION);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_are_bounded_and_end_on_success_or_expiry() {
        let mut failures = CompileFailures::default();
        for id in 0..2 * MAX_SCHEMAS {
            let failure = CompileFailure {
                schema: id.to_string(),
                event: FailureEvent::from_cause("unknown type"),
            };
            failures.record_result(id.to_string(), Some(failure));
        }
        failures.record_result("0".into(), None);
        let now = Timestamp::now();
        assert_eq!(failures.list_current(now).len(), MAX_SCHEMAS - 1);
        assert!(failures.list_current(now + RETENTION).is_empty());
    }
}
