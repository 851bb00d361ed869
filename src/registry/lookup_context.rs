//! Runs the registry lookups of one request, and holds their results.
//!
//! A schema that was just registered must be accepted, so a record is rejected for its schema only
//! on a result that was requested after the record arrived. To avoid a lookup for every batch of a
//! misconfigured producer, each connection caches a rejection for `REJECTION_TTL`.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::cache::LookupCacheEntry;
use super::requester::Requester;
use super::{RegistryUnavailable, SchemaRegistry};
use crate::config::RegistryOutageAction;
use crate::validation::{
    LookupFreshness, LookupResult, MAX_LISTED_QUERIES, RegistryQuery, RegistryView,
};

const REJECTION_TTL: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_millis(250);

pub(crate) struct LookupContext {
    registry: SchemaRegistry,
    arrived_at: Instant,
    /// The results fetched for this request. They stay available even if the shared cache evicts
    /// them.
    entries: foldhash::HashMap<RegistryQuery, LookupCacheEntry>,
    /// The error of each query whose last lookup failed.
    failures: foldhash::HashMap<RegistryQuery, RegistryUnavailable>,
    /// Whether a lookup has returned not found, as for an unknown id. Later lookups then run one
    /// at a time.
    saw_not_found: bool,
    /// Set only when a lookup is needed, so that a request with cached schemas does not clone it.
    requester: OnceLock<Arc<Requester>>,
}

/// When each lookup behind a rejection was last authoritative, for one topic on one connection.
#[derive(Clone, Debug, Default)]
pub(crate) struct RejectionLookupCache(Arc<Mutex<HashMap<RegistryQuery, Instant>>>);

impl LookupContext {
    /// The maximum number of concurrent lookups per request. The limit starts at one and grows by
    /// one with each result, unless a lookup returns not found.
    pub(crate) const MAX_CONCURRENT_LOOKUPS: usize = 8;

    pub(crate) fn new(registry: SchemaRegistry, arrived_at: Instant) -> Self {
        Self {
            registry,
            arrived_at,
            entries: Default::default(),
            failures: Default::default(),
            saw_not_found: false,
            requester: OnceLock::new(),
        }
    }

    /// Attributes the lookups to `requester`. By default they have an enforced requester of their
    /// own.
    pub(crate) fn set_requester(&self, requester: &Arc<Requester>) {
        self.requester.get_or_init(|| requester.clone());
    }

    pub(crate) fn arrived_at(&self) -> Instant {
        self.arrived_at
    }

    /// The error of the last lookup of `query`, if it failed.
    pub(crate) fn get_failure(&self, query: &RegistryQuery) -> Option<&RegistryUnavailable> {
        self.failures.get(query)
    }

    pub(crate) fn has_failures(&self) -> bool {
        !self.failures.is_empty()
    }

    /// Whether a batch that waits for `pending_queries` is forwarded without them: `when_down` is
    /// `"allow"`, and the lookup of each one has failed. A truncated list never qualifies, because
    /// an omitted query may succeed.
    pub(crate) fn should_fail_open(&self, pending_queries: &[RegistryQuery]) -> bool {
        self.is_failing_open()
            && pending_queries.len() < MAX_LISTED_QUERIES
            && (pending_queries.iter()).all(|query| self.failures.contains_key(query))
    }

    /// How many queries one round of lookups can fetch. Under `when_down = "allow"` every lookup
    /// must fail within `registry.hold`, so after the first failure they all start at once.
    pub(crate) fn get_max_queries_per_round(&self) -> usize {
        match self.is_failing_open() {
            true => MAX_LISTED_QUERIES,
            false => Self::MAX_CONCURRENT_LOOKUPS,
        }
    }

    fn is_failing_open(&self) -> bool {
        self.has_failures()
            && matches!(&self.registry, SchemaRegistry::Remote(cache) if cache.when_down == RegistryOutageAction::Allow)
    }

    /// How long a request may wait for lookups (`registry.hold`).
    pub(crate) fn get_hold_timeout(&self) -> Duration {
        match &self.registry {
            SchemaRegistry::Remote(cache) => cache.hold_timeout,
            SchemaRegistry::Directory(_) => Duration::ZERO,
        }
    }

