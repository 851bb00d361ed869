//! The lookup results that a schema resolution depends on.

use super::lookup::{LookupFreshness, LookupResult, RegistryQuery, RegistryView};

#[derive(Debug, Default)]
pub(super) struct LookupDependencies(Vec<(RegistryQuery, LookupResult, LookupFreshness)>);

impl LookupDependencies {
    pub(super) fn push(
        &mut self,
        query: RegistryQuery,
        result: LookupResult,
        freshness: LookupFreshness,
    ) {
        self.0.push((query, result, freshness));
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn estimate_heap_bytes(&self) -> usize {
        self.0.capacity() * size_of::<(RegistryQuery, LookupResult, LookupFreshness)>()
    }

    /// Treats the found results from `start_index` on as authoritative, because they cannot change.
    pub(super) fn mark_immutable(&mut self, start_index: usize) {
        for (_, result, freshness) in self.0.iter_mut().skip(start_index) {
            if result.is_found() {
                *freshness = LookupFreshness::Authoritative;
            }
        }
    }

    pub(super) fn is_current(&self, registry: &impl RegistryView) -> bool {
        // Not-found results expire quickly, and no schema is accepted because of one.
        let mut found_results = self.0.iter().filter(|(_, result, _)| result.is_found());
        found_results.all(|(query, result, _)| {
            registry
                .get_result(query)
                .is_some_and(|current| current.is_same_result(result))
        })
    }

    pub(super) fn iter_queries(&self) -> impl Iterator<Item = RegistryQuery> {
        self.0.iter().map(|(query, ..)| query.clone())
    }

    /// The queries whose results were requested before the request arrived.
    pub(super) fn iter_outdated_queries(&self) -> impl Iterator<Item = RegistryQuery> {
        self.0
            .iter()
            .filter(|(.., freshness)| *freshness == LookupFreshness::Stale)
            .map(|(query, ..)| query.clone())
    }

    /// The queries whose results are not authoritative. They must be repeated before a record is
    /// rejected.
    pub(super) fn iter_stale_queries(&self) -> impl Iterator<Item = RegistryQuery> {
        self.0
            .iter()
            .filter(|(.., freshness)| *freshness != LookupFreshness::Authoritative)
            .map(|(query, ..)| query.clone())
    }
}
