//! Resolves the schemas that a topic accepts. A schema must exist in the registry, under a subject
//! and in a version that the policy allows.

use std::sync::Arc;

use super::dependencies::LookupDependencies;
use super::lookup::{LATEST_VERSION, RegistryFeature, RegistryQuery, RegistryView, SubjectInfo};
use super::lookup_session::{LookupSession, SchemaResolveError};
use super::registered_schema::{RegisteredSchema, SubjectVersion};
use super::rejection::{SchemaRejection, VersionRejection};
use super::subjects::ExpectedSubject;
use crate::config::{
    AllowedSubjects, AllowedVersions, PartPolicy, ValidationLevel, get_subject_context,
};
use crate::schema::framing::{FramingDialect, RecordPart, SchemaId};
use crate::schema::rules::Rule;
use crate::schema::{Leniency, RootType, Schema, SchemaFormat};

/// The maximum number of a policy's subjects that are looked up as possible aliases, or in other
/// contexts.
const MAX_SUBJECT_LOOKUPS: usize = 8;
/// The maximum number of older versions that are fetched before a record is tried again.
const MAX_VERSIONS_PER_ROUND: usize = 8;

/// Identifies the schema that a record declares. `root` is set if the subject depends on which
/// message of a Protobuf file the record holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct DeclaredSchemaKey {
    pub(super) id: SchemaId,
    pub(super) root: Option<RootType>,
}

#[derive(Debug)]
pub(super) struct ResolvedSchema {
    pub(super) key: DeclaredSchemaKey,
    /// `None` if the schema does not compile, which the policy allows if it does not validate
    /// payloads.
    pub(super) schema: Option<Arc<Schema>>,
    /// Names the schema in error messages: `schema 12, orders-value v3`. `None` means that the
    /// subject has not been validated yet, because it depends on the record's root type.
    pub(super) label: Option<Arc<str>>,
    /// `None` if the payload is not validated.
    pub(super) leniency: Option<Leniency>,
    pub(super) rules: Vec<Rule>,
}

impl ResolvedSchema {
    pub(super) fn estimate_heap_bytes(&self) -> usize {
        self.label.as_deref().map_or(0, str::len) + size_of_val(self.rules.as_slice())
    }

    pub(super) fn get_label(&self) -> Arc<str> {
        self.label
            .clone()
            .unwrap_or_else(|| format!("schema {}", self.key.id).into())
    }
}

/// The allowed versions that are resolved so far, for records without a schema id.
#[derive(Debug, Default)]
pub(super) struct ResolvedVersions {
    /// Newest first.
    pub(super) schemas: Vec<ResolvedSchema>,
    /// The lookups for the next older versions, which are needed only if no schema matches a record.
    pub(super) next_queries: Vec<RegistryQuery>,
}

/// Resolves schemas for a topic's keys or values, and records the lookup results that it uses.
pub(super) struct SchemaResolver<'a, F> {
    topic: &'a str,
    part: RecordPart,
    policy: &'a PartPolicy,
    lookups: LookupSession<'a, F>,
}

impl<'a, F: RegistryView> SchemaResolver<'a, F> {
    pub(super) fn new(
        topic: &'a str,
        part: RecordPart,
        policy: &'a PartPolicy,
        registry: &'a F,
    ) -> Self {
        Self {
            topic,
            part,
            policy,
            lookups: LookupSession::new(registry),
        }
    }

    pub(super) fn into_dependencies(self) -> LookupDependencies {
        self.lookups.dependencies
    }

