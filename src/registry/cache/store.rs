//! Holds lookup results in memory and in `state_dir`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::entry::{LookupCacheEntry, LookupResultOrigin};
use super::refresh_state::RefreshState;
use crate::config::{ConfigError, RemoteRegistryConfig};
use crate::storage::{StateFileStore, compute_sha256_hex};
use crate::telemetry::Telemetry;
use crate::validation::{LookupResult, RegistryQuery, SubjectInfo};

/// How long failures and not-found results are cached. For this long, `when_down = "allow"` assumes
/// that a failed lookup would fail again.
pub(super) const NEGATIVE_CACHE_TTL: Duration = Duration::from_secs(10);
/// Bounds each table that clients can fill by sending unknown schema ids.
const MAX_TRANSIENT_ENTRIES: u64 = 10_000;
/// The weight of an entry in addition to its schema.
const ENTRY_OVERHEAD_BYTES: usize = 1024;

const MAX_UNASSOCIATED_ENTRIES: u64 = 50_000;

pub(super) struct LookupResultStore {
    files: StateFileStore,
    results: moka::sync::Cache<RegistryQuery, LookupCacheEntry>,
    /// Separate from `results`, so that unknown ids cannot evict existing schemas.
    not_found: moka::sync::Cache<RegistryQuery, LookupCacheEntry>,
    /// The topics without an association. Clients can invent topic names, so these results cannot
    /// evict schemas and are not written to `state_dir`. In an outage, the fallback result is equal.
    unassociated: moka::sync::Cache<RegistryQuery, LookupCacheEntry>,
    telemetry: Arc<Telemetry>,
}

impl LookupResultStore {
    /// Shares the found results of `previous` if that is the same registry.
    pub(super) fn new(
        settings: &RemoteRegistryConfig,
        state_dir: &Path,
        telemetry: Arc<Telemetry>,
        previous: Option<&Self>,
    ) -> Result<Self, ConfigError> {
        // On Confluent Cloud one URL serves many registries, and this header selects one.
        let tenant = (settings.headers.iter())
            .find(|(name, _)| name.eq_ignore_ascii_case("target-sr-cluster"))
            .map(|(_, value)| value.read_value());
        let urls = settings
            .urls
            .iter()
            .map(|url| url.as_str().trim_end_matches('/').to_owned());
        let files = StateFileStore::new(state_dir, "registry", urls.chain(tenant.transpose()?));
        Ok(Self {
            results: match previous.filter(|previous| previous.files == files) {
                Some(previous) => previous.results.clone(),
                None => build_result_cache(settings.cache_bytes),
            },
            unassociated: match previous.filter(|previous| previous.files == files) {
                Some(previous) => previous.unassociated.clone(),
                None => moka::sync::Cache::builder()
                    .max_capacity(MAX_UNASSOCIATED_ENTRIES)
                    .eviction_policy(moka::policy::EvictionPolicy::lru())
                    .build(),
            },
            files,
            not_found: build_ttl_cache(NEGATIVE_CACHE_TTL),
            telemetry,
        })
    }

    /// The entry in memory, which may be a not-found result.
    pub(super) fn get_entry(&self, query: &RegistryQuery) -> Option<LookupCacheEntry> {
        self.get_found_entry(query)
            .or_else(|| self.not_found.get(query))
    }

    /// The result in memory, or `NotFound` if there is none.
    pub(super) fn get_result(&self, query: &RegistryQuery) -> LookupResult {
        self.get_found_entry(query)
            .map_or(LookupResult::NotFound, |entry| entry.result)
    }

    fn get_found_entry(&self, query: &RegistryQuery) -> Option<LookupCacheEntry> {
        self.results
            .get(query)
            .or_else(|| self.unassociated.get(query))
    }

    pub(super) fn iter_found(
        &self,
    ) -> impl Iterator<Item = (Arc<RegistryQuery>, LookupCacheEntry)> {
        self.results.iter().chain(self.unassociated.iter())
    }

