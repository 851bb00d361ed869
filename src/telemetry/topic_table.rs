//! Decides which topics are listed on the status page and in the metrics.
//!
//! Clients can send arbitrary topic names, so most of the capacity is reserved for topics that a
//! broker has confirmed to exist. Up to `MAX_UNCONFIRMED_TOPICS` more are listed without
//! confirmation. Any other topic has statistics only while a connection uses it: if a broker
//! confirms it in time, it is listed with all its counts; otherwise the counts are merged into
//! [`OTHER_TOPICS`].

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::sanitize::{MAX_NAME_BYTES, truncate_utf8};
use super::topic_stats::TopicStats;

/// The label for all unlisted topics. It is not a valid topic name.
pub(crate) const OTHER_TOPICS: &str = "(other)";
const MAX_CONFIRMED_TOPICS: usize = 10_000;
const MAX_UNCONFIRMED_TOPICS: usize = 1_000;
const MAX_EXISTING_HASHES: usize = 200_000;

pub(super) struct TopicStatsTable {
    listed: HashMap<Arc<str>, Arc<TopicStats>>,
    /// How many of `listed` are confirmed.
    confirmed_count: usize,
    pending: HashMap<Arc<str>, UnconfirmedTopic>,
    /// Hashes of the names of confirmed topics. Metadata usually arrives before a topic's first
    /// batch.
    existing_name_hashes: HashSet<u64>,
    hasher: RandomState,
    overflow_stats: Arc<TopicStats>,
}

struct UnconfirmedTopic {
    stats: Weak<TopicStats>,
    /// Whether the topic was already pending at the last sweep, so the broker has had time to
    /// confirm it.
    is_overdue: bool,
}

impl Default for TopicStatsTable {
    fn default() -> Self {
        Self {
            listed: HashMap::new(),
            confirmed_count: 0,
            pending: HashMap::new(),
            existing_name_hashes: HashSet::new(),
            hasher: RandomState::new(),
            overflow_stats: Arc::new(TopicStats::new(OTHER_TOPICS.into(), None)),
        }
    }
}

impl TopicStatsTable {
    pub(super) fn get_or_create(&mut self, name: &str) -> Arc<TopicStats> {
        let name = truncate_utf8(name, MAX_NAME_BYTES);
        if let Some(stats) = self.find_stats(name) {
            return stats;
        }
        let stats = Arc::new(TopicStats::new(
            name.into(),
            Some(self.overflow_stats.clone()),
        ));
        if self
            .existing_name_hashes
            .contains(&self.hasher.hash_one(name))
            && self.try_confirm(&stats)
        {
            return stats;
        }
        if self.listed.len() - self.confirmed_count < MAX_UNCONFIRMED_TOPICS {
            self.listed.insert(stats.name.clone(), stats.clone());
            return stats;
        }
        if self.pending.len() == self.pending.capacity() {
            self.pending
                .retain(|_, pending_topic| pending_topic.stats.strong_count() > 0);
            // Without extra capacity, every new name would trigger another scan of the table.
            self.pending.reserve(self.pending.len());
        }
        let pending_topic = UnconfirmedTopic {
            stats: Arc::downgrade(&stats),
            is_overdue: false,
        };
        self.pending.insert(stats.name.clone(), pending_topic);
        stats
    }

    /// Returns the statistics of `name` if it is listed, and otherwise the overflow statistics. For
    /// topics that may no longer be in use by any connection.
    pub(super) fn get_listed_or_overflow(&self, name: &str) -> Arc<TopicStats> {
        self.listed
            .get(name)
            .unwrap_or(&self.overflow_stats)
            .clone()
    }

    pub(super) fn mark_existing(&mut self, name: &str) {
        if self.existing_name_hashes.len() == MAX_EXISTING_HASHES {
            self.existing_name_hashes.clear();
        }
        self.existing_name_hashes.insert(self.hasher.hash_one(name));
        if let Some(stats) = self
            .find_stats(name)
            .filter(|stats| stats.name != self.overflow_stats.name)
        {
            self.try_confirm(&stats);
        }
    }

