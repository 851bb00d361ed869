//! Validation outside the proxy, for commands that have single records and can block on the
//! registry.
//!
//! Each run starts with an empty cache. Results stored by a running proxy could make an unavailable
//! registry appear available, or a superseded version appear current.

mod error;
mod lookups;
mod violations;

use std::sync::Arc;

use tempfile::TempDir;
use tokio::runtime::Runtime;

pub(crate) use error::{AbandonedLookupError, OfflineValidatorError};
pub(crate) use violations::ViolationCounter;

use crate::client::ConsumedRecord;
use crate::config::{Config, RegistryConfig};
use crate::registry::SchemaRegistry;
use crate::validation::{
    LookupFreshness, LookupResult, RegistryQuery, RegistryView, SubjectReport, TopicValidator,
};
use lookups::{CommandLookups, LookupOutcomes};
use violations::RecordViolation;

pub(crate) struct OfflineValidator {
    lookups: CommandLookups,
    has_several_urls: bool,
    scratch: Vec<u8>,
    runtime: Runtime,
    _state_dir: TempDir,
}

#[derive(Clone, Debug)]
pub(crate) enum ValidationOutcome {
    Valid,
    Invalid(RecordViolation),
    /// A registry lookup failed, so the record's validity is unknown.
    Unchecked(AbandonedLookupError),
}

impl OfflineValidator {
    /// Rejections are based on lookups made after this call, so call it only after the records to
    /// validate were written.
    pub(crate) fn new(config: &mut Config) -> Result<Self, OfflineValidatorError> {
        let state_dir = tempfile::tempdir().map_err(OfflineValidatorError::CreateStateDir)?;
        config.set_state_dir(state_dir.path());
        let runtime = Runtime::new().map_err(OfflineValidatorError::StartRuntime)?;
        let registry =
            runtime.block_on(async { SchemaRegistry::new(config, &Arc::default(), None) })?;
        Ok(Self {
            lookups: CommandLookups::new(registry),
            has_several_urls: matches!(&config.registry, RegistryConfig::Remote(remote) if remote.urls.len() > 1),
            scratch: vec![0; config.limits.decompressed_batch],
            runtime,
            _state_dir: state_dir,
        })
    }

    /// Validates each of `records` with the entry of `validators` at its paired index. Lookups for
    /// different records run concurrently.
    pub(crate) fn validate_records(
        &mut self,
        validators: &mut [TopicValidator],
        records: &[(usize, &ConsumedRecord)],
    ) -> Vec<ValidationOutcome> {
        let mut outcomes = vec![ValidationOutcome::Valid; records.len()];
        let mut pending_indexes: Vec<_> = (0..records.len()).collect();
        self.runtime
            .block_on(self.lookups.run_validation(|lookups| {
                let mut queries = Vec::new();
                pending_indexes.retain(|&index| {
                    let (validator_index, record) = records[index];
                    let result = validators[validator_index].validate_unbatched_record(
                        (record.key.as_deref(), record.value.as_deref()),
                        record.iter_headers(),
                        &mut self.scratch,
                        &lookups.get_registry_view(),
                    );
                    if let Some(violation) = result.violations.first() {
                        outcomes[index] =
                            ValidationOutcome::Invalid(RecordViolation::from_violation(violation));
                        return false;
                    }
                    // The key's lookup can fail while the value's finds a violation, or the reverse.
                    let (abandoned_queries, pending_queries): (Vec<_>, Vec<_>) =
                        (result.pending_queries.into_iter())
                            .partition(|query| lookups.is_abandoned(query));
                    if !pending_queries.is_empty() {
                        queries.extend(pending_queries);
                        return true;
                    }
                    if let Some(error) = lookups.find_abandoned_lookup_error(&abandoned_queries) {
                        outcomes[index] = ValidationOutcome::Unchecked(error);
                    }
                    false
                });
                queries
            }));
        outcomes
    }

    /// Calls `build_report` and fetches its pending queries, until it returns a complete report.
    pub(crate) fn resolve_subject_report(
        &mut self,
        build_report: impl Fn(LookupOutcomes<'_>) -> SubjectReport,
    ) -> Result<SubjectReport, OfflineValidatorError> {
        let mut report = SubjectReport::default();
        self.runtime
            .block_on(self.lookups.run_validation(|lookups| {
                report = build_report(lookups);
                match lookups.find_abandoned_lookup_error(&report.pending_queries) {
                    Some(_) => Vec::new(),
                    None => (report.pending_queries.iter())
                        .chain(&report.unconfirmed_queries)
                        .filter(|query| {
                            lookups
                                .find_abandoned_lookup_error(std::slice::from_ref(query))
                                .is_none()
                        })
                        .cloned()
                        .collect(),
                }
            }));
        self.ensure_not_abandoned(&report.pending_queries)?;
        Ok(report)
    }

    /// Fetches a result, which may be "not found", for each of `queries`, from any server that has
    /// one. Returns the error of the first query that failed.
    pub(crate) fn prefetch_lookup_results(
        &mut self,
        queries: &[RegistryQuery],
    ) -> Result<(), OfflineValidatorError> {
        self.runtime
            .block_on(self.lookups.run_validation(|lookups| {
                let is_pending = |query: &&RegistryQuery| {
                    let needs_lookup = |(result, freshness): (LookupResult, _)| {
                        self.has_several_urls
                            && !result.is_found()
                            && freshness != LookupFreshness::Authoritative
                    };
                    lookups
                        .get_registry_view()
                        .get(query)
                        .is_none_or(needs_lookup)
                        && lookups
                            .find_abandoned_lookup_error(std::slice::from_ref(query))
                            .is_none()
                };
                queries.iter().filter(is_pending).cloned().collect()
            }));
        self.ensure_not_abandoned(queries)
    }

    pub(crate) fn get_registry_view(&self) -> impl RegistryView + '_ {
        self.lookups.get_outcomes().get_registry_view()
    }

    pub(crate) fn get_lookup_result(&self, query: &RegistryQuery) -> Option<LookupResult> {
        self.get_registry_view().get_result(query)
    }

    fn ensure_not_abandoned(&self, queries: &[RegistryQuery]) -> Result<(), OfflineValidatorError> {
        let error = self
            .lookups
            .get_outcomes()
            .find_abandoned_lookup_error(queries);
        error.map_or(Ok(()), |error| Err(error.into()))
    }
}
