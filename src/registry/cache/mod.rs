//! Caches a registry server's lookup results in memory and in `state_dir`. Results are refreshed in
//! the background, and a registry outage never evicts them.

mod bulk_refresh;
mod entry;
mod lag;
mod merge;
mod refresh;
mod refresh_state;
mod replicas;
mod scheduler;
mod store;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

pub(super) use entry::LookupCacheEntry;

use super::remote::ticket::Priority;
use super::remote::transport::Transport;
use super::requester::Requester;
use super::{RegistrySetupError, RegistryUnavailable};
use crate::config::{RegistryOutageAction, RemoteRegistryConfig};
use crate::schema::framing::FramingDialect;
use crate::telemetry::Telemetry;
use crate::validation::{LookupFreshness, RegistryQuery};
use entry::LookupResultOrigin;
use refresh::Refresher;
use replicas::{RETRY_BACKOFF, RegistryReplicaFetcher, ReplicaSelection};
use scheduler::LookupScheduler;
use store::{LookupResultStore, build_ttl_cache};

const RESTORE_LOCK_TTL: Duration = Duration::from_secs(600);

pub struct RegistryCache {
    pub(super) when_down: RegistryOutageAction,
    pub(super) hold_timeout: Duration,
    scheduler: Arc<LookupScheduler>,
    /// Deduplicates reads from `state_dir`: a task that waited for a query's lock finds the result
    /// in memory.
    restore_locks: moka::sync::Cache<RegistryQuery, Arc<tokio::sync::Mutex<()>>>,
    /// Cancels the lookups and the refresh tasks.
    _shutdown: DropGuard,
}

impl RegistryCache {
    pub(super) fn new(
        settings: &RemoteRegistryConfig,
        transport: Arc<dyn Transport>,
        state_dir: &Path,
        telemetry: Arc<Telemetry>,
        previous: Option<&Self>,
    ) -> Result<Self, RegistrySetupError> {
        let previous = previous.map(|previous| &previous.scheduler.fetcher);
        let previous_store = previous.map(|previous| &previous.store);
        let store = LookupResultStore::new(settings, state_dir, telemetry.clone(), previous_store)?;
        let fetcher = RegistryReplicaFetcher::new(settings, store, transport, telemetry, previous);
        let shutdown = CancellationToken::new();
        let scheduler = LookupScheduler::new(fetcher, shutdown.clone());
        let refresh = Refresher::new(scheduler.clone(), settings.max_rate).run_loop();
        tokio::spawn(shutdown.clone().run_until_cancelled_owned(refresh));
        if settings.kind == FramingDialect::Confluent {
            let bulk_refresh = bulk_refresh::run_bulk_refresh(scheduler.clone());
            tokio::spawn(shutdown.clone().run_until_cancelled_owned(bulk_refresh));
        }
        Ok(Self {
            when_down: settings.when_down,
            hold_timeout: settings.hold,
            scheduler,
            restore_locks: build_ttl_cache(RESTORE_LOCK_TTL),
            _shutdown: shutdown.drop_guard(),
        })
    }

    pub(super) fn get_cached_entry(&self, query: &RegistryQuery) -> Option<LookupCacheEntry> {
        self.scheduler.fetcher.store.get_entry(query)
    }

    /// Like `get_or_fetch_fresher`. If the lookup fails and nothing is cached, caches the query's
    /// fallback result as a stale entry, which is due for a refresh at once.
    pub(super) async fn get_or_fetch(
        &self,
        query: &RegistryQuery,
        arrived_at: Instant,
        seen_freshness: Option<LookupFreshness>,
        requester: &Requester,
    ) -> Result<LookupCacheEntry, RegistryUnavailable> {
        let store = &self.scheduler.fetcher.store;
        let result = self
            .get_or_fetch_fresher(query, arrived_at, seen_freshness, requester)
            .await;
        if result.is_err()
            && seen_freshness.is_none()
            && store.get_entry(query).is_none()
            && let Some(fallback) = query.get_fallback_result()
        {
            return Ok(store
                .store_result(query, fallback, LookupResultOrigin::StateDir)
                .await);
        }
        result
    }

    /// Returns a cached entry that is fresher than `seen_freshness` for a request that arrived at
    /// `arrived_at`, or else the outcome of a lookup, which may have started before `arrived_at`.
    async fn get_or_fetch_fresher(
        &self,
        query: &RegistryQuery,
        arrived_at: Instant,
        seen_freshness: Option<LookupFreshness>,
        requester: &Requester,
    ) -> Result<LookupCacheEntry, RegistryUnavailable> {
        let get_known_outcome = || {
            let cached = self.get_cached_entry(query);
            let fresher =
                cached.filter(|entry| Some(entry.get_freshness(arrived_at)) > seen_freshness);
            fresher
                .map(Ok)
                .or_else(|| self.get_recent_failure(query).map(Err))
        };
        let selection = match seen_freshness >= Some(LookupFreshness::Fresh) {
            true => ReplicaSelection::All,
            false => ReplicaSelection::One,
        };
        self.restore_result(query).await;
        loop {
            if let Some(outcome) = get_known_outcome() {
                return outcome;
            }
            let slot = requester.acquire_slot().await;
            if slot.is_some()
                && let Some(outcome) = get_known_outcome()
            {
                return outcome;
            }
            if let Some(lookup) =
                self.scheduler
                    .schedule_lookup(query, selection, requester.get_priority(), slot)
                && let Some(outcome) = lookup.wait_for_outcome().await
            {
                let entry = outcome?.entry;
                if !entry.result.is_found() {
                    requester.record_not_found();
                }
                return Ok(entry);
            }
            // A full queue is not a registry failure, so it must not trigger `when_down`.
            sleep(RETRY_BACKOFF).await;
        }
    }

    /// Loads the result from `state_dir`, unless one is in memory.
    async fn restore_result(&self, query: &RegistryQuery) {
        if self.get_cached_entry(query).is_some() {
            return;
        }
        let lock = self.restore_locks.get_with_by_ref(query, Arc::default);
        let _guard = lock.lock().await;
        let fetcher = &self.scheduler.fetcher;
        if self.get_cached_entry(query).is_none()
            && fetcher.store.restore_from_disk(query).await.is_some()
        {
            fetcher.lag.record_found(query);
        }
    }

    /// The failure that a request gets instead of a new lookup. Under `when_down = "allow"`, a
    /// request does not wait for the retry, which runs in the background.
    fn get_recent_failure(&self, query: &RegistryQuery) -> Option<RegistryUnavailable> {
        let (failed_at, failure) = self.scheduler.fetcher.failures.get(query)?;
        if failed_at.elapsed() < RETRY_BACKOFF {
            return Some(failure);
        }
        (self.when_down == RegistryOutageAction::Allow).then(|| {
            (self.scheduler).schedule_lookup(query, ReplicaSelection::One, Priority::Idle, None);
            failure
        })
    }
}
