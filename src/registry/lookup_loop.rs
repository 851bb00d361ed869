//! The loop that completes a validation: fetch the pending lookups, validate again, and repeat.

use super::lookup_context::LookupContext;
use crate::validation::RegistryQuery;

/// A validation that needs lookup results which are not cached.
pub(crate) trait PendingValidation {
    type Error;

    /// Validates with the results in `lookups`, and returns the queries that are still pending. An
    /// empty list ends the loop.
    async fn validate(
        &mut self,
        lookups: &mut LookupContext,
    ) -> Result<Vec<RegistryQuery>, Self::Error>;

    /// Waits for `fetch`, which does not complete while the registry keeps failing, so the wait
    /// needs a timeout. Returning early cancels the lookups.
    async fn wait_for_fetch(&mut self, fetch: impl Future<Output = ()>) -> Result<(), Self::Error>;
}

impl LookupContext {
    /// Fetches `pending_queries` and repeats `validation`, until no query is pending or `validation`
    /// returns an error. The caller makes the first attempt, so a validation whose results are all
    /// cached never enters this loop.
    pub(crate) async fn complete_validation<V: PendingValidation>(
        &mut self,
        validation: &mut V,
        mut pending_queries: Vec<RegistryQuery>,
    ) -> Result<(), V::Error> {
        while !pending_queries.is_empty() {
            validation
                .wait_for_fetch(self.fetch_pending_queries(&pending_queries))
                .await?;
            pending_queries = validation.validate(self).await?;
        }
        Ok(())
    }
}
