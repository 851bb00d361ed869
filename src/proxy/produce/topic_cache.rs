//! One connection's cache of topic states, which is leased from the memory budget.
//!
//! A state can always be rebuilt from the registry's cache, so a shortage of memory costs only CPU
//! time.

use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use super::topic_state::TopicValidationState;
use crate::config::is_valid_topic_name;
use crate::net::memory::budget::{MemoryLease, MemoryPool};
use crate::proxy::connection_state::ConnectionState;

/// Clients choose topic names, so a connection caches at most this many.
const MAX_CACHED_TOPICS: usize = 4096;
const SWEEP_INTERVAL: Duration = Duration::from_secs(2);
/// An entry is evicted once it has been unused for this many whole intervals, or for one if more
/// than half of the pool is leased.
const MAX_IDLE_INTERVALS: u8 = 15;
/// The memory of an entry without its state: its slots and its name, in the cache and in the
/// session's set of watched topics.
const ENTRY_OVERHEAD_BYTES: usize = 768;

pub(super) struct TopicStateCache<'a> {
    pool: &'a MemoryPool,
    connection: &'a ConnectionState,
    entries: HashMap<Arc<str>, TopicCacheEntry>,
    /// The one entry that may have no lease, so that the current topic is always cached.
    unleased_topic: Option<Arc<str>>,
    /// `None` while the cache is empty.
    sweep_timer: Option<Interval>,
}

struct TopicCacheEntry {
    /// `None` for a topic whose records are forwarded without validation.
    state: Option<Box<TopicValidationState>>,
    lease: Option<MemoryLease>,
    leased_bytes: usize,
    sweeps_since_use: u8,
}

impl<'a> TopicStateCache<'a> {
    pub(super) fn new(pool: &'a MemoryPool, connection: &'a ConnectionState) -> Self {
        Self {
            pool,
            connection,
            entries: HashMap::default(),
            unleased_topic: None,
            sweep_timer: None,
        }
    }

    /// The outer `None` means that `topic` is not cached.
    #[inline]
    pub(super) fn get_state(&mut self, topic: &str) -> Option<Option<&mut TopicValidationState>> {
        let entry = self.entries.get_mut(topic)?;
        entry.sweeps_since_use = 0;
        Some(entry.state.as_deref_mut())
    }

    /// Caches `state` without a lease, until [`Self::update_lease`] is called.
    pub(super) fn insert_state(
        &mut self,
        topic: Arc<str>,
        state: Option<Box<TopicValidationState>>,
    ) {
        self.replace_unleased_topic(topic.clone());
        let entry = TopicCacheEntry {
            state,
            lease: None,
            leased_bytes: 0,
            sweeps_since_use: 0,
        };
        self.entries.insert(topic.clone(), entry);
        if is_valid_topic_name(&topic) {
            let session = &mut self.connection.lock().session;
            session.topic_tracker.watch_topic(&topic);
        }
        self.sweep_timer.get_or_insert_with(|| {
            let mut timer = interval_at(Instant::now() + SWEEP_INTERVAL, SWEEP_INTERVAL);
            timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
            timer
        });
    }

    /// Leases the current size of the state of `topic`. If that fails, the state stays cached until
    /// another takes its place as the unleased entry.
    pub(super) fn update_lease(&mut self, topic: &str) {
        let is_cacheable = self.entries.len() <= MAX_CACHED_TOPICS && is_valid_topic_name(topic);
        let entry = self.entries.get_mut(topic).filter(|_| is_cacheable);
        let Some(entry) = entry else {
            return;
        };
        let is_unleased_topic = self.unleased_topic.as_deref() == Some(topic);
        match (entry.update_lease(self.pool), is_unleased_topic) {
            (true, true) => self.unleased_topic = None,
            (false, false) => self.replace_unleased_topic(topic.into()),
            _ => {}
        }
    }

    pub(super) fn clear(&mut self) {
        self.retain_entries(|_| false);
    }

    /// Evicts idle entries when that is due, and otherwise arranges for the task to wake then.
    #[inline]
    pub(super) fn poll_sweep(&mut self, context: &mut Context<'_>) {
        while let Some(timer) = &mut self.sweep_timer
            && timer.poll_tick(context).is_ready()
        {
            self.sweep_entries();
        }
    }