    /// Resolves the schema that a record declares, and validates its subject and version.
    pub(super) fn resolve_schema(
        &mut self,
        key: DeclaredSchemaKey,
    ) -> Result<ResolvedSchema, SchemaResolveError> {
        let id = key.id;
        let context = self.find_schema_context(id)?;
        let registered = self.get_schema(id, &context)?;
        let schema = registered.get_or_compile().ok();
        let needs_record_name = self.needs_record_name();
        let record_names: Vec<&str> = match (schema, key.root) {
            (Some(schema), Some(root)) => schema.get_root_message_name(root).into_iter().collect(),
            (Some(schema), None)
                if needs_record_name && schema.format() == SchemaFormat::Protobuf =>
            {
                return Ok(self.build_resolved_schema(key, &registered, None));
            }
            (Some(schema), None) => schema.record_names().iter().map(String::as_str).collect(),
            (None, _) => Vec::new(),
        };
        let expected_subjects = self.get_expected_subjects(&record_names)?;
        let mut first_rejection = None;
        for subject_version in
            self.find_subject_versions(id, &context, &registered, &expected_subjects)?
        {
            match self.validate_version(id, &subject_version, &registered) {
                Ok(()) => {
                    return Ok(self.build_resolved_schema(
                        key,
                        &registered,
                        Some(&subject_version),
                    ));
                }
                Err(SchemaResolveError::Rejected(rejection)) => {
                    first_rejection.get_or_insert(rejection);
                }
                Err(lookup_required) => return Err(lookup_required),
            }
        }
        Err(SchemaResolveError::Rejected(
            first_rejection.unwrap_or_else(|| {
                self.build_subject_rejection(id, &registered, expected_subjects)
            }),
        ))
    }

    /// The schema that the topic's consumers read for `id`, whether or not the policy accepts it.
    pub(super) fn find_schema(
        &mut self,
        id: SchemaId,
    ) -> Result<Option<Arc<RegisteredSchema>>, SchemaResolveError> {
        let context = self.find_schema_context(id)?;
        self.lookups.find_schema(id, &context)
    }

    /// The `:.context:` in which the topic's consumers find `id`, or "" for the default context.
    ///
    /// A consumer sends its subject with the id. The registry replaces an alias, and selects the
    /// first context that has the id under that subject.
    fn find_schema_context(&mut self, id: SchemaId) -> Result<String, SchemaResolveError> {
        let policy_subject = self.get_expected_subjects(&[""])?.pop();
        let policy_context = policy_subject
            .and_then(|subject| get_subject_context(&subject.text).map(str::to_owned))
            .unwrap_or_default();
        let (SchemaId::Number(number), FramingDialect::Confluent) = (id, self.policy.dialect)
        else {
            return Ok(policy_context);
        };
        let has_contexts = self.lookups.has_feature(RegistryFeature::Contexts)?;
        // A consumer that needs a record name takes it from the schema that the id alone selects.
        let registered = match !has_contexts || self.needs_record_name() {
            true => self.lookups.find_schema(id, &policy_context)?,
            false => None,
        };
        let schema = (registered.as_ref()).and_then(|registered| registered.get_or_compile().ok());
        let record_names = schema.iter().flat_map(|schema| schema.record_names());
        let record_names: Vec<_> = record_names.map(String::as_str).collect();
        let expected_subjects = self.get_expected_subjects(&record_names)?;
        let is_listed = (registered.iter())
            .flat_map(|registered| &registered.subject_versions)
            .any(|subject_version| self.is_expected_subject(&expected_subjects, subject_version));
        // Without other contexts, one result serves every topic that shares the schema.
        if is_listed && !has_contexts {
            return Ok(policy_context);
        }
        for subject in self.list_consumer_subjects(expected_subjects, &policy_context) {
            let query = RegistryQuery::SchemaContext {
                id: number,
                subject,
            };
            if let Some(SubjectInfo::Context(context)) = self.lookups.get_subject_info(query)? {
                return Ok(context.unwrap_or_default());
            }
        }
        Ok(policy_context)
    }

    /// The subjects that a consumer may send with an id, the topic's own first. A consumer cannot
    /// send a glob, so it is assumed to send the topic's subject.
    fn list_consumer_subjects(
        &self,
        expected_subjects: Vec<ExpectedSubject>,
        context: &str,
    ) -> Vec<String> {
        let topic_subject = format!("{context}{}-{}", self.topic, self.part.name());
        let mut subjects: Vec<_> = (expected_subjects.into_iter())
            .map(|subject| match subject.is_exact() {
                true => subject.text,
                false => topic_subject.clone(),
            })
            .collect();
        subjects.sort_by_key(|subject| *subject != topic_subject);
        subjects.dedup();
        subjects.truncate(MAX_SUBJECT_LOOKUPS);
        subjects
    }

