//! Checks that the registry responds and has a subject that compiles for each enforced topic.

use std::collections::BTreeMap;

use uuid::Uuid;

use super::diagnostics::{DiagnosticCheck, Diagnostics, format_name_list};
use crate::client::metadata::ClusterMetadata;
use crate::commands::offline_validator::{OfflineValidator, OfflineValidatorError};
use crate::config::policy_set::PolicySet;
use crate::config::{Config, PolicyMode, RegistryConfig, ValidationLevel};
use crate::schema::framing::{FramingDialect, RecordPart, SchemaId};
use crate::validation::{
    LATEST_VERSION, LookupResult, RegistryQuery, SubjectInfo, SubjectReport, TopicValidator,
};

/// Returns whether schemas can be looked up. Removes the URLs that failed from `config`.
pub(super) fn check_registry(config: &mut Config, diagnostics: &mut Diagnostics) -> bool {
    let RegistryConfig::Remote(remote) = &config.registry else {
        let load_result = OfflineValidator::new(config).map(drop);
        match &load_result {
            Ok(()) => {
                diagnostics.add_success(DiagnosticCheck::Registry, "the schema directory is valid")
            }
            Err(error) => diagnostics.add_failure(DiagnosticCheck::Registry, error),
        }
        return load_result.is_ok();
    };
    // A "not found" result also proves that the registry responds.
    let id = match remote.kind {
        FramingDialect::Confluent => SchemaId::Number(i32::MAX as u32),
        FramingDialect::Azure | FramingDialect::Glue => SchemaId::Guid(Uuid::nil()),
    };
    let mut reachable_urls = Vec::new();
    for url in remote.urls.clone() {
        let display_url = url.origin().ascii_serialization() + url.path();
        // Test one URL at a time, or failover would hide a failing server.
        set_registry_urls(config, vec![url.clone()]);
        match OfflineValidator::new(config).and_then(|mut validator| {
            validator.prefetch_lookup_results(&[RegistryQuery::for_schema(id, "")])
        }) {
            Ok(()) => {
                diagnostics
                    .add_success(DiagnosticCheck::Registry, format!("{display_url} responds"));
                reachable_urls.push(url);
            }
            Err(error) => diagnostics.add_failure(
                DiagnosticCheck::Registry,
                format!(
                    "{display_url}: {error}; start it, or correct url, auth or tls in [registry]"
                ),
            ),
        }
    }
    let any_reachable = !reachable_urls.is_empty();
    set_registry_urls(config, reachable_urls);
    any_reachable
}

fn set_registry_urls(config: &mut Config, urls: Vec<reqwest::Url>) {
    if let RegistryConfig::Remote(remote) = &mut config.registry {
        remote.urls = urls;
    }
}

pub(super) fn check_subjects(
    config: &mut Config,
    cluster: &ClusterMetadata,
    policies: &PolicySet,
    diagnostics: &mut Diagnostics,
) -> Result<(), OfflineValidatorError> {
    let mut offline_validator = OfflineValidator::new(config)?;
    let (mut required_lookups, mut enforced_count) = (Vec::new(), 0);
    let mut payload_queries = Vec::new();
    for topic in cluster.topics.keys() {
        let Some(policy) = policies
            .find_policy(topic)
            .filter(|policy| policy.mode == PolicyMode::Enforce)
        else {
            continue;
        };
        enforced_count += 1;
        let topic_validator =
            TopicValidator::new(topic.as_str().into(), policy.clone(), config.limits);
        for (part, part_policy) in [
            (RecordPart::Key, &policy.key),
            (RecordPart::Value, &policy.value),
        ] {
            let SubjectReport { subjects, .. } =
                offline_validator.resolve_subject_report(|validator| {
                    topic_validator.list_subjects(part, &validator.get_registry_view())
                })?;
            if (part_policy.as_ref())
                .is_some_and(|policy| policy.validation_level == ValidationLevel::Payload)
            {
                let fixed_subjects = subjects.iter().filter(|subject| !subject.is_pattern);
                payload_queries.extend(
                    fixed_subjects.map(|subject| {
                        RegistryQuery::for_version(&subject.subject, LATEST_VERSION)
                    }),
                );
            }
            if !subjects.is_empty() && subjects.iter().all(|subject| !subject.is_pattern) {
                let latest_queries: Vec<_> = subjects
                    .iter()
                    .map(|subject| RegistryQuery::for_version(&subject.subject, LATEST_VERSION))
                    .collect();
                required_lookups
                    .push((format!("{topic} ({})", subjects[0].subject), latest_queries));
            }
        }
    }
    offline_validator.prefetch_lookup_results(
        &required_lookups
            .iter()
            .flat_map(|(_, queries)| queries.clone())
            .collect::<Vec<_>>(),
    )?;
    let is_not_found = |query| {
        matches!(
            offline_validator.get_lookup_result(query),
            Some(LookupResult::NotFound)
        )
    };
    let topics_without_subject: Vec<_> = (required_lookups
        .iter()
        .filter(|(_, queries)| queries.iter().all(is_not_found)))
    .map(|(description, _)| description)
    .collect();
    let compile_errors = find_compile_errors(&mut offline_validator, &payload_queries)?;
    for compile_error in compile_errors {
        diagnostics.add_failure(DiagnosticCheck::Subjects, compile_error);
    }
    match topics_without_subject.is_empty() {
        true => diagnostics.add_success(
            DiagnosticCheck::Subjects,
            format!(
                "no enforced topic is known to lack a subject (enforced topics: {enforced_count})"
            ),
        ),
        false => diagnostics.add_warning(
            DiagnosticCheck::Subjects,
            format!(
                "enforced without a subject, so records are rejected: {}; \
                 register a schema, or stop validating the topic: add it to the policy's except \
                 if a glob matches it, or else remove it from topics",
                format_name_list(&topics_without_subject)
            ),
        ),
    }
    Ok(())
}

/// Describes each schema that `version_queries` select and that cannot be compiled.
fn find_compile_errors(
    validator: &mut OfflineValidator,
    version_queries: &[RegistryQuery],
) -> Result<Vec<String>, OfflineValidatorError> {
    validator.prefetch_lookup_results(version_queries)?;
    let mut schema_queries = BTreeMap::new();
    for result in version_queries
        .iter()
        .filter_map(|query| validator.get_lookup_result(query))
    {
        if let Some(SubjectInfo::Version {
            subject_version,
            id,
        }) = result.as_subject_info()
        {
            schema_queries.insert(
                subject_version.clone(),
                RegistryQuery::for_schema(*id, &subject_version.subject),
            );
        }
    }
    validator.prefetch_lookup_results(&Vec::from_iter(schema_queries.values().cloned()))?;
    let errors = schema_queries.iter().filter_map(|(latest, query)| {
        let LookupResult::Schema(registered) = validator.get_lookup_result(query)? else {
            return None;
        };
        let error = registered.get_or_compile().err()?;
        Some(format!(
            "{query} ({} v{}) cannot be compiled, so its records are rejected: {error}; \
             register a corrected version, or set check = \"id\"",
            latest.subject, latest.version
        ))
    });
    Ok(errors.collect())
}
