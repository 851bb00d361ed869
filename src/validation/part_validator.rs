//! Validates either the keys or the values of one topic.

use super::batch_context::{BatchValidationContext, CandidateRefreshState};
use super::candidates::CandidateSchemas;
use super::lookup::RegistryView;
use super::payload::{BufferTooSmall, ScratchBuffer, extract_payload};
use super::resolver::{DeclaredSchemaKey, ResolvedSchema};
use super::result::RecordPartError;
use super::schema_cache::ResolvedSchemaCache;
use crate::config::{PartPolicy, ValidationLevel};
use crate::schema::framing::{self, FramedPayload, RecordHeaderIterator, RecordPart};
use crate::schema::{Leniency, RootType, ValidationOptions, rules, work};

/// The steps that a failed candidate counts for, in addition to one for every 4 bytes of payload.
const FAILED_CANDIDATE_STEPS: u64 = 64;

#[derive(Debug)]
pub(super) struct RecordPartValidator {
    pub(super) part: RecordPart,
    pub(super) policy: PartPolicy,
    max_depth: usize,
    pub(super) schemas: ResolvedSchemaCache,
    /// Used with `framing = "none"`.
    candidates: CandidateSchemas,
}

impl RecordPartValidator {
    pub(super) fn new(part: RecordPart, policy: PartPolicy, max_depth: usize) -> Self {
        Self {
            max_depth,
            part,
            policy,
            schemas: ResolvedSchemaCache::default(),
            candidates: Default::default(),
        }
    }

    pub(super) fn evict_stale_schemas(&mut self, registry: &impl RegistryView) {
        self.schemas.evict_stale_schemas(registry);
        self.candidates.evict_if_stale(registry);
    }

    pub(super) fn estimate_heap_bytes(&self) -> usize {
        self.schemas.estimate_heap_bytes() + self.candidates.estimate_heap_bytes()
    }

    /// If not, every key or value except null is valid.
    pub(super) fn uses_schema(&self) -> bool {
        self.policy.validation_level != ValidationLevel::NonNull
    }

    pub(super) fn build_options(&self, leniency: Leniency) -> ValidationOptions {
        let max_depth = self.max_depth;
        ValidationOptions {
            leniency,
            max_depth,
        }
    }

    #[inline(always)]
    pub(super) fn validate_part<'r>(
        &mut self,
        bytes: Option<&'r [u8]>,
        headers: impl RecordHeaderIterator<'r>,
        scratch: &mut ScratchBuffer<'_>,
        context: &mut BatchValidationContext<'_, impl RegistryView>,
    ) -> Result<(), BufferTooSmall> {
        match (bytes, self.policy.id_location) {
            (None, _) if self.policy.allow_null => {}
            (None, _) => context.add_violation(self.part, &RecordPartError::Null),
            (Some(_), None) if !self.uses_schema() => {}
            (Some(bytes), None) => self.validate_unframed_payload(bytes, context),
            (Some(bytes), Some(id_location)) => {
                match framing::split_schema_id(
                    (self.policy.dialect, id_location),
                    self.part,
                    bytes,
                    headers,
                ) {
                    Ok(framed) => return self.validate_framed_payload(framed, scratch, context),
                    Err(error) => {
                        context.add_violation(self.part, &RecordPartError::Framing(error))
                    }
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn validate_framed_payload(
        &mut self,
        framed: FramedPayload<'_>,
        scratch: &mut ScratchBuffer<'_>,
        context: &mut BatchValidationContext<'_, impl RegistryView>,
    ) -> Result<(), BufferTooSmall> {
        let id = framed.id;
        let key = DeclaredSchemaKey { id, root: None };
        let Some(resolved) = self
            .schemas
            .select_schema(key, self.part, &self.policy, context)
        else {
            return Ok(());
        };
        let needs_root = resolved.label.is_none();
        let Some(schema) = &resolved.schema else {
            return Ok(());
        };
        if resolved.leniency.is_none() && !needs_root {
            return Ok(());
        }
        let (root, body) =
            match extract_payload(schema, framed, self.policy.allow_missing_indexes, scratch)? {
                Ok(payload) => payload,
                Err(error) => {
                    context.add_violation(
                        self.part,
                        &RecordPartError::Payload(error, resolved.get_label()),
                    );
                    return Ok(());
                }
            };
        let key = DeclaredSchemaKey {
            id,
            root: Some(root),
        };
        if needs_root
            && self
                .schemas
                .select_schema(key, self.part, &self.policy, context)
                .is_none()
        {
            return Ok(());
        }
        if let Some(resolved) = self.schemas.get_last_used()
            && let Err(error) = self.validate_payload(resolved, root, body)
        {
            context.add_violation(self.part, &error);
        }
        Ok(())
    }

    #[inline(always)]
    fn validate_payload(
        &self,
        resolved: &ResolvedSchema,
        root: RootType,
        body: &[u8],
    ) -> Result<(), RecordPartError> {
        let (Some(leniency), Some(schema)) = (resolved.leniency, &resolved.schema) else {
            return Ok(());
        };
        let options = self.build_options(leniency);
        schema
            .validate_as(root, body, &options)
            .map_err(|error| RecordPartError::Payload(error, resolved.get_label()))?;
        if resolved.rules.is_empty() {
            return Ok(());
        }
        rules::evaluate_rules(schema, root, body, &options, resolved.rules.iter())
            .map_err(|error| RecordPartError::Rule(error, resolved.get_label()))
    }

    /// Validates a payload without a schema id. It is valid if any candidate schema accepts it.
    fn validate_unframed_payload(
        &mut self,
        body: &[u8],
        context: &mut BatchValidationContext<'_, impl RegistryView>,
    ) {
        let part_index = self.part as usize;
        // The batch is validated again after the lookup.
        if matches!(
            context.refresh_states[part_index],
            Some(CandidateRefreshState::LookupPending)
        ) || self.matches_candidate(body)
        {
            return;
        }
        if context.refresh_states[part_index].is_none() {
            // The record may use a version that was fetched after the candidates were resolved.
            context.refresh_states[part_index] =
                self.candidates
                    .resolve_again(self.part, &self.policy, context);
            if self.matches_candidate(body) {
                return;
            }
        }
        let refresh_state = context.refresh_states[part_index]
            .take()
            .unwrap_or_else(|| self.candidates.confirm_mismatch(context));
        match (&refresh_state, self.candidates.get_newest()) {
            (CandidateRefreshState::Rejected(error), _) => context.add_violation(self.part, error),
            (CandidateRefreshState::Current, Some(newest)) => {
                if let Err(error) = self.validate_payload(newest, RootType::default(), body) {
                    context.add_violation(self.part, &error);
                }
            }
            _ => {}
        }
        context.refresh_states[part_index] = Some(refresh_state);
    }

    /// Also true after a shortage, since that record is validated again and needs no lookup.
    fn matches_candidate(&mut self, body: &[u8]) -> bool {
        let max_depth = self.max_depth;
        self.candidates.has_matching_schema(|resolved| {
            let (Some(leniency), Some(schema)) = (resolved.leniency, &resolved.schema) else {
                return true;
            };
            let (root, options) = (
                RootType::default(),
                ValidationOptions {
                    leniency,
                    max_depth,
                },
            );
            let is_valid = schema.is_valid_as(root, body, &options)
                && (resolved.rules.is_empty()
                    || rules::evaluate_rules(schema, root, body, &options, resolved.rules.iter())
                        .is_ok());
            if !is_valid {
                work::charge_steps(FAILED_CANDIDATE_STEPS + body.len() as u64 / 4);
            }
            is_valid || work::get_shortage().is_some()
        })
    }
}
