//! The statistics of one topic. Both the metrics and the status page read them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::health::FailureEvent;
use super::history::{RateHistory, TrafficRate};
use super::labels::{DeadLetterStatus, UncheckedCause};
use super::violation_groups::{ViolationCount, ViolationGroup, ViolationGroups};

#[derive(Debug)]
pub(super) struct TopicStats {
    pub(super) name: Arc<str>,
    /// The only field that a valid batch updates.
    pub(super) validated_records: AtomicU64,
    /// Whether a broker has confirmed that the topic exists.
    pub(super) is_confirmed: AtomicBool,
    counters: Mutex<TopicCounters>,
    /// Receives this topic's counts if the topic is never listed.
    overflow_stats: Option<Arc<TopicStats>>,
}

#[derive(Debug, Default)]
pub(super) struct TopicCounters {
    pub(super) counts: BTreeMap<TopicCounterKey, u64>,
    pub(super) groups: ViolationGroups,
    pub(super) dead_letter_failure: Option<FailureEvent>,
    history: RateHistory,
    /// Whether some violations or other counts were moved to `overflow_stats`.
    is_incomplete: bool,
}

/// Identifies one of a topic's counters by its metric and its labels other than `topic`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TopicCounterKey {
    Invalid {
        reason: &'static str,
        mode: &'static str,
    },
    Rejected(&'static str),
    Unchecked(UncheckedCause),
    DeadLetters(DeadLetterStatus),
}

/// A point-in-time copy of `TopicStats`.
#[derive(Debug)]
pub(crate) struct TopicStatsSnapshot {
    pub(crate) name: Arc<str>,
    pub(crate) is_confirmed: bool,
    pub(crate) validated_records: u64,
    pub(crate) violation_count: u64,
    pub(crate) rejected_batches: u64,
    pub(crate) unchecked_batches: BTreeMap<UncheckedCause, u64>,
    pub(crate) dead_letters: BTreeMap<DeadLetterStatus, u64>,
    pub(crate) dead_letter_failure: Option<FailureEvent>,
    /// Whether the topic has had traffic, all of which was validated and found valid.
    pub(crate) is_clean: bool,
    pub(crate) groups: Vec<ViolationGroup>,
    /// Violations that are not in any of `groups`.
    pub(crate) ungrouped: Option<ViolationCount>,
    pub(crate) rate: TrafficRate,
    pub(crate) history: RateHistory,
}

impl TopicStats {
    pub(super) fn new(name: Arc<str>, overflow_stats: Option<Arc<Self>>) -> Self {
        Self {
            name,
            validated_records: AtomicU64::new(0),
            is_confirmed: AtomicBool::new(false),
            counters: Mutex::default(),
            overflow_stats,
        }
    }

    pub(super) fn lock_counters(&self) -> MutexGuard<'_, TopicCounters> {
        self.counters.lock()
    }

    pub(super) fn record_rate_sample(&self, elapsed: Duration) {
        let mut counters = self.lock_counters();
        let violation_count = counters.count_violations();
        (counters.history).record_sample(
            self.validated_records.load(Relaxed),
            violation_count,
            elapsed,
        );
    }

    /// Moves the counts accumulated so far to `overflow_stats`.
    pub(super) fn merge_into_overflow(&self) {
        let Some(overflow_stats) = &self.overflow_stats else {
            return;
        };
        overflow_stats
            .validated_records
            .fetch_add(self.validated_records.swap(0, Relaxed), Relaxed);
        let mut counters = self.lock_counters();
        let moved_counters = std::mem::take(&mut *counters);
        let violation_total = moved_counters.groups.compute_total();
        counters.is_incomplete = moved_counters.is_incomplete
            || violation_total.is_some()
            || !moved_counters.counts.is_empty();
        drop(counters);
        let mut overflow_counters = overflow_stats.lock_counters();
        for (key, amount) in moved_counters.counts {
            overflow_counters.increment_counter(key, amount);
        }
        if let Some(total) = violation_total {
            overflow_counters.groups.add_ungrouped(total);
        }
    }

    /// `sample_count` is the number of rate samples taken since the proxy started.
    pub(super) fn take_snapshot(&self, sample_count: usize) -> TopicStatsSnapshot {
        let counters = self.lock_counters();
        let mut snapshot = TopicStatsSnapshot {
            name: self.name.clone(),
            is_confirmed: self.is_confirmed.load(Relaxed),
            validated_records: self.validated_records.load(Relaxed),
            violation_count: counters.count_violations(),
            rejected_batches: 0,
            unchecked_batches: BTreeMap::new(),
            dead_letters: BTreeMap::new(),
            dead_letter_failure: counters.dead_letter_failure.clone(),
            is_clean: false,
            groups: counters.groups.to_vec(),
            ungrouped: counters.groups.ungrouped(),
            rate: counters.history.compute_mean_rate(sample_count),
            history: counters.history.clone(),
        };
        for (&key, &amount) in &counters.counts {
            match key {
                TopicCounterKey::Invalid { .. } => {}
                TopicCounterKey::Rejected(_) => snapshot.rejected_batches += amount,
                TopicCounterKey::Unchecked(cause) => {
                    snapshot.unchecked_batches.extend([(cause, amount)])
                }
                TopicCounterKey::DeadLetters(status) => {
                    snapshot.dead_letters.extend([(status, amount)])
                }
            }
        }
        snapshot.is_clean = snapshot.validated_records > 0
            && snapshot.violation_count == 0
            && snapshot.unchecked_batches.is_empty()
            && !counters.is_incomplete;
        snapshot
    }
}

impl Drop for TopicStats {
    fn drop(&mut self) {
        self.merge_into_overflow();
    }
}

impl TopicCounters {
    pub(super) fn increment_counter(&mut self, key: TopicCounterKey, amount: u64) {
        *self.counts.entry(key).or_default() += amount;
    }

    fn count_violations(&self) -> u64 {
        self.groups.compute_total().map_or(0, |total| total.count)
    }
}
