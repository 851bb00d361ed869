//! Telemetry for operators: metrics, the log, and the statistics that the status page shows.

mod client_identity;
mod compile_failures;
mod date;
mod health;
mod history;
mod labels;
mod log;
mod metric_registry;
mod metrics;
mod sanitize;
mod throttle;
mod topic_metrics;
mod topic_stats;
mod topic_table;
mod violation_groups;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus::TextEncoder;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

pub use client_identity::ClientIdentity;
pub(crate) use compile_failures::CompileFailure;
use compile_failures::CompileFailures;
pub use date::get_utc_date;
pub(crate) use health::{FailureEvent, OperationHealth};
pub(crate) use history::{MAX_SAMPLES, RateHistory, SAMPLE_INTERVAL, TrafficRate};
pub(crate) use labels::{DeadLetterStatus, UncheckedCause};
use log::ThrottledLog;
pub(crate) use metrics::{GaugeGuard, Metrics};
pub(crate) use sanitize::{is_unsafe_char, sanitize_text};
use throttle::LogFlushScope;
pub(crate) use topic_stats::TopicStatsSnapshot;
use topic_stats::{TopicCounterKey, TopicStats};
pub(crate) use topic_table::OTHER_TOPICS;
use topic_table::TopicStatsTable;
use violation_groups::ViolationGroupQuota;
pub(crate) use violation_groups::{ViolationCount, ViolationGroup};

use crate::config::PolicyMode;
use crate::config::policy_set::PolicySet;
use crate::validation::{BatchValidationResult, LookupResult, RegistryQuery, ViolationReason};

/// Violation groups reserved for each confirmed topic.
const RESERVED_GROUPS_PER_TOPIC: usize = 2;
/// Violation groups beyond the reserved ones, shared by all confirmed topics.
const MAX_CONFIRMED_GROUPS: usize = 10_000;
const MAX_UNCONFIRMED_GROUPS: usize = 1_000;
const LOG_FLUSH_INTERVAL: Duration = Duration::from_secs(1);

pub struct Telemetry {
    pub(crate) metrics: Metrics,
    started_at: Timestamp,
    topics: Mutex<TopicStatsTable>,
    confirmed_group_permits: Arc<Semaphore>,
    unconfirmed_group_permits: Arc<Semaphore>,
    sample_count: AtomicUsize,
    registry_health: Mutex<OperationHealth>,
    reload_health: Mutex<OperationHealth>,
    compile_failures: Mutex<CompileFailures>,
    log: ThrottledLog,
}

/// A handle to one topic's statistics.
#[derive(Clone, Debug)]
pub(crate) struct TopicTelemetry(Arc<TopicStats>);

/// A copy of all statistics collected since the proxy started.
#[derive(Debug)]
pub(crate) struct TelemetrySnapshot {
    pub(crate) started_at: Timestamp,
    /// How many times rates have been sampled.
    pub(crate) sample_count: usize,
    pub(crate) topics: Vec<TopicStatsSnapshot>,
    pub(crate) registry_health: OperationHealth,
    pub(crate) reload_health: OperationHealth,
}

/// The result of writing dead letters.
#[derive(Clone, Copy, Debug)]
pub(crate) enum DeadLetterOutcome<'a> {
    Written,
    /// Holds the dead-letter topic and the error message.
    Failed(&'a str, &'a str),
    /// No memory was available to queue the dead letters.
    Dropped,
}

impl Default for Telemetry {
    fn default() -> Self {
        Self {
            metrics: Metrics::new().expect("metric names are valid and distinct"),
            started_at: Timestamp::now(),
            topics: Mutex::default(),
            confirmed_group_permits: Semaphore::new(MAX_CONFIRMED_GROUPS).into(),
            unconfirmed_group_permits: Semaphore::new(MAX_UNCONFIRMED_GROUPS).into(),
            sample_count: AtomicUsize::new(0),
            registry_health: Mutex::default(),
            reload_health: Mutex::default(),
            compile_failures: Mutex::default(),
            log: ThrottledLog::default(),
        }
    }
}

impl Telemetry {
    pub(crate) fn get_topic_telemetry(&self, topic: &str) -> TopicTelemetry {
        TopicTelemetry(self.topics.lock().get_or_create(topic))
    }

