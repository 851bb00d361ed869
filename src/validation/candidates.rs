//! The schemas that a record without a schema id is tried against.

use super::batch_context::{BatchValidationContext, CandidateRefreshState};
use super::dependencies::LookupDependencies;
use super::lookup::RegistryView;
use super::resolver::{ResolvedSchema, ResolvedVersions};
use crate::config::PartPolicy;
use crate::schema::framing::RecordPart;

/// After this many versions have not matched a record, the version list is looked up again together
/// with the older versions, because the record may use a new one.
const VERSIONS_BEFORE_LIST_REFRESH: usize = 4;

#[derive(Debug, Default)]
pub(super) struct CandidateSchemas {
    versions: ResolvedVersions,
    dependencies: LookupDependencies,
    /// The index in `versions.schemas` of the schema that matched the previous record.
    last_match_index: usize,
}

impl CandidateSchemas {
    pub(super) fn evict_if_stale(&mut self, registry: &impl RegistryView) {
        if !self.dependencies.is_current(registry) {
            *self = Self::default();
        }
    }

    pub(super) fn estimate_heap_bytes(&self) -> usize {
        let schemas = &self.versions.schemas;
        let schema_bytes = schemas.iter().map(ResolvedSchema::estimate_heap_bytes);
        schemas.capacity() * size_of::<ResolvedSchema>()
            + schema_bytes.sum::<usize>()
            + self.dependencies.estimate_heap_bytes()
    }

    pub(super) fn get_newest(&self) -> Option<&ResolvedSchema> {
        self.versions.schemas.first()
    }

    /// Whether any schema satisfies `is_match`. Tries the last match first, then the newest.
    pub(super) fn has_matching_schema(
        &mut self,
        is_match: impl Fn(&ResolvedSchema) -> bool,
    ) -> bool {
        let (schemas, last_index) = (&self.versions.schemas, self.last_match_index);
        if schemas.get(last_index).is_some_and(&is_match) {
            return true;
        }
        let match_index = (schemas.iter().enumerate())
            .position(|(index, schema)| index != last_index && is_match(schema));
        self.last_match_index = match_index.unwrap_or(last_index);
        match_index.is_some()
    }

    /// Resolves the schemas again from the current lookup results. On failure, keeps the previous
    /// ones and returns the state for a record that none of them matches.
    pub(super) fn resolve_again(
        &mut self,
        part: RecordPart,
        policy: &PartPolicy,
        context: &mut BatchValidationContext<'_, impl RegistryView>,
    ) -> Option<CandidateRefreshState> {
        let mut resolver = context.create_resolver(part, policy);
        match (resolver.resolve_candidates(), resolver.into_dependencies()) {
            (Ok(versions), dependencies) => {
                (self.versions, self.dependencies) = (versions, dependencies);
                None
            }
            (Err(error), dependencies) => {
                Some(context.handle_resolve_error(error, &dependencies).map_or(
                    CandidateRefreshState::LookupPending,
                    CandidateRefreshState::Rejected,
                ))
            }
        }
    }

    /// For a record that no schema matches: requests the lookups that must precede its rejection.
    pub(super) fn confirm_mismatch(
        &self,
        context: &mut BatchValidationContext<'_, impl RegistryView>,
    ) -> CandidateRefreshState {
        if self.versions.next_queries.is_empty() {
            return match context.confirm_rejection(&self.dependencies) {
                true => CandidateRefreshState::Current,
                false => CandidateRefreshState::LookupPending,
            };
        }
        let refreshes_list = self.versions.schemas.len() >= VERSIONS_BEFORE_LIST_REFRESH;
        (self.dependencies.iter_outdated_queries())
            .filter(|_| refreshes_list)
            .chain(self.versions.next_queries.iter().cloned())
            .for_each(|query| query.push_unique(&mut context.result.pending_queries));
        CandidateRefreshState::LookupPending
    }
}