    fn needs_record_name(&self) -> bool {
        (self.policy.subjects).has_matching_pattern(|pattern| pattern.needs_record_name())
    }

    /// For records without a schema id: resolves the allowed versions of each subject, newest
    /// first, as far as their lookup results are cached.
    pub(super) fn resolve_candidates(&mut self) -> Result<ResolvedVersions, SchemaResolveError> {
        let expected_subjects = self.get_expected_subjects(&[])?;
        let mut version_queries = Vec::new();
        for ExpectedSubject { text: subject, .. } in &expected_subjects {
            if self.policy.versions == AllowedVersions::Latest {
                version_queries.push(RegistryQuery::for_version(subject, LATEST_VERSION));
            } else if let Some(SubjectInfo::Versions(versions)) =
                self.lookups.get_subject_info(RegistryQuery::Versions {
                    subject: subject.clone(),
                })?
            {
                let min_version =
                    if let AllowedVersions::AtLeast(min_version) = self.policy.versions {
                        min_version
                    } else {
                        0
                    };
                version_queries.extend(
                    versions
                        .range(min_version..)
                        .rev()
                        .map(|&version| RegistryQuery::for_version(subject, version)),
                );
            }
        }
        let (mut candidates, mut next_queries, mut first_rejection) =
            (Vec::new(), Vec::new(), None);
        for query in version_queries {
            // The number of versions in a round doubles, starting with the newest alone.
            if next_queries.len() >= candidates.len().clamp(1, MAX_VERSIONS_PER_ROUND) {
                break;
            }
            // A numbered version is immutable, so only version lists and latest versions can be
            // stale.
            let mutable_count = self.lookups.dependencies.len()
                + usize::from(self.policy.versions == AllowedVersions::Latest);
            let version = self.lookups.get_subject_info(query);
            match version.and_then(|version| self.resolve_candidate(version)) {
                Ok(candidate) => candidates.extend(candidate),
                Err(SchemaResolveError::LookupRequired(queries)) => next_queries.extend(queries),
                Err(rejection) => drop(first_rejection.get_or_insert(rejection)),
            }
            self.lookups.dependencies.mark_immutable(mutable_count);
        }
        if candidates.is_empty() && next_queries.is_empty() {
            let subjects = expected_subjects
                .into_iter()
                .map(|subject| subject.text)
                .collect();
            let rejection = SchemaRejection::NoAllowedVersion { subjects };
            return Err(first_rejection.unwrap_or(SchemaResolveError::Rejected(rejection)));
        }
        Ok(ResolvedVersions {
            schemas: candidates,
            next_queries,
        })
    }

    fn resolve_candidate(
        &mut self,
        version: Option<SubjectInfo>,
    ) -> Result<Option<ResolvedSchema>, SchemaResolveError> {
        let Some(SubjectInfo::Version {
            subject_version,
            id,
        }) = version
        else {
            return Ok(None);
        };
        let registered = self.get_schema(id, &subject_version.subject)?;
        match self.validate_version(id, &subject_version, &registered) {
            Ok(()) => Ok(Some(self.build_resolved_schema(
                DeclaredSchemaKey { id, root: None },
                &registered,
                Some(&subject_version),
            ))),
            Err(SchemaResolveError::Rejected(..)) => Ok(None),
            Err(lookup_required) => Err(lookup_required),
        }
    }