    /// Records the topics that a broker has confirmed to exist.
    pub(crate) fn confirm_topics<'a>(&self, names: impl Iterator<Item = &'a str>) {
        names.for_each(|name| self.topics.lock().mark_existing(name));
    }

    /// Computes rates from the counters every `SAMPLE_INTERVAL`, which keeps that work off the
    /// batch path. Never returns.
    pub(crate) async fn sample_rates(self: Arc<Self>) {
        let mut previous_sample_time = Instant::now();
        loop {
            sleep(SAMPLE_INTERVAL).await;
            let elapsed = std::mem::replace(&mut previous_sample_time, Instant::now()).elapsed();
            self.topics.lock().sweep_pending();
            self.list_topic_stats()
                .iter()
                .for_each(|stats| stats.record_rate_sample(elapsed));
            self.sample_count.fetch_add(1, Relaxed);
        }
    }

    pub(crate) fn take_snapshot(&self) -> TelemetrySnapshot {
        let sample_count = self.sample_count.load(Relaxed);
        let topics = (self
            .list_topic_stats()
            .iter()
            .map(|stats| stats.take_snapshot(sample_count)))
        .collect();
        TelemetrySnapshot {
            started_at: self.started_at,
            sample_count,
            topics,
            registry_health: self.registry_health.lock().clone(),
            reload_health: self.reload_health.lock().clone(),
        }
    }

    /// Renders all series in the Prometheus text format.
    pub(crate) fn render_metrics(&self, policies: &PolicySet) -> prometheus::Result<String> {
        (self.metrics.schemas_uncompilable).set(self.list_compile_failures().len() as i64);
        let mut families = self.metrics.gather_metrics();
        families.extend(topic_metrics::gather_topic_metrics(
            &self.list_topic_stats(),
            policies,
        )?);
        TextEncoder::new().encode_to_string(&families)
    }

    /// Records a registry lookup. `error` is `None` if it succeeded.
    pub(crate) fn record_lookup(&self, error: Option<&str>) {
        self.registry_health.lock().record_result(error);
    }

    /// Records the result of looking up a schema. Ignores a query for anything else.
    pub(crate) fn record_compile_result(&self, query: &RegistryQuery, result: &LookupResult) {
        if !matches!(query, RegistryQuery::Schema { .. }) {
            return;
        }
        let failure = match result {
            LookupResult::Schema(registered) => registered.get_or_compile().err().map(|error| {
                let schema = match registered.subject_versions.first() {
                    Some(first) => format!("{query} ({} v{})", first.subject, first.version),
                    None => query.to_string(),
                };
                CompileFailure {
                    schema: sanitize_text(&schema),
                    event: FailureEvent::from_cause(&sanitize_text(&error.to_string())),
                }
            }),
            _ => None,
        };
        self.compile_failures
            .lock()
            .record_result(query.to_string(), failure);
    }

    pub(crate) fn list_compile_failures(&self) -> Vec<CompileFailure> {
        self.compile_failures.lock().list_current(Timestamp::now())
    }

    /// Records a configuration reload. `error` is `None` if it succeeded.
    pub(crate) fn record_reload(&self, error: Option<&str>) {
        let outcome = if error.is_some() { "failed" } else { "ok" };
        self.metrics.reloads.with_label_values(&[outcome]).inc();
        self.metrics.config_current.set(error.is_none().into());
        self.reload_health.lock().record_result(error);
    }

    /// Adds `record_count` to `topic`'s dead-letter counter for `outcome`, and logs a failure.
    pub(crate) fn record_dead_letters(
        &self,
        topic: &str,
        outcome: DeadLetterOutcome<'_>,
        record_count: usize,
    ) {
        let (status, error) = match outcome {
            DeadLetterOutcome::Written => (DeadLetterStatus::Written, None),
            DeadLetterOutcome::Failed(dead_letter_topic, cause) => (
                DeadLetterStatus::Failed,
                Some(format!(
                    "cannot write dead letters to {dead_letter_topic}: {cause}; the topic must exist, and kafka.client must be allowed to write to it"
                )),
            ),
            DeadLetterOutcome::Dropped => (
                DeadLetterStatus::Dropped,
                Some("dropping dead letters because their queue is full; fix the producer, or raise limits.memory".into()),
            ),
        };
        let stats = self.topics.lock().get_listed_or_overflow(topic);
        (stats.lock_counters())
            .increment_counter(TopicCounterKey::DeadLetters(status), record_count as u64);
        if let Some(error) = error {
            stats.lock_counters().dead_letter_failure = Some(FailureEvent::from_cause(&error));
            self.log_throttled_warning(None, error);
        }
    }

    fn list_topic_stats(&self) -> Vec<Arc<TopicStats>> {
        self.topics.lock().list_stats()
    }

    /// Counts and logs the invalid records of a batch.
    pub(crate) fn record_violations(
        &self,
        topic: &TopicTelemetry,
        mode: PolicyMode,
        batch_result: &BatchValidationResult,
        client: &ClientIdentity,
    ) {
        let Some(first_violation) = batch_result.violations.first() else {
            return;
        };
        let TopicTelemetry(stats) = topic;
        let mut reasons: Vec<ViolationReason> = batch_result
            .invalid_records
            .iter()
            .map(|&(_, reason)| reason)
            .collect();
        reasons.sort_unstable();
        let kind_counts = batch_result.count_by_kind();
        let (reserved, shared) = match stats.is_confirmed.load(Relaxed) {
            true => (RESERVED_GROUPS_PER_TOPIC, &self.confirmed_group_permits),
            false => (0, &self.unconfirmed_group_permits),
        };

        let mut counters = stats.lock_counters();
        for equal_reasons in reasons.chunk_by(ViolationReason::eq) {
            let (reason, mode) = (equal_reasons[0].as_str(), mode.as_str());
            counters.increment_counter(
                TopicCounterKey::Invalid { reason, mode },
                equal_reasons.len() as u64,
            );
        }
        // An unreadable batch has no records to count. Count it as one, so that an audited topic is
        // not reported as clean.
        if reasons.is_empty() && mode == PolicyMode::Audit {
            let (reason, mode) = (first_violation.reason.as_str(), mode.as_str());
            counters.increment_counter(TopicCounterKey::Invalid { reason, mode }, 1);
        }
        if mode == PolicyMode::Enforce {
            counters.increment_counter(
                TopicCounterKey::Rejected(first_violation.reason.as_str()),
                1,
            );
        }
        (counters.groups).add_violations(
            kind_counts.as_slice(),
            batch_result.invalid_records.len(),
            client,
            mode,
            &ViolationGroupQuota { reserved, shared },
            Timestamp::now(),
        );
        drop(counters);

        for (violation, _) in kind_counts.as_slice() {
            self.log.log_violation(&stats.name, client, mode, violation);
        }
    }

    pub(crate) fn record_unchecked_batch(&self, topic: &TopicTelemetry, cause: UncheckedCause) {
        topic
            .0
            .lock_counters()
            .increment_counter(TopicCounterKey::Unchecked(cause), 1);
        self.log_throttled_warning(
            None,
            format!(
                "a batch for {} was forwarded without validation: {}",
                topic.0.name,
                cause.as_str()
            ),
        );
    }

    /// Logs the number of suppressed lines at the end of each throttling period. Never returns.
    pub(crate) async fn flush_log_periodically(self: Arc<Self>) {
        loop {
            sleep(LOG_FLUSH_INTERVAL).await;
            self.log
                .flush_suppressed_counts(LogFlushScope::EndedPeriods);
        }
    }

    /// Logs the number of suppressed lines now, for shutdown.
    pub(crate) fn flush_log(&self) {
        self.log.flush_suppressed_counts(LogFlushScope::All);
    }

    /// Logs a warning that can recur many times per second, subject to the log's rate limit.
    pub(crate) fn log_throttled_warning(
        &self,
        client_address: Option<SocketAddr>,
        message: impl AsRef<str>,
    ) {
        self.log.log_warning(client_address, message.as_ref());
    }
}

impl TopicTelemetry {
    #[inline]
    pub(crate) fn record_validated_batch(&self, batch_result: &BatchValidationResult) {
        self.0
            .validated_records
            .fetch_add(batch_result.record_count.into(), Relaxed);
    }
}
