//! Reads the lookup results for one schema resolution, and records them as its dependencies.

use std::sync::Arc;

use super::dependencies::LookupDependencies;
use super::lookup::{
    LookupFreshness, LookupResult, RegistryFeature, RegistryQuery, RegistryView, SubjectInfo,
};
use super::registered_schema::RegisteredSchema;
use super::rejection::SchemaRejection;
use crate::schema::framing::SchemaId;

/// Why a schema could not be resolved.
#[derive(Clone, Debug)]
pub(super) enum SchemaResolveError {
    LookupRequired(Vec<RegistryQuery>),
    Rejected(SchemaRejection),
}

pub(super) struct LookupSession<'a, F> {
    registry: &'a F,
    pub(super) dependencies: LookupDependencies,
}

impl<'a, F: RegistryView> LookupSession<'a, F> {
    pub(super) fn new(registry: &'a F) -> Self {
        Self {
            registry,
            dependencies: LookupDependencies::default(),
        }
    }

    /// The schema with `id` in the context of `subject`.
    pub(super) fn find_schema(
        &mut self,
        id: SchemaId,
        subject: &str,
    ) -> Result<Option<Arc<RegisteredSchema>>, SchemaResolveError> {
        Ok(
            match self.get_result(RegistryQuery::for_schema(id, subject))? {
                LookupResult::Schema(registered) => Some(registered),
                _ => None,
            },
        )
    }

    pub(super) fn get_subject_info(
        &mut self,
        query: RegistryQuery,
    ) -> Result<Option<SubjectInfo>, SchemaResolveError> {
        Ok(self.get_result(query)?.as_subject_info().cloned())
    }

    pub(super) fn has_feature(
        &mut self,
        feature: RegistryFeature,
    ) -> Result<bool, SchemaResolveError> {
        let subject_info = self.get_subject_info(RegistryQuery::Feature(feature))?;
        Ok(subject_info == Some(SubjectInfo::HasFeature(true)))
    }

    fn get_result(&mut self, query: RegistryQuery) -> Result<LookupResult, SchemaResolveError> {
        let Some((result, mut freshness)) = self.registry.get(&query) else {
            return Err(SchemaResolveError::LookupRequired(vec![query]));
        };
        // A feature is refreshed in the background only, so that it adds no call to a rejection.
        if matches!(query, RegistryQuery::Feature(_)) {
            freshness = LookupFreshness::Authoritative;
        }
        self.dependencies.push(query, result.clone(), freshness);
        Ok(result)
    }
}
