//! Selects the servers that a lookup is sent to, and stores the merged result.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use reqwest::Url;
use tokio::time::{Instant, sleep};

use super::entry::{LookupCacheEntry, LookupResultOrigin};
use super::lag::LagTolerance;
use super::merge::{is_fetched_result_incomplete, merge_results};
use super::store::{LookupResultStore, NEGATIVE_CACHE_TTL, build_ttl_cache};
use crate::config::RemoteRegistryConfig;
use crate::registry::RegistryUnavailable;
use crate::registry::remote::azure::AzureRegistryClient;
use crate::registry::remote::confluent::ConfluentClient;
use crate::registry::remote::glue::GlueClient;
use crate::registry::remote::http::{RegistryEndpoint, RegistryHttpClient};
use crate::registry::remote::listing::{Listing, ListingOptions};
use crate::registry::remote::paged_api;
use crate::registry::remote::ticket::{Priority, Ticket};
use crate::registry::remote::transport::Transport;
use crate::schema::framing::FramingDialect;
use crate::telemetry::Telemetry;
use crate::validation::{LookupResult, RegistryQuery};

/// The delay before an all-replica lookup, which lets a follower catch up before a not-found result
/// is trusted.
const REPLICATION_DELAY: Duration = Duration::from_millis(250);
/// The minimum delay before a failed lookup is retried, however many requests wait for it.
pub(super) const RETRY_BACKOFF: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum ReplicaSelection {
    One,
    All,
}

pub(super) type LookupOutcome = Result<FetchedEntry, RegistryUnavailable>;

#[derive(Clone, Debug)]
pub(super) struct FetchedEntry {
    pub(super) entry: LookupCacheEntry,
    /// Whether the one server that was asked omitted something that `entry` has from the cache.
    pub(super) is_incomplete: bool,
}

pub(super) struct RegistryReplicaFetcher {
    pub(super) store: LookupResultStore,
    /// The time and the error of each query's last lookup, if it failed.
    pub(super) failures: moka::sync::Cache<RegistryQuery, (Instant, RegistryUnavailable)>,
    /// The query and the time of the most recent lookup, if it failed.
    last_failure: Mutex<Option<(RegistryQuery, Instant)>>,
    pub(super) lag: LagTolerance,
    dialect: FramingDialect,
    http: RegistryHttpClient,
    urls: Vec<Url>,
    /// The index in `urls` of the last server that responded.
    preferred_url_index: AtomicUsize,
    pub(super) telemetry: Arc<Telemetry>,
}

impl RegistryReplicaFetcher {
    pub(super) fn new(
        settings: &RemoteRegistryConfig,
        store: LookupResultStore,
        transport: Arc<dyn Transport>,
        telemetry: Arc<Telemetry>,
        previous: Option<&Self>,
    ) -> Self {
        let lag = LagTolerance::new(settings.hold);
        store
            .iter_found()
            .for_each(|(query, _)| lag.record_found(&query));
        Self {
            store,
            failures: build_ttl_cache(NEGATIVE_CACHE_TTL),
            last_failure: previous.and_then(Self::get_last_failure).into(),
            lag,
            dialect: settings.kind,
            http: RegistryHttpClient::new(transport, settings.max_rate, telemetry.clone()),
            urls: settings.urls.clone(),
            preferred_url_index: AtomicUsize::new(0),
            telemetry,
        }
    }

    pub(super) fn get_last_failure(&self) -> Option<(RegistryQuery, Instant)> {
        self.last_failure.lock().clone()
    }

    pub(super) async fn fetch_result(
        &self,
        query: &RegistryQuery,
        selection: ReplicaSelection,
        ticket: &Arc<Ticket>,
    ) -> LookupOutcome {
        // Boxed, so that a queued lookup does not hold the memory of both futures.
        let (entry, is_incomplete) = match selection {
            ReplicaSelection::One => Box::pin(self.fetch_from_one_replica(query, ticket)).await?,
            ReplicaSelection::All => (
                Box::pin(self.fetch_despite_lag(query, ticket)).await?,
                false,
            ),
        };
        if entry.result.is_found() {
            self.lag.record_found(query);
        }
        if let Some(requested_at) = entry.get_request_time().filter(|_| !is_incomplete) {
            entry.refresh_state.lock().record_lookup(requested_at);
        }
        Ok(FetchedEntry {
            entry,
            is_incomplete,
        })
    }

    /// Returns `None` if the server has no bulk listings or forbids them.
    pub(super) async fn fetch_listing(
        &self,
        options: ListingOptions,
    ) -> Result<Option<Listing>, RegistryUnavailable> {
        // Sequence zero precedes every other refresh.
        let ticket = &Ticket::new(0);
        let _waiter = ticket.add_waiter(Priority::Refresh);
        let _admission = self.http.limiter.admit_lookup(ticket).await;
        let server = RegistryEndpoint {
            http: &self.http,
            base_url: &self.urls[self.preferred_url_index.load(Relaxed)],
            ticket,
        };
        let listing = Listing::fetch(&server, options).await?;
        if let Some(id) = listing.as_ref().and_then(Listing::get_highest_id) {
            self.lag.record_id(id);
        }
        Ok(listing)
    }