    pub(super) fn get_expected_subjects(
        &mut self,
        record_names: &[&str],
    ) -> Result<Vec<ExpectedSubject>, SchemaResolveError> {
        let (topic, part) = (self.topic, self.part.name());
        match &self.policy.subjects {
            AllowedSubjects::Patterns(patterns) => Ok(ExpectedSubject::from_patterns(
                patterns,
                topic,
                self.part,
                record_names,
            )),
            AllowedSubjects::Associated => {
                let association = match self.lookups.has_feature(RegistryFeature::Associations)? {
                    true => self.lookups.get_subject_info(RegistryQuery::Association {
                        topic: topic.into(),
                        part,
                    })?,
                    false => None,
                };
                let subject = match association {
                    Some(SubjectInfo::Association(Some(subject))) => subject,
                    _ => format!("{topic}-{part}"),
                };
                Ok(vec![ExpectedSubject::from_name(subject)])
            }
        }
    }

    fn get_schema(
        &mut self,
        id: SchemaId,
        subject: &str,
    ) -> Result<Arc<RegisteredSchema>, SchemaResolveError> {
        let Some(registered) = self.lookups.find_schema(id, subject)? else {
            return Err(SchemaResolveError::Rejected(SchemaRejection::NotFound {
                id,
            }));
        };
        let rejection = match (
            registered.get_or_compile(),
            registered.get_condition_rules(),
        ) {
            (_, Err(error)) if self.policy.registry_rules => SchemaRejection::InvalidRule {
                id,
                error: error.clone().into(),
            },
            (Err(error), _) if self.policy.validation_level == ValidationLevel::Payload => {
                SchemaRejection::InvalidSchema {
                    id,
                    error: error.clone().into(),
                }
            }
            _ => return Ok(registered),
        };
        Err(SchemaResolveError::Rejected(rejection))
    }

    /// The schema's versions under `expected_subjects`, newest first.
    fn find_subject_versions(
        &mut self,
        id: SchemaId,
        context: &str,
        registered: &RegisteredSchema,
        expected_subjects: &[ExpectedSubject],
    ) -> Result<Vec<SubjectVersion>, SchemaResolveError> {
        let all_versions = &registered.subject_versions;
        let is_expected = |subject_version: &&SubjectVersion| {
            self.is_expected_subject(expected_subjects, subject_version)
        };
        let mut matching_versions: Vec<_> =
            all_versions.iter().filter(is_expected).cloned().collect();
        if matching_versions.is_empty() && self.policy.dialect == FramingDialect::Confluent {
            // `all_versions` has real subject names only. Looking up a version through an alias
            // returns the real name.
            for subject in expected_subjects
                .iter()
                .filter(|subject| subject.is_exact())
                .take(MAX_SUBJECT_LOOKUPS)
            {
                if let Some(SubjectInfo::Version {
                    subject_version,
                    id: latest_id,
                }) = self
                    .lookups
                    .get_subject_info(RegistryQuery::for_version(&subject.text, LATEST_VERSION))?
                {
                    matching_versions.extend(
                        all_versions
                            .iter()
                            .filter(|registered_version| {
                                registered_version.subject == subject_version.subject
                            })
                            .cloned(),
                    );
                    let is_same_schema =
                        RegistryQuery::for_schema(latest_id, &subject_version.subject)
                            == RegistryQuery::for_schema(id, context);
                    matching_versions.extend(is_same_schema.then_some(subject_version));
                }
            }
        }
        matching_versions.sort_by_key(|subject_version| std::cmp::Reverse(subject_version.version));
        Ok(matching_versions)
    }

    fn is_expected_subject(
        &self,
        expected_subjects: &[ExpectedSubject],
        subject_version: &SubjectVersion,
    ) -> bool {
        expected_subjects
            .iter()
            .any(|subject| subject.matches_subject(&subject_version.subject, self.policy.dialect))
    }

