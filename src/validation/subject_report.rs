//! Lists the subjects and versions that a policy accepts, using the same resolver as the proxy.

use std::sync::Arc;

use serde::Serialize;

use super::TopicValidator;
use super::lookup::{LookupFreshness, RegistryQuery, RegistryView, SubjectInfo};
use super::lookup_session::SchemaResolveError;
use super::registered_schema::RegisteredSchema;
use super::resolver::{DeclaredSchemaKey, SchemaResolver};
use crate::config::ValidationLevel;
use crate::schema::framing::{RecordPart, SchemaId};

/// Replaces the record name in a subject that depends on it.
const RECORD_NAME_PLACEHOLDER: &str = "{namespace}.{name}";

/// The subjects and versions resolved so far. The report is complete when `pending_queries` is
/// empty.
#[derive(Debug, Default)]
pub struct SubjectReport {
    pub subjects: Vec<ReportedSubject>,
    pub pending_queries: Vec<RegistryQuery>,
    /// Lookups to repeat on every server, because another server may add to their results. The
    /// report holds even if they fail.
    pub unconfirmed_queries: Vec<RegistryQuery>,
}

#[derive(Debug, Serialize)]
pub struct ReportedSubject {
    pub subject: String,
    /// Whether `subject` is a glob or depends on each record's schema. Its versions then cannot be
    /// listed.
    #[serde(rename = "pattern")]
    pub is_pattern: bool,
    pub versions: Vec<ReportedVersion>,
}

#[derive(Debug, Serialize)]
pub struct ReportedVersion {
    pub version: i32,
    pub id: SchemaId,
    /// The error message for a producer that uses this version, or `None` if it is accepted.
    #[serde(rename = "refusal")]
    pub rejection: Option<String>,
}

impl TopicValidator {
    /// The subjects that `part` may use, without their versions.
    pub fn list_subjects(&self, part: RecordPart, registry: &impl RegistryView) -> SubjectReport {
        let mut report = SubjectReport::default();
        match self
            .create_resolver(part, registry)
            .map(|mut resolver| resolver.get_expected_subjects(&[RECORD_NAME_PLACEHOLDER]))
        {
            Some(Ok(expected_subjects)) => {
                report
                    .subjects
                    .extend(
                        expected_subjects
                            .into_iter()
                            .map(|subject| ReportedSubject {
                                is_pattern: !subject.is_exact() || subject.has_record_name,
                                subject: subject.text,
                                versions: Vec::new(),
                            }),
                    )
            }
            Some(Err(SchemaResolveError::LookupRequired(queries))) => {
                report.pending_queries = queries
            }
            Some(Err(SchemaResolveError::Rejected(..))) | None => {}
        }
        report
    }

    /// Like [`Self::list_subjects`], and also resolves each version of each subject.
    pub fn build_subject_report(
        &self,
        part: RecordPart,
        registry: &impl RegistryView,
    ) -> SubjectReport {
        let mut report = self.list_subjects(part, registry);
        let pending_queries = &mut report.pending_queries;
        if let Some(mut resolver) = self.create_resolver(part, registry)
            && resolver.get_expected_subjects(&[]).is_ok()
        {
            (report.unconfirmed_queries).extend(resolver.into_dependencies().iter_stale_queries());
        }
        for reported_subject in report
            .subjects
            .iter_mut()
            .filter(|subject| !subject.is_pattern)
        {
            let query = RegistryQuery::Versions {
                subject: reported_subject.subject.clone(),
            };
            let Some(SubjectInfo::Versions(versions)) =
                get_subject_info(query.clone(), registry, pending_queries)
            else {
                continue;
            };
            if registry
                .get(&query)
                .is_some_and(|(_, freshness)| freshness != LookupFreshness::Authoritative)
            {
                report.unconfirmed_queries.push(query);
            }
            for version in versions {
                let query = RegistryQuery::for_version(&reported_subject.subject, version);
                let (Some(SubjectInfo::Version { id, .. }), Some(mut resolver)) = (
                    get_subject_info(query, registry, pending_queries),
                    self.create_resolver(part, registry),
                ) else {
                    continue;
                };
                let rejection = match resolver.resolve_schema(DeclaredSchemaKey { id, root: None })
                {
                    Ok(_) => None,
                    Err(SchemaResolveError::Rejected(rejection)) => {
                        pending_queries.extend(resolver.into_dependencies().iter_stale_queries());
                        Some(rejection.to_string())
                    }
                    Err(SchemaResolveError::LookupRequired(queries)) => {
                        pending_queries.extend(queries);
                        continue;
                    }
                };
                reported_subject.versions.push(ReportedVersion {
                    version,
                    id,
                    rejection,
                });
            }
        }
        report
    }

    /// The schema that the consumers of `part` read for `id`, from the cached lookup results.
    pub fn find_schema(
        &self,
        part: RecordPart,
        id: SchemaId,
        registry: &impl RegistryView,
    ) -> Option<Arc<RegisteredSchema>> {
        self.create_resolver(part, registry)?.find_schema(id).ok()?
    }

    fn create_resolver<'a, F: RegistryView>(
        &'a self,
        part: RecordPart,
        registry: &'a F,
    ) -> Option<SchemaResolver<'a, F>> {
        let part_policy = match part {
            RecordPart::Key => self.policy.key.as_ref(),
            RecordPart::Value => self.policy.value.as_ref(),
        };
        Some(SchemaResolver::new(
            &self.topic,
            part,
            part_policy.filter(|policy| policy.validation_level != ValidationLevel::NonNull)?,
            registry,
        ))
    }
}

fn get_subject_info(
    query: RegistryQuery,
    registry: &impl RegistryView,
    pending_queries: &mut Vec<RegistryQuery>,
) -> Option<SubjectInfo> {
    match registry.get(&query) {
        // As in the proxy, "not found" holds only when every server has returned it.
        Some((result, freshness))
            if result.is_found() || freshness == LookupFreshness::Authoritative =>
        {
            result.as_subject_info().cloned()
        }
        _ => {
            pending_queries.push(query);
            None
        }
    }
}