    /// Fetches from one server, trying each URL in turn. That server may lag, so its result is
    /// merged with the cached one and removes nothing. The boolean is true if the server omitted
    /// something that is cached.
    async fn fetch_from_one_replica(
        &self,
        query: &RegistryQuery,
        ticket: &Arc<Ticket>,
    ) -> Result<(LookupCacheEntry, bool), RegistryUnavailable> {
        let admission = self.http.limiter.admit_lookup(ticket).await;
        let requested_at = Instant::now();
        let first_index = self.preferred_url_index.load(Relaxed);
        let mut url_index = first_index;
        let fetched = loop {
            let fetched = self
                .fetch_from_url(&self.urls[url_index], query, ticket, false)
                .await;
            let next_index = (url_index + 1) % self.urls.len();
            if fetched.is_ok() || next_index == first_index {
                break self.record_outcome(query, fetched)?;
            }
            url_index = next_index;
        };
        drop(admission);
        self.preferred_url_index.store(url_index, Relaxed);
        let merged = merge_results(fetched.clone(), self.store.get_result(query));
        let is_incomplete = is_fetched_result_incomplete(&fetched, &merged);
        Ok((
            self.store
                .store_result(
                    query,
                    merged,
                    LookupResultOrigin::SingleReplica(requested_at),
                )
                .await,
            is_incomplete,
        ))
    }

    /// Fetches from every server and caches the merged result as authoritative. An unknown id is
    /// retried with exponential backoff during its grace period. If any URL fails, caches the merged
    /// result as non-authoritative and returns the error, because the failed server may be the only
    /// one that has the data.
    async fn fetch_despite_lag(
        &self,
        query: &RegistryQuery,
        ticket: &Arc<Ticket>,
    ) -> Result<LookupCacheEntry, RegistryUnavailable> {
        let grace_period = self.lag.get_grace_period(query);
        let (deadline, mut delay) = (Instant::now() + grace_period, REPLICATION_DELAY);
        let (requested_at, combined, failure) = loop {
            sleep(delay).await;
            let _admission = self.http.limiter.admit_lookup(ticket).await;
            let requested_at = Instant::now();
            let (combined, failure) = self.fetch_from_all_replicas(query, ticket).await;
            if combined.is_found() || failure.is_some() || grace_period.is_zero() {
                break (requested_at, combined, failure);
            }
            if requested_at >= deadline {
                self.lag.record_expiry(query);
                break (requested_at, combined, failure);
            }
            delay = (2 * delay).min(deadline - Instant::now());
        };
        if failure.is_some() && combined.is_found() {
            let merged = merge_results(combined.clone(), self.store.get_result(query));
            self.store
                .store_result(
                    query,
                    merged,
                    LookupResultOrigin::SingleReplica(requested_at),
                )
                .await;
        }
        self.record_outcome(query, failure.map_or(Ok(()), Err))?;
        Ok(self
            .store
            .store_result(
                query,
                combined,
                LookupResultOrigin::AllReplicas(requested_at),
            )
            .await)
    }

    /// Returns the merged results of the servers that responded, and the first error.
    async fn fetch_from_all_replicas(
        &self,
        query: &RegistryQuery,
        ticket: &Arc<Ticket>,
    ) -> (LookupResult, Option<RegistryUnavailable>) {
        let fetches = (self.urls.iter()).map(|url| self.fetch_from_url(url, query, ticket, true));
        let fetched = join_all(fetches).await;
        let failure = fetched
            .iter()
            .find_map(|result| result.as_ref().err())
            .cloned();
        let results = fetched.into_iter().flatten();
        (results.fold(LookupResult::NotFound, merge_results), failure)
    }

    async fn fetch_from_url(
        &self,
        base_url: &Url,
        query: &RegistryQuery,
        ticket: &Arc<Ticket>,
        is_exhaustive: bool,
    ) -> Result<LookupResult, RegistryUnavailable> {
        let server = &RegistryEndpoint {
            http: &self.http,
            base_url,
            ticket,
        };
        match self.dialect {
            FramingDialect::Confluent => {
                ConfluentClient {
                    server,
                    is_exhaustive,
                }
                .fetch_result(query, &self.store.get_result(query))
                .await
            }
            FramingDialect::Azure => {
                paged_api::fetch_lookup_result(&AzureRegistryClient(server), query).await
            }
            FramingDialect::Glue => {
                paged_api::fetch_lookup_result(&GlueClient(server), query).await
            }
        }
    }

    fn record_outcome<T>(
        &self,
        query: &RegistryQuery,
        result: Result<T, RegistryUnavailable>,
    ) -> Result<T, RegistryUnavailable> {
        self.telemetry
            .record_lookup(result.as_ref().err().map(ToString::to_string).as_deref());
        *self.last_failure.lock() = result.is_err().then(|| (query.clone(), Instant::now()));
        match &result {
            Ok(_) => self.failures.invalidate(query),
            Err(failure) => {
                self.failures
                    .insert(query.clone(), (Instant::now(), failure.clone()));
                self.telemetry.log_throttled_warning(
                    None,
                    format!("the registry failed for {query}: {failure}"),
                );
            }
        }
        result
    }
}