    /// Compiles and caches a result. Reuses the compiled schema if the result is unchanged.
    pub(super) async fn store_result(
        &self,
        query: &RegistryQuery,
        result: LookupResult,
        origin: LookupResultOrigin,
    ) -> LookupCacheEntry {
        let mut entry = LookupCacheEntry {
            result,
            origin,
            refresh_state: Arc::new(RefreshState::new().into()),
        };
        // A slow lookup must not overwrite the result of one that started later, in memory or on
        // disk.
        let request_time = entry.get_request_time();
        let is_newest = || {
            self.get_entry(query)
                .is_none_or(|cached| cached.get_request_time() <= request_time)
        };
        let is_unassociated =
            entry.result.as_subject_info() == Some(&SubjectInfo::Association(None));
        match self.get_found_entry(query) {
            Some(cached) if cached.result == entry.result => {
                entry = LookupCacheEntry { origin, ..cached }
            }
            None if !entry.result.is_found() => {}
            _ => {
                let write_file = async {
                    if !matches!(origin, LookupResultOrigin::StateDir) && is_newest() {
                        let contents =
                            (entry.result.is_found() && !is_unassociated).then_some(&entry.result);
                        self.files
                            .write(&build_state_file_name(query), contents)
                            .await;
                    }
                };
                tokio::join!(write_file, compile_result(&entry.result));
            }
        }
        if is_newest() {
            self.telemetry.record_compile_result(query, &entry.result);
            let (target_cache, other_cache) = match entry.result {
                LookupResult::NotFound => (&self.not_found, &self.results),
                _ if is_unassociated => (&self.unassociated, &self.results),
                _ if matches!(query, RegistryQuery::Association { .. }) => {
                    (&self.results, &self.unassociated)
                }
                _ => (&self.results, &self.not_found),
            };
            target_cache.insert(query.clone(), entry.clone());
            other_cache.invalidate(query);
            self.results.run_pending_tasks();
            self.telemetry
                .metrics
                .schemas_cached
                .set(self.results.entry_count() as i64);
        }
        entry
    }

    pub(super) async fn restore_from_disk(
        &self,
        query: &RegistryQuery,
    ) -> Option<LookupCacheEntry> {
        let result = self.files.read(&build_state_file_name(query)).await?;
        Some(
            self.store_result(query, result, LookupResultOrigin::StateDir)
                .await,
        )
    }
}

/// Evicted results are restored from `state_dir`.
fn build_result_cache(capacity_bytes: usize) -> moka::sync::Cache<RegistryQuery, LookupCacheEntry> {
    // An entry that outweighs the cache would be compiled again for each request.
    let max_weight = u32::try_from(capacity_bytes / 2).unwrap_or(u32::MAX);
    moka::sync::Cache::builder()
        .max_capacity(capacity_bytes as u64)
        .weigher(move |_, entry: &LookupCacheEntry| {
            estimate_size_bytes(&entry.result).min(max_weight)
        })
        // The default policy does not admit a new schema to a full cache.
        .eviction_policy(moka::policy::EvictionPolicy::lru())
        .build()
}

async fn compile_result(result: &LookupResult) {
    if let LookupResult::Schema(registered) = result {
        let registered = registered.clone();
        // A compile error is reported for each record that uses the schema.
        let _ = tokio::task::spawn_blocking(move || registered.get_or_compile().is_ok()).await;
    }
}

/// The approximate memory use of `result`, which is its weight in the cache.
fn estimate_size_bytes(result: &LookupResult) -> u32 {
    let schema_bytes = match result {
        LookupResult::Schema(registered) => registered.estimate_size_bytes(),
        _ => 0,
    };
    u32::try_from(schema_bytes + ENTRY_OVERHEAD_BYTES).unwrap_or(u32::MAX)
}

/// The query's file name in `state_dir`. A subject can contain any character, so queries that
/// include one are hashed.
fn build_state_file_name(query: &RegistryQuery) -> String {
    match query {
        RegistryQuery::Schema { id, context: None } => format!("schema-{id}"),
        _ => format!(
            "query-{}",
            &compute_sha256_hex(serde_json::json!(query).to_string())[..32]
        ),
    }
}

pub(super) fn build_ttl_cache<V: Clone + Send + Sync + 'static>(
    ttl: Duration,
) -> moka::sync::Cache<RegistryQuery, V> {
    (moka::sync::Cache::builder()
        .max_capacity(MAX_TRANSIENT_ENTRIES)
        .time_to_live(ttl))
    .eviction_policy(moka::policy::EvictionPolicy::lru())
    .build()
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test]
    async fn slow_lookup_does_not_overwrite_newer_result_on_disk() {
        let state_dir = tempfile::tempdir().unwrap();
        let settings = toml::from_str("url = 'http://127.0.0.1:1'").unwrap();
        let store =
            LookupResultStore::new(&settings, state_dir.path(), Arc::default(), None).unwrap();
        let query = RegistryQuery::Versions {
            subject: "s".into(),
        };
        let version_list = LookupResult::Subject(SubjectInfo::Versions([1].into()).into());
        let earlier = Instant::now();
        let later = LookupResultOrigin::SingleReplica(earlier + Duration::from_secs(1));
        store
            .store_result(&query, version_list.clone(), later)
            .await;
        store
            .store_result(
                &query,
                LookupResult::NotFound,
                LookupResultOrigin::AllReplicas(earlier),
            )
            .await;
        assert_eq!(store.get_result(&query), version_list);
        assert_eq!(
            store.files.read(&build_state_file_name(&query)).await,
            Some(version_list)
        );
    }
}