    /// Returns the statistics of the listed topics, plus the overflow statistics unless they are
    /// empty.
    pub(super) fn list_stats(&self) -> Vec<Arc<TopicStats>> {
        let overflow_stats = Some(&self.overflow_stats).filter(|overflow_stats| {
            let counters = overflow_stats.lock_counters();
            overflow_stats.validated_records.load(Relaxed) > 0
                || !counters.counts.is_empty()
                || counters.groups.compute_total().is_some()
        });
        self.listed
            .values()
            .chain(overflow_stats)
            .cloned()
            .collect()
    }

    /// Merges the counts of overdue pending topics into `overflow_stats`, so that they are visible
    /// while their connections are still open.
    pub(super) fn sweep_pending(&mut self) {
        self.pending.retain(|_, pending_topic| {
            let Some(stats) = pending_topic.stats.upgrade() else {
                return false;
            };
            if std::mem::replace(&mut pending_topic.is_overdue, true) {
                stats.merge_into_overflow();
            }
            true
        });
        self.pending.shrink_to_fit();
    }

    fn find_stats(&self, name: &str) -> Option<Arc<TopicStats>> {
        if name == OTHER_TOPICS {
            return Some(self.overflow_stats.clone());
        }
        (self.listed.get(name).cloned()).or_else(|| self.pending.get(name)?.stats.upgrade())
    }

    /// Lists the topic as confirmed, unless `MAX_CONFIRMED_TOPICS` is reached. Returns whether it
    /// is confirmed.
    fn try_confirm(&mut self, stats: &Arc<TopicStats>) -> bool {
        if self.confirmed_count < MAX_CONFIRMED_TOPICS && !stats.is_confirmed.swap(true, Relaxed) {
            self.confirmed_count += 1;
            self.pending.remove(&stats.name);
            self.listed.insert(stats.name.clone(), stats.clone());
        }
        stats.is_confirmed.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_flooded_table() -> TopicStatsTable {
        let mut topics = TopicStatsTable::default();
        for index in 0..20 * MAX_UNCONFIRMED_TOPICS {
            topics.get_or_create(&format!("nonexistent-{index}"));
        }
        topics
    }

    #[test]
    fn unused_names_consume_no_capacity() {
        let topics = build_flooded_table();
        assert_eq!(topics.list_stats().len(), MAX_UNCONFIRMED_TOPICS);
        assert!(topics.pending.capacity() < 100);
    }

    #[test]
    fn topic_from_metadata_is_listed_immediately_during_flood() {
        let mut topics = build_flooded_table();
        topics.mark_existing("existing");
        assert_eq!(topics.list_stats().len(), MAX_UNCONFIRMED_TOPICS);
        topics.get_or_create("existing");
        assert!(topics.listed["existing"].is_confirmed.load(Relaxed));
    }

    #[test]
    fn unconfirmed_topic_in_use_is_merged_into_overflow_on_second_sweep() {
        let mut topics = build_flooded_table();
        let stats = topics.get_or_create("unconfirmed");
        stats.validated_records.fetch_add(3, Relaxed);
        topics.sweep_pending();
        assert_eq!(topics.overflow_stats.validated_records.load(Relaxed), 0);
        topics.sweep_pending();
        assert_eq!(topics.overflow_stats.validated_records.load(Relaxed), 3);
    }

    #[test]
    fn confirmed_topic_count_is_bounded() {
        let mut topics = TopicStatsTable::default();
        for name in (0..2 * MAX_CONFIRMED_TOPICS).map(|index| format!("t{index}")) {
            topics.mark_existing(&name);
            topics.get_or_create(&name);
        }
        assert_eq!(
            topics.list_stats().len(),
            MAX_CONFIRMED_TOPICS + MAX_UNCONFIRMED_TOPICS
        );
    }
}
