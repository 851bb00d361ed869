//! Logs the warnings that traffic can cause, one line each and rate-limited.

use std::net::SocketAddr;

use super::client_identity::ClientIdentity;
use super::sanitize::sanitize_text;
use super::throttle::{LogFlushScope, LogThrottle};
use crate::config::PolicyMode;
use crate::validation::Violation;

/// Violations and other warnings are throttled separately, so that a flood of one cannot suppress
/// the other.
#[derive(Default)]
pub(super) struct ThrottledLog {
    violation_throttle: LogThrottle<ViolationLogLine>,
    warning_throttle: LogThrottle<WarningLogLine>,
}

struct ViolationLogLine {
    topic: String,
    client: ClientIdentity,
    mode: PolicyMode,
    violation: Violation,
}

struct WarningLogLine {
    client: Option<SocketAddr>,
    message: String,
}

impl ThrottledLog {
    pub(super) fn log_violation(
        &self,
        topic: &str,
        client: &ClientIdentity,
        mode: PolicyMode,
        violation: &Violation,
    ) {
        let producer = (&client.client_id, &client.principal);
        let key = (
            topic,
            producer,
            mode.as_str(),
            violation.reason,
            &violation.field,
        );
        let build_line = || ViolationLogLine {
            topic: topic.into(),
            client: client.clone(),
            mode,
            violation: violation.clone(),
        };
        if let Some(line) = self.violation_throttle.admit_line(key, build_line) {
            line.write_to_log(None);
        }
    }

    pub(super) fn log_warning(&self, client: Option<SocketAddr>, message: &str) {
        let key = (client.map(|address| address.ip()), message);
        let build_line = || WarningLogLine {
            client,
            message: message.into(),
        };
        if let Some(line) = self.warning_throttle.admit_line(key, build_line) {
            line.write_to_log(None);
        }
    }

    /// Logs how many lines were suppressed.
    pub(super) fn flush_suppressed_counts(&self, scope: LogFlushScope) {
        let violations = self.violation_throttle.take_suppressed_lines(scope);
        let warnings = self.warning_throttle.take_suppressed_lines(scope);
        for (line, count) in violations.repeats {
            line.write_to_log(Some(count));
        }
        for (line, count) in warnings.repeats {
            line.write_to_log(Some(count));
        }
        for (category, repeats) in [
            ("violations", violations.overflow_count),
            ("warnings", warnings.overflow_count),
        ] {
            if repeats > 0 {
                tracing::warn!(
                    repeats,
                    "further {category} were not logged, because there are too many kinds"
                );
            }
        }
    }
}

impl ViolationLogLine {
    fn write_to_log(&self, repeats: Option<u64>) {
        let Self {
            topic,
            client,
            mode,
            violation,
        } = self;
        tracing::warn!(
            topic,
            client_id = client.client_id,
            principal = client.principal.as_deref(),
            client = %client.address,
            reason = violation.reason.as_str(),
            field = Some(&violation.field).filter(|field| !field.is_empty()),
            mode = mode.as_str(),
            repeats,
            "{}",
            sanitize_text(&violation.message),
        );
    }
}

impl WarningLogLine {
    fn write_to_log(&self, repeats: Option<u64>) {
        let client = self.client.map(tracing::field::display);
        tracing::warn!(client, repeats, "{}", sanitize_text(&self.message));
    }
}
