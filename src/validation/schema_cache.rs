//! One connection's cache of the schemas that a topic's keys or values have resolved by id.

use super::batch_context::BatchValidationContext;
use super::dependencies::LookupDependencies;
use super::lookup::RegistryView;
use super::resolver::{DeclaredSchemaKey, ResolvedSchema};
use crate::config::PartPolicy;
use crate::schema::framing::RecordPart;

/// Bounds the memory that a batch with many distinct unknown schema ids can use.
const MAX_UNRESOLVED_SCHEMAS: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct ResolvedSchemaCache {
    /// Sorted by `DeclaredSchemaKey`.
    resolved_schemas: Vec<(ResolvedSchema, LookupDependencies)>,
    /// The index in `resolved_schemas` of the previous record's schema.
    last_used_index: usize,
}

impl ResolvedSchemaCache {
    pub(super) fn evict_stale_schemas(&mut self, registry: &impl RegistryView) {
        self.resolved_schemas
            .retain(|(_, dependencies)| dependencies.is_current(registry));
    }

    pub(super) fn estimate_heap_bytes(&self) -> usize {
        let entry_bytes = self
            .resolved_schemas
            .iter()
            .map(|(resolved, dependencies)| {
                resolved.estimate_heap_bytes() + dependencies.estimate_heap_bytes()
            });
        self.resolved_schemas.capacity() * size_of::<(ResolvedSchema, LookupDependencies)>()
            + entry_bytes.sum::<usize>()
    }

    /// The schema that [`Self::select_schema`] last returned. After an eviction it may be another
    /// cached schema.
    #[inline(always)]
    pub(super) fn get_last_used(&self) -> Option<&ResolvedSchema> {
        self.resolved_schemas
            .get(self.last_used_index)
            .map(|(resolved, _)| resolved)
    }

    /// Returns the resolved schema for `key`, or records the violation or the pending lookup in
    /// `context`.
    #[inline(always)]
    pub(super) fn select_schema(
        &mut self,
        key: DeclaredSchemaKey,
        part: RecordPart,
        policy: &PartPolicy,
        context: &mut BatchValidationContext<'_, impl RegistryView>,
    ) -> Option<&ResolvedSchema> {
        if self
            .get_last_used()
            .is_none_or(|resolved| resolved.key != key)
        {
            self.last_used_index = self.find_or_resolve_schema(key, part, policy, context)?;
        }
        self.get_last_used()
    }

    #[inline(never)]
    fn find_or_resolve_schema(
        &mut self,
        key: DeclaredSchemaKey,
        part: RecordPart,
        policy: &PartPolicy,
        context: &mut BatchValidationContext<'_, impl RegistryView>,
    ) -> Option<usize> {
        let index = match self
            .resolved_schemas
            .binary_search_by_key(&key, |(resolved, _)| resolved.key)
        {
            Ok(index) => return Some(index),
            Err(index) => index,
        };
        let error = match context.unresolved_schemas.get(&(part, key)) {
            Some(error) => error.clone(),
            None => {
                let mut resolver = context.create_resolver(part, policy);
                match (resolver.resolve_schema(key), resolver.into_dependencies()) {
                    (Ok(resolved), dependencies) => {
                        self.resolved_schemas
                            .insert(index, (resolved, dependencies));
                        return Some(index);
                    }
                    (Err(resolve_error), dependencies) => {
                        context.handle_resolve_error(resolve_error, &dependencies)
                    }
                }
            }
        };
        if let Some(error) = &error {
            context.add_violation(part, error);
        }
        if context.unresolved_schemas.len() < MAX_UNRESOLVED_SCHEMAS {
            context.unresolved_schemas.insert((part, key), error);
        }
        None
    }
}
