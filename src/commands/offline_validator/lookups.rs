//! Runs a command's registry lookups, and decides when to abandon one.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::time::Duration;
use std::{mem, vec};

use reqwest::StatusCode;
use tokio::time::{Instant, timeout};

use super::error::AbandonedLookupError;
use crate::registry::{
    LookupContext, PendingValidation, RegistryUnavailable, RejectionLookupCache, SchemaRegistry,
};
use crate::validation::{RegistryQuery, RegistryView};

/// How long failed lookups are retried.
const RETRY_TIMEOUT: Duration = Duration::from_secs(2);
/// After this many consecutive abandoned chunks of lookups, the registry is no longer queried.
const MAX_CONSECUTIVE_FAILURES: u32 = 3;

pub(super) struct CommandLookups {
    context: LookupContext,
    history: LookupHistory,
}

#[derive(Default)]
struct LookupHistory {
    rejection_cache: RejectionLookupCache,
    abandoned_lookups: HashMap<RegistryQuery, AbandonedLookupError>,
    consecutive_failures: u32,
    /// The error of the last chunk that counted towards `consecutive_failures`.
    outage_error: Option<AbandonedLookupError>,
}

/// The outcomes of the lookups so far.
#[derive(Clone, Copy)]
pub(crate) struct LookupOutcomes<'a> {
    context: &'a LookupContext,
    history: &'a LookupHistory,
}

/// Fetches the queries of `validate` in chunks, each with its own timeout, and calls it again only
/// after the last chunk.
struct ChunkedValidation<'a, F> {
    validate: F,
    history: &'a mut LookupHistory,
    remaining_queries: vec::IntoIter<RegistryQuery>,
    chunk: Vec<RegistryQuery>,
    chunk_timeout: Duration,
    has_timed_out: bool,
}

impl CommandLookups {
    pub(super) fn new(registry: SchemaRegistry) -> Self {
        Self {
            context: LookupContext::new(registry, Instant::now()),
            history: LookupHistory::default(),
        }
    }

    pub(super) fn get_outcomes(&self) -> LookupOutcomes<'_> {
        LookupOutcomes {
            context: &self.context,
            history: &self.history,
        }
    }

    /// Calls `validate` and fetches the queries that it returns, until it returns none. It must not
    /// return a query that has been abandoned.
    pub(super) async fn run_validation(
        &mut self,
        validate: impl FnMut(LookupOutcomes<'_>) -> Vec<RegistryQuery>,
    ) {
        let mut validation = ChunkedValidation {
            validate,
            history: &mut self.history,
            remaining_queries: vec::IntoIter::default(),
            chunk: Vec::new(),
            chunk_timeout: RETRY_TIMEOUT,
            has_timed_out: false,
        };
        let queries = validation.start_next_chunk(&self.context);
        let Ok(()) = self
            .context
            .complete_validation(&mut validation, queries)
            .await;
    }
}

impl<'a> LookupOutcomes<'a> {
    pub(crate) fn get_registry_view(self) -> impl RegistryView + 'a {
        self.context.as_view(&self.history.rejection_cache)
    }

    pub(super) fn is_abandoned(self, query: &RegistryQuery) -> bool {
        self.history.abandoned_lookups.contains_key(query)
    }

    /// The error of the first of `queries` that was abandoned.
    pub(super) fn find_abandoned_lookup_error(
        self,
        queries: &[RegistryQuery],
    ) -> Option<AbandonedLookupError> {
        queries
            .iter()
            .find_map(|query| self.history.abandoned_lookups.get(query))
            .cloned()
    }
}

impl<F: FnMut(LookupOutcomes<'_>) -> Vec<RegistryQuery>> ChunkedValidation<'_, F> {
    /// Returns the queries to fetch next, or none if the validation is complete.
    fn start_next_chunk(&mut self, context: &LookupContext) -> Vec<RegistryQuery> {
        loop {
            if self.remaining_queries.as_slice().is_empty() {
                let history = &*self.history;
                let mut queries = (self.validate)(LookupOutcomes { context, history });
                let mut seen_queries = HashSet::new();
                queries.retain(|query| seen_queries.insert(query.clone()));
                self.remaining_queries = queries.into_iter();
            }
            let queries = self.remaining_queries.by_ref();
            self.chunk = queries
                .take(LookupContext::MAX_CONCURRENT_LOOKUPS)
                .collect();
            let outage_error = (self.history.outage_error.clone())
                .filter(|_| self.history.consecutive_failures >= MAX_CONSECUTIVE_FAILURES);
            let Some(error) = outage_error.filter(|_| !self.chunk.is_empty()) else {
                self.chunk_timeout = context.get_hold_timeout().max(RETRY_TIMEOUT);
                return self.chunk.clone();
            };
            let abandoned = self.chunk.drain(..).map(|query| (query, error.clone()));
            self.history.abandoned_lookups.extend(abandoned);
        }
    }

    fn abandon_chunk(&mut self, context: &LookupContext) {
        let mut outage_error = None;
        for query in mem::take(&mut self.chunk) {
            let failure = context.get_failure(&query);
            let error = (failure.cloned()).map_or(
                AbandonedLookupError::Timeout,
                AbandonedLookupError::Unavailable,
            );
            // HTTP 403 can apply to one subject, so other lookups may still succeed.
            if !matches!(
                failure,
                Some(RegistryUnavailable::UnexpectedResponse {
                    status: StatusCode::FORBIDDEN,
                    ..
                })
            ) {
                outage_error = Some(error.clone());
            }
            self.history.abandoned_lookups.insert(query, error);
        }
        if outage_error.is_some() {
            self.history.consecutive_failures += 1;
            self.history.outage_error = outage_error;
        }
    }
}

impl<F: FnMut(LookupOutcomes<'_>) -> Vec<RegistryQuery>> PendingValidation
    for ChunkedValidation<'_, F>
{
    type Error = Infallible;

    async fn validate(
        &mut self,
        lookups: &mut LookupContext,
    ) -> Result<Vec<RegistryQuery>, Infallible> {
        if self.has_timed_out {
            self.abandon_chunk(lookups);
            return Ok(self.start_next_chunk(lookups));
        }
        self.chunk
            .retain(|query| lookups.get_failure(query).is_some());
        if self.chunk.is_empty() {
            self.history.consecutive_failures = 0;
            return Ok(self.start_next_chunk(lookups));
        }
        self.chunk_timeout = RETRY_TIMEOUT;
        Ok(self.chunk.clone())
    }

    async fn wait_for_fetch(&mut self, fetch: impl Future<Output = ()>) -> Result<(), Infallible> {
        self.has_timed_out = timeout(self.chunk_timeout, fetch).await.is_err();
        Ok(())
    }
}