    /// The rejection of a schema with no live version under `expected_subjects`.
    fn build_subject_rejection(
        &self,
        id: SchemaId,
        registered: &RegisteredSchema,
        expected_subjects: Vec<ExpectedSubject>,
    ) -> SchemaRejection {
        let deleted_version = registered
            .deleted_versions
            .iter()
            .rfind(|subject_version| self.is_expected_subject(&expected_subjects, subject_version));
        match deleted_version {
            Some(subject_version) => SchemaRejection::VersionNotAllowed {
                id,
                subject_version: subject_version.clone(),
                cause: VersionRejection::SoftDeleted,
            },
            None if expected_subjects.is_empty() => SchemaRejection::NoRecordName { id },
            None => SchemaRejection::WrongSubject {
                id,
                expected_subjects: expected_subjects
                    .into_iter()
                    .map(|subject| subject.text)
                    .collect(),
            },
        }
    }

    /// Validates `subject_version`, whose schema is `id`, against the policy's `versions`.
    fn validate_version(
        &mut self,
        id: SchemaId,
        subject_version: &SubjectVersion,
        registered: &RegisteredSchema,
    ) -> Result<(), SchemaResolveError> {
        let reject = |cause| {
            Err(SchemaResolveError::Rejected(
                SchemaRejection::VersionNotAllowed {
                    id,
                    subject_version: subject_version.clone(),
                    cause,
                },
            ))
        };
        match self.policy.versions {
            AllowedVersions::Any => return Ok(()),
            AllowedVersions::AtLeast(min_version) if subject_version.version >= min_version => {
                return Ok(());
            }
            AllowedVersions::AtLeast(min_version) => {
                return reject(VersionRejection::TooOld { min_version });
            }
            AllowedVersions::Latest | AllowedVersions::Compatible => {}
        }
        let (latest_version, latest_id) = match self.lookups.get_subject_info(
            RegistryQuery::for_version(&subject_version.subject, LATEST_VERSION),
        )? {
            Some(SubjectInfo::Version {
                subject_version: latest,
                id,
            }) if latest.version > subject_version.version => (latest.version, id),
            // The cached latest version may be older than `subject_version`, which was registered
            // after that lookup.
            _ => return Ok(()),
        };
        if self.policy.versions == AllowedVersions::Latest {
            return reject(VersionRejection::NotLatest { latest_version });
        }
        let latest = match self.get_schema(latest_id, &subject_version.subject) {
            Err(SchemaResolveError::Rejected(rejection)) => {
                return reject(VersionRejection::LatestUnusable(rejection.into()));
            }
            latest => latest?,
        };
        let schemas = latest
            .get_or_compile()
            .ok()
            .zip(registered.get_or_compile().ok());
        match schemas.and_then(|(reader, writer)| reader.check_can_read(writer)) {
            Some(Ok(())) => Ok(()),
            Some(Err(incompatibility)) => reject(VersionRejection::Incompatible {
                latest_version,
                incompatibility: incompatibility.into(),
            }),
            None => reject(VersionRejection::NotComparable { latest_version }),
        }
    }

    fn build_resolved_schema(
        &self,
        key: DeclaredSchemaKey,
        registered: &RegisteredSchema,
        subject_version: Option<&SubjectVersion>,
    ) -> ResolvedSchema {
        let label = subject_version.map(|subject_version| {
            format!(
                "schema {}, {} v{}",
                key.id, subject_version.subject, subject_version.version
            )
            .into()
        });
        let validates_payload = self.policy.validation_level == ValidationLevel::Payload
            && !registered.rules.encrypts_payload();
        let mut leniency = self.policy.leniency;
        // An encrypted field holds ciphertext, which is not a valid UUID or email address.
        if registered.rules.encrypts_fields() {
            (leniency.logical_values, leniency.formats) = (true, true);
        }
        let registry_rules = registered
            .get_condition_rules()
            .into_iter()
            .flatten()
            .filter(|_| self.policy.registry_rules);
        let rules = self
            .policy
            .rules
            .iter()
            .map(|policy_rule| &policy_rule.rule)
            .chain(registry_rules)
            .cloned()
            .collect();
        ResolvedSchema {
            key,
            schema: registered.get_or_compile().ok().cloned(),
            label,
            leniency: validates_payload.then_some(leniency),
            rules,
        }
    }
}