    pub(crate) fn as_view<'b>(
        &'b self,
        rejections: &'b RejectionLookupCache,
    ) -> impl RegistryView + 'b {
        (self, rejections)
    }

    /// Runs one round of lookups for those of `queries` that have not failed. If all have failed,
    /// retries them every `RETRY_AFTER` until one succeeds or a result changes.
    pub(super) async fn fetch_pending_queries(&mut self, queries: &[RegistryQuery]) {
        let (mut failed_queries, new_queries): (Vec<_>, Vec<_>) =
            (queries.iter()).partition(|query| self.failures.contains_key(query));
        if !new_queries.is_empty() {
            return self.fetch_queries_once(&new_queries).await;
        }
        let get_request_times = |context: &Self| -> Vec<_> {
            let entries = queries
                .iter()
                .map(|query| context.get_freshest_entry(query));
            entries
                .map(|entry| entry.map(|entry| entry.get_request_time()))
                .collect()
        };
        let (failure_count, initial_times) = (self.failures.len(), get_request_times(self));
        while self.failures.len() == failure_count && get_request_times(self) == initial_times {
            tokio::time::sleep(RETRY_AFTER).await;
            let retry_count = failed_queries.len().min(Self::MAX_CONCURRENT_LOOKUPS);
            self.fetch_queries_once(&failed_queries[..retry_count])
                .await;
            failed_queries.rotate_left(retry_count);
        }
    }

    async fn fetch_queries_once(&mut self, queries: &[&RegistryQuery]) {
        let SchemaRegistry::Remote(cache) = &self.registry else {
            return;
        };
        let concurrency = match self.saw_not_found {
            _ if self.has_failures() => self.get_max_queries_per_round(),
            true => 1,
            false => Self::MAX_CONCURRENT_LOOKUPS.min(self.entries.len() + 1),
        };
        let requester = self.requester.get_or_init(Arc::default);
        let lookups = queries.iter().take(concurrency).map(|&query| {
            let seen_freshness = self
                .entries
                .get(query)
                .map(|entry| entry.get_freshness(self.arrived_at));
            cache.get_or_fetch(query, self.arrived_at, seen_freshness, requester)
        });
        let results = join_all(lookups).await;
        for (&query, result) in queries.iter().zip(results) {
            match result {
                Ok(entry) => {
                    self.saw_not_found |= !entry.result.is_found();
                    self.failures.remove(query);
                    self.entries.insert(query.clone(), entry);
                }
                Err(failure) => drop(self.failures.insert(query.clone(), failure)),
            }
        }
    }

    fn get_freshest_entry(&self, query: &RegistryQuery) -> Option<LookupCacheEntry> {
        let SchemaRegistry::Remote(cache) = &self.registry else {
            return None;
        };
        let candidates = self
            .entries
            .get(query)
            .cloned()
            .into_iter()
            .chain(cache.get_cached_entry(query));
        candidates.max_by_key(|entry| {
            (
                entry.get_freshness(self.arrived_at),
                entry.get_request_time(),
            )
        })
    }
}

impl RegistryView for (&LookupContext, &RejectionLookupCache) {
    fn get(&self, query: &RegistryQuery) -> Option<(LookupResult, LookupFreshness)> {
        let (context, rejections) = self;
        if let SchemaRegistry::Directory(directory) = &context.registry {
            return Some((
                directory.execute_query(query),
                LookupFreshness::Authoritative,
            ));
        }
        let entry = context.get_freshest_entry(query)?;
        let mut freshness = entry.get_freshness(context.arrived_at);
        if freshness != LookupFreshness::Authoritative && rejections.contains_query(query) {
            freshness = LookupFreshness::Authoritative;
        }
        Some((entry.result, freshness))
    }
}

impl RejectionLookupCache {
    fn contains_query(&self, query: &RegistryQuery) -> bool {
        self.0
            .lock()
            .get(query)
            .is_some_and(|confirmed_at| confirmed_at.elapsed() < REJECTION_TTL)
    }

    /// Records the lookups that caused a batch's rejection. Only a result that is authoritative for
    /// this request counts; otherwise a stream of rejections would renew the entry indefinitely.
    pub(crate) fn record_rejection(
        &self,
        context: &LookupContext,
        rejection_queries: &[RegistryQuery],
    ) {
        let mut rejections = self.0.lock();
        rejections.retain(|_, confirmed_at| confirmed_at.elapsed() < REJECTION_TTL);
        rejections.extend(rejection_queries.iter().filter_map(|query| {
            let entry = context.get_freshest_entry(query)?;
            let is_authoritative =
                entry.get_freshness(context.arrived_at) == LookupFreshness::Authoritative;
            Some((
                query.clone(),
                entry.get_request_time().filter(|_| is_authoritative)?,
            ))
        }));
    }
}
