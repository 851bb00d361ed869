//! Compares the cached results with bulk listings, so that unchanged results need no lookup.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::entry::LookupCacheEntry;
use super::scheduler::LookupScheduler;
use crate::registry::RegistryUnavailable;
use crate::registry::remote::http::MAX_PAGES;
use crate::registry::remote::listing::{Listing, ListingOptions, MAX_PAGE_SIZE};
use crate::validation::{LookupResult, RegistryQuery};

/// Shorter than the age at which a result is refreshed by a lookup.
const LISTING_INTERVAL: Duration = Duration::from_secs(25);
/// How long a server that lacks or forbids listings is not asked for one.
const UNSUPPORTED_RETRY_INTERVAL: Duration = Duration::from_secs(600);
/// For fewer results, lookups are cheaper than a listing of the whole registry.
const MIN_LISTED_RESULTS: usize = 16;
/// The page size after a page was too large or too slow.
const REDUCED_PAGE_SIZE: usize = 100;

pub(super) async fn run_bulk_refresh(scheduler: Arc<LookupScheduler>) {
    let (mut next_round_at, mut page_size) = (Instant::now() + LISTING_INTERVAL, MAX_PAGE_SIZE);
    loop {
        sleep_until(next_round_at).await;
        next_round_at = Instant::now() + LISTING_INTERVAL;
        match compare_listings(&scheduler, page_size).await {
            Ok(Some(())) => {}
            Ok(None) => next_round_at = Instant::now() + UNSUPPORTED_RETRY_INTERVAL,
            Err(RegistryUnavailable::ResponseTooLarge { .. }) => page_size = REDUCED_PAGE_SIZE,
            Err(RegistryUnavailable::Transport(error))
                if error.is_timeout() && !error.is_connect() =>
            {
                page_size = REDUCED_PAGE_SIZE;
            }
            // The results are then refreshed by lookups, which report a registry outage.
            Err(error) => tracing::debug!("cannot list the registry's schemas: {error}"),
        }
    }
}

/// Lists the latest versions, and then all versions if many results remain unconfirmed. Returns
/// `None` if the server has no listings.
async fn compare_listings(
    scheduler: &LookupScheduler,
    page_size: usize,
) -> Result<Option<()>, RegistryUnavailable> {
    let fetcher = &scheduler.fetcher;
    let mut unconfirmed: Vec<(Arc<RegistryQuery>, LookupCacheEntry)> = (fetcher.store.iter_found())
        .filter(|(_, entry)| Listing::can_confirm(&entry.result))
        .collect();
    if unconfirmed.len() < MIN_LISTED_RESULTS {
        return Ok(Some(()));
    }
    let includes_contexts =
        (unconfirmed.iter()).any(|(_, entry)| has_qualified_subject(&entry.result));
    let mut last_requested_at = Instant::now();
    for is_latest_only in [true, false] {
        let options = ListingOptions {
            is_latest_only,
            includes_contexts,
            page_size,
            // A listing must not take more calls than the lookups that it replaces.
            max_pages: unconfirmed.len().min(MAX_PAGES),
        };
        last_requested_at = Instant::now();
        let Some(listing) = fetcher.fetch_listing(options).await? else {
            return Ok(None);
        };
        // Each comparison hashes the text of a schema.
        let compare_task = tokio::task::spawn_blocking(move || {
            unconfirmed.retain(|(query, entry)| {
                let is_confirmed = listing.confirms_result(query, &entry.result);
                if is_confirmed {
                    entry
                        .refresh_state
                        .lock()
                        .record_listing_match(last_requested_at);
                }
                !is_confirmed
            });
            unconfirmed
        });
        unconfirmed = compare_task.await.unwrap_or_default();
        if unconfirmed.len() < MIN_LISTED_RESULTS {
            break;
        }
    }
    for (_, entry) in unconfirmed {
        entry
            .refresh_state
            .lock()
            .record_listing_mismatch(last_requested_at);
    }
    Ok(Some(()))
}

fn has_qualified_subject(result: &LookupResult) -> bool {
    matches!(result, LookupResult::Schema(registered)
        if registered.subject_versions.iter().any(|version| version.subject.starts_with(":.")))
}
