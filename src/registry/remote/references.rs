//! Caches referenced schemas, so that the lookups of all the schemas that share one fetch it once.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;

use super::error::RegistryUnavailable;
use crate::registry::document::SchemaDocument;

/// A numbered version changes only if its subject is permanently deleted and registered again.
const REFERENCE_TTL: Duration = Duration::from_secs(30);
const MAX_CACHED_BYTES: u64 = 16 << 20;
/// The weight of an entry in addition to its schema text.
const ENTRY_OVERHEAD_BYTES: usize = 1024;

type DocumentCell = Arc<OnceCell<Arc<SchemaDocument>>>;

/// Keyed by subject and version.
pub(super) struct ReferenceCache(moka::sync::Cache<(String, i32), DocumentCell>);

impl ReferenceCache {
    pub(super) fn new() -> Self {
        let cache = moka::sync::Cache::builder()
            .max_capacity(MAX_CACHED_BYTES)
            .time_to_live(REFERENCE_TTL)
            .eviction_policy(moka::policy::EvictionPolicy::lru())
            .weigher(|_, cell: &DocumentCell| {
                let text_bytes = cell.get().map_or(0, |document| document.schema.len());
                u32::try_from(text_bytes + ENTRY_OVERHEAD_BYTES).unwrap_or(u32::MAX)
            });
        Self(cache.build())
    }

    /// Awaits `fetch` unless the version is cached or another lookup is fetching it. Failures,
    /// not-found results and the latest version (a negative `version`) are not cached.
    pub(super) async fn get_or_fetch(
        &self,
        subject: &str,
        version: i32,
        fetch: impl Future<Output = Result<Option<SchemaDocument>, RegistryUnavailable>>,
    ) -> Result<Option<Arc<SchemaDocument>>, RegistryUnavailable> {
        if version < 0 {
            return Ok(fetch.await?.map(Arc::new));
        }
        let key = (subject.to_owned(), version);
        let cell = self.0.get_with_by_ref(&key, Arc::default);
        if let Some(document) = cell.get() {
            return Ok(Some(document.clone()));
        }
        let initialize = || async move { fetch.await.map_err(Some)?.map(Arc::new).ok_or(None) };
        match cell.get_or_try_init(initialize).await {
            Ok(document) => {
                // Inserting the cell again updates its weight.
                self.0.insert(key, cell.clone());
                Ok(Some(document.clone()))
            }
            Err(failure) => failure.map_or(Ok(None), Err),
        }
    }
}