    #[cold]
    fn sweep_entries(&mut self) {
        let pool = self.pool;
        let max_idle_intervals = match pool.try_lease_low_priority(1) {
            Some(_) => MAX_IDLE_INTERVALS,
            None => 1,
        };
        self.retain_entries(|entry| {
            entry.sweeps_since_use += 1;
            // The fast path can resolve schemas, which adds to the state.
            entry.sweeps_since_use <= max_idle_intervals
                && (entry.lease.is_none() || entry.update_lease(pool))
        });
    }

    fn retain_entries(&mut self, mut should_retain: impl FnMut(&mut TopicCacheEntry) -> bool) {
        let session = &mut self.connection.lock().session;
        for (topic, _) in self.entries.extract_if(|_, entry| !should_retain(entry)) {
            session.topic_tracker.unwatch_topic(&topic);
            self.unleased_topic.take_if(|unleased| *unleased == topic);
        }
        self.entries.shrink_to_fit();
        if self.entries.is_empty() {
            self.sweep_timer = None;
        }
    }

    fn replace_unleased_topic(&mut self, topic: Arc<str>) {
        if let Some(evicted_topic) = self.unleased_topic.replace(topic) {
            self.entries.remove(&evicted_topic);
            let session = &mut self.connection.lock().session;
            session.topic_tracker.unwatch_topic(&evicted_topic);
        }
    }
}

impl TopicCacheEntry {
    /// Returns whether the entry has a lease of its current size.
    fn update_lease(&mut self, pool: &MemoryPool) -> bool {
        let state_bytes = self
            .state
            .as_deref()
            .map(TopicValidationState::estimate_size_bytes);
        let size_bytes = ENTRY_OVERHEAD_BYTES + state_bytes.unwrap_or_default();
        if self.lease.is_none() || size_bytes != self.leased_bytes {
            // Released first, so that the new lease can reuse its memory.
            self.lease = None;
            self.lease = pool.try_lease(size_bytes);
            self.leased_bytes = size_bytes;
        }
        self.lease.is_some()
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::net::Ipv4Addr;
    use std::task::Poll;

    use super::*;
    use crate::net::memory::budget::MemoryBudget;
    use crate::protocol::session::ProtocolSession;

    /// The pool has memory for 32 entries without a state.
    fn create_pool_and_connection() -> (MemoryPool, ConnectionState) {
        let connection =
            ConnectionState::new(ProtocolSession::new(None), (Ipv4Addr::LOCALHOST, 0).into());
        (MemoryBudget::new(1 << 20).topic_states, connection)
    }

    fn insert_topics(cache: &mut TopicStateCache<'_>, topic_count: usize) {
        for index in 0..topic_count {
            let topic = format!("topic{index}");
            cache.insert_state(topic.as_str().into(), None);
            cache.update_lease(&topic);
        }
    }

    /// Waits as an idle connection does, so only the cache's timer wakes the task.
    async fn wait_idle(cache: &mut TopicStateCache<'_>, seconds: u64) {
        let sweeping = poll_fn(|context| {
            cache.poll_sweep(context);
            Poll::<()>::Pending
        });
        let _ = tokio::time::timeout(Duration::from_secs(seconds), sweeping).await;
    }

    #[tokio::test(start_paused = true)]
    async fn idle_topics_are_released_and_used_topics_are_kept() {
        let (pool, connection) = create_pool_and_connection();
        let mut cache = TopicStateCache::new(&pool, &connection);
        insert_topics(&mut cache, 8);
        wait_idle(&mut cache, 25).await;
        assert_eq!(cache.entries.len(), 8);
        assert!(cache.get_state("topic3").is_some());
        wait_idle(&mut cache, 10).await;
        assert_eq!(cache.entries.len(), 1);
        assert!(cache.get_state("topic3").is_some());
        wait_idle(&mut cache, 35).await;
        assert!(cache.sweep_timer.is_none());
        assert!(pool.try_lease(pool.get_total_bytes()).is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn full_pool_keeps_the_current_topic_and_is_released_early() {
        let (pool, connection) = create_pool_and_connection();
        let mut cache = TopicStateCache::new(&pool, &connection);
        insert_topics(&mut cache, 100);
        assert_eq!(cache.entries.len(), 33);
        assert!(cache.get_state("topic99").is_some());
        wait_idle(&mut cache, 5).await;
        assert!(pool.try_lease(pool.get_total_bytes()).is_some());
    }
}
