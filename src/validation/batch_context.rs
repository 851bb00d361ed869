//! The state of one batch's validation: its result so far, and the schemas that failed to resolve.

use foldhash::HashMap;

use super::dependencies::LookupDependencies;
use super::lookup::RegistryView;
use super::lookup_session::SchemaResolveError;
use super::resolver::{DeclaredSchemaKey, SchemaResolver};
use super::result::{BatchValidationResult, RecordPartError};
use crate::config::PartPolicy;
use crate::schema::framing::RecordPart;
use crate::schema::work;

pub(super) struct BatchValidationContext<'a, F> {
    topic: &'a str,
    registry: &'a F,
    pub(super) result: BatchValidationResult,
    /// The index of the record being validated.
    pub(super) record_index: u32,
    /// The schemas that failed to resolve, so that each is tried once per batch. `None` means that
    /// a lookup is pending.
    pub(super) unresolved_schemas:
        HashMap<(RecordPart, DeclaredSchemaKey), Option<RecordPartError>>,
    /// For the key and the value, the outcome of refreshing the candidates, or `None` before the
    /// refresh.
    pub(super) refresh_states: [Option<CandidateRefreshState>; 2],
}

#[derive(Clone, Debug)]
pub(super) enum CandidateRefreshState {
    Current,
    LookupPending,
    Rejected(RecordPartError),
}

impl<'a, F: RegistryView> BatchValidationContext<'a, F> {
    pub(super) fn new(topic: &'a str, registry: &'a F) -> Self {
        Self {
            topic,
            registry,
            result: BatchValidationResult::default(),
            record_index: 0,
            unresolved_schemas: HashMap::default(),
            refresh_states: [None, None],
        }
    }

    pub(super) fn create_resolver<'p>(
        &self,
        part: RecordPart,
        policy: &'p PartPolicy,
    ) -> SchemaResolver<'p, F>
    where
        'a: 'p,
    {
        SchemaResolver::new(self.topic, part, policy, self.registry)
    }

    pub(super) fn add_violation(&mut self, part: RecordPart, error: &RecordPartError) {
        // The record is validated again with a larger allowance.
        if work::get_shortage().is_some() {
            return;
        }
        self.result
            .add_violation(self.topic, part, self.record_index, error);
    }

    /// Converts `resolve_error` to the record's error, or returns `None` if a lookup must complete
    /// first.
    pub(super) fn handle_resolve_error(
        &mut self,
        resolve_error: SchemaResolveError,
        dependencies: &LookupDependencies,
    ) -> Option<RecordPartError> {
        match resolve_error {
            SchemaResolveError::LookupRequired(queries) => queries
                .into_iter()
                .for_each(|query| query.push_unique(&mut self.result.pending_queries)),
            SchemaResolveError::Rejected(rejection) if self.confirm_rejection(dependencies) => {
                return Some(RecordPartError::Schema(
                    rejection.get_reason(),
                    rejection.to_string().into(),
                ));
            }
            SchemaResolveError::Rejected(..) => {}
        }
        None
    }

    /// Whether `dependencies` are all authoritative, so that a record can be rejected. If so, adds
    /// their queries to `rejection_queries`; otherwise adds the stale ones to `pending_queries`.
    pub(super) fn confirm_rejection(&mut self, dependencies: &LookupDependencies) -> bool {
        let is_authoritative = dependencies.iter_stale_queries().next().is_none();
        match is_authoritative {
            true => dependencies
                .iter_queries()
                .for_each(|query| query.push_unique(&mut self.result.rejection_queries)),
            false => dependencies
                .iter_stale_queries()
                .for_each(|query| query.push_unique(&mut self.result.pending_queries)),
        }
        is_authoritative
    }
}
