//! `[policy.value]` and `[policy.key]`: the requirements for a record's value or key.

use serde::Deserialize;

use super::subject::SubjectPattern;
use super::values::deserialize_one_or_more;
use crate::schema::Leniency;
use crate::schema::framing::{FramingDialect, RecordPart, SchemaIdLocation};
use crate::schema::rules::{Rule, RuleCompileError};

#[derive(Clone, Debug)]
pub struct PartPolicy {
    pub validation_level: ValidationLevel,
    pub dialect: FramingDialect,
    /// The location of the schema id, or `None` for records without one.
    pub id_location: Option<SchemaIdLocation>,
    pub subjects: AllowedSubjects,
    pub versions: AllowedVersions,
    pub allow_null: bool,
    pub leniency: Leniency,
    /// Whether a Protobuf payload may omit the message indexes, as KafkaJS does.
    pub allow_missing_indexes: bool,
    pub rules: Vec<PolicyRule>,
    pub registry_rules: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "RuleTable")]
pub struct PolicyRule {
    pub expr: String,
    pub rule: Rule,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleTable {
    name: String,
    expr: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValidationLevel {
    /// No schema is used, and only null is invalid.
    NonNull,
    Id,
    Payload,
}

/// The subjects under which a record's schema must be registered.
#[derive(Clone, Debug)]
pub enum AllowedSubjects {
    /// Any subject that matches one of these patterns.
    Patterns(Vec<SubjectPattern>),
    /// The subject that the registry associates with the topic, or else the topic's own subject.
    Associated,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum AllowedVersions {
    #[default]
    Any,
    Latest,
    /// The versions whose data the latest version can read.
    Compatible,
    AtLeast(i32),
}

#[derive(Debug, thiserror::Error)]
#[error(
    "versions is \"{0}\"; give \"any\", \"latest\", \"compatible\" or a minimum such as \">=3\""
)]
pub struct InvalidVersionsSetting(String);

/// The TOML table as written. Its meaning depends on the registry's dialect.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct PartPolicyTable {
    check: CheckSetting,
    strategy: Option<SubjectNameStrategy>,
    #[serde(deserialize_with = "deserialize_one_or_more")]
    subject: Vec<SubjectPattern>,
    versions: AllowedVersions,
    framing: Option<FramingSetting>,
    null: Option<bool>,
    allow: Vec<LeniencyFlag>,
    rules: Vec<PolicyRule>,
    registry_rules: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum CheckSetting {
    #[default]
    Payload,
    Id,
    Off,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum SubjectNameStrategy {
    Topic,
    Record,
    TopicRecord,
    Associated,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum FramingSetting {
    Prefix,
    Header,
    Any,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum LeniencyFlag {
    TrailingBytes,
    InvalidUtf8,
    LogicalValues,
    UnknownFields,
    Formats,
    DuplicateKeys,
    NoIndexes,
}

/// Settings in one table that contradict each other or the registry's dialect.
#[derive(Debug, thiserror::Error)]
pub enum PartPolicyError {
    #[error("framing = \"none\" has no schema id to validate; remove check = \"id\"")]
    IdCheckWithoutFraming,
    #[error("framing = \"none\" needs fixed subjects; name them without globs or record names")]
    DynamicSubjectWithoutFraming,
    #[error("rules read the payload; remove check = \"id\"")]
    RulesWithIdCheck,
    #[error("Glue's ids are never in a header; remove framing")]
    GlueHeaderFraming,
    #[error("Azure's headers name the value's schema only; set framing = \"none\"")]
    AzureKeyHeaderFraming,
    #[error("with Azure, give subject as \"GROUP/NAME\" or \"GROUP/*\"")]
    AzureWithoutSubject,
    #[error("only Confluent has associations; give subject")]
    AssociationsUnsupported,
    #[error("give strategy or subject, not both")]
    StrategyAndSubject,
    #[error("each context has its own ids; put all subjects in one context, named without globs")]
    MixedContexts,
    #[error(
        "check = \"off\" does not apply {setting}; remove one of them, or set mode = \"off\" to pause the policy"
    )]
    SettingWithoutCheck { setting: &'static str },
    #[error("check = \"id\" does not read the payload, so allow has no effect; remove one of them")]
    AllowWithIdCheck,
    #[error(
        "\"no-indexes\" applies only to Confluent's Protobuf framing with the id as a prefix; \
         remove it from allow"
    )]
    NoIndexesWithoutPrefix,
    #[error(
        "\"unknown-fields\" applies only to Protobuf, which Azure does not support; remove it from allow"
    )]
    UnknownFieldsWithAzure,
    #[error(
        "only a Confluent registry server stores rules; remove registry_rules, \
         and write the conditions under rules"
    )]
    RegistryRulesUnsupported,
}

impl PartPolicyTable {
    /// Returns `None` if every key or value is valid.
    pub fn to_part_policy(
        &self,
        part: RecordPart,
        dialect: FramingDialect,
    ) -> Result<Option<PartPolicy>, PartPolicyError> {
        let validation_level = match self.check {
            CheckSetting::Payload => ValidationLevel::Payload,
            CheckSetting::Id => ValidationLevel::Id,
            CheckSetting::Off => return self.build_non_null_policy(dialect),
        };
        let (id_location, subjects) = (
            self.resolve_id_location(part, dialect)?,
            self.resolve_subjects(dialect)?,
        );
        if id_location.is_none() {
            if validation_level == ValidationLevel::Id {
                return Err(PartPolicyError::IdCheckWithoutFraming);
            }
            if subjects
                .has_matching_pattern(|pattern| pattern.is_glob() || pattern.needs_record_name())
            {
                return Err(PartPolicyError::DynamicSubjectWithoutFraming);
            }
        }
        if validation_level == ValidationLevel::Id
            && (self.registry_rules || !self.rules.is_empty())
        {
            return Err(PartPolicyError::RulesWithIdCheck);
        }
        if self.registry_rules && dialect != FramingDialect::Confluent {
            return Err(PartPolicyError::RegistryRulesUnsupported);
        }
        self.validate_leniency_flags(dialect, id_location, &subjects)?;
        let is_allowed = |flag| self.allow.contains(&flag);
        Ok(Some(PartPolicy {
            validation_level,
            dialect,
            id_location,
            subjects,
            versions: self.versions,
            allow_null: self.null.unwrap_or(true),
            rules: self.rules.clone(),
            registry_rules: self.registry_rules,
            allow_missing_indexes: is_allowed(LeniencyFlag::NoIndexes),
            leniency: Leniency {
                trailing_bytes: is_allowed(LeniencyFlag::TrailingBytes),
                invalid_utf8: is_allowed(LeniencyFlag::InvalidUtf8),
                logical_values: is_allowed(LeniencyFlag::LogicalValues),
                duplicate_keys: is_allowed(LeniencyFlag::DuplicateKeys),
                unknown_fields: is_allowed(LeniencyFlag::UnknownFields),
                formats: is_allowed(LeniencyFlag::Formats),
            },
        }))
    }

    /// For `check = "off"`, under which only `null` applies.
    fn build_non_null_policy(
        &self,
        dialect: FramingDialect,
    ) -> Result<Option<PartPolicy>, PartPolicyError> {
        let schema_settings = [
            ("strategy", self.strategy.is_some()),
            ("subject", !self.subject.is_empty()),
            ("versions", self.versions != AllowedVersions::Any),
            ("framing", self.framing.is_some()),
            ("allow", !self.allow.is_empty()),
            ("rules", !self.rules.is_empty()),
            ("registry_rules", self.registry_rules),
        ];
        if let Some((setting, _)) = schema_settings.into_iter().find(|&(_, is_set)| is_set) {
            return Err(PartPolicyError::SettingWithoutCheck { setting });
        }
        Ok((self.null == Some(false)).then(|| PartPolicy {
            validation_level: ValidationLevel::NonNull,
            dialect,
            id_location: None,
            subjects: AllowedSubjects::Patterns(Vec::new()),
            versions: AllowedVersions::Any,
            allow_null: false,
            leniency: Leniency::default(),
            allow_missing_indexes: false,
            rules: Vec::new(),
            registry_rules: false,
        }))
    }

    /// Rejects a flag in `allow` that cannot apply to any record.
    fn validate_leniency_flags(
        &self,
        dialect: FramingDialect,
        id_location: Option<SchemaIdLocation>,
        subjects: &AllowedSubjects,
    ) -> Result<(), PartPolicyError> {
        let has_confluent_prefix = dialect == FramingDialect::Confluent
            && matches!(
                id_location,
                Some(SchemaIdLocation::Prefix | SchemaIdLocation::Any)
            );
        self.allow
            .iter()
            .try_for_each(|flag| match (flag, self.check) {
                (LeniencyFlag::NoIndexes, _) if !has_confluent_prefix => {
                    Err(PartPolicyError::NoIndexesWithoutPrefix)
                }
                // The message indexes select the record name, so they are read at every level.
                (LeniencyFlag::NoIndexes, _)
                    if subjects.has_matching_pattern(SubjectPattern::needs_record_name) =>
                {
                    Ok(())
                }
                (_, CheckSetting::Id) => Err(PartPolicyError::AllowWithIdCheck),
                (LeniencyFlag::UnknownFields, _) if dialect == FramingDialect::Azure => {
                    Err(PartPolicyError::UnknownFieldsWithAzure)
                }
                _ => Ok(()),
            })
    }

    fn resolve_id_location(
        &self,
        part: RecordPart,
        dialect: FramingDialect,
    ) -> Result<Option<SchemaIdLocation>, PartPolicyError> {
        let id_location = match (self.framing, dialect) {
            (Some(FramingSetting::None), _) => return Ok(None),
            (Some(FramingSetting::Header), _) | (None, FramingDialect::Azure) => {
                SchemaIdLocation::Header
            }
            (Some(FramingSetting::Prefix) | None, _) => SchemaIdLocation::Prefix,
            (Some(FramingSetting::Any), _) => SchemaIdLocation::Any,
        };
        match (id_location, dialect, part) {
            (SchemaIdLocation::Header, FramingDialect::Glue, _) => {
                Err(PartPolicyError::GlueHeaderFraming)
            }
            (SchemaIdLocation::Header, FramingDialect::Azure, RecordPart::Key) => {
                Err(PartPolicyError::AzureKeyHeaderFraming)
            }
            _ => Ok(Some(id_location)),
        }
    }

    fn resolve_subjects(
        &self,
        dialect: FramingDialect,
    ) -> Result<AllowedSubjects, PartPolicyError> {
        let patterns = match (self.strategy, self.subject.as_slice(), dialect) {
            (_, [], FramingDialect::Azure) => {
                return Err(PartPolicyError::AzureWithoutSubject);
            }
            (None | Some(SubjectNameStrategy::Associated), [], FramingDialect::Confluent) => {
                return Ok(AllowedSubjects::Associated);
            }
            (None | Some(SubjectNameStrategy::Topic), [], _) => {
                vec![SubjectPattern::for_topic_strategy(dialect)]
            }
            (Some(SubjectNameStrategy::Record), [], _) => {
                vec![SubjectPattern::for_record_strategy()]
            }
            (Some(SubjectNameStrategy::TopicRecord), [], _) => {
                vec![SubjectPattern::for_topic_record_strategy()]
            }
            (Some(SubjectNameStrategy::Associated), [], _) => {
                return Err(PartPolicyError::AssociationsUnsupported);
            }
            (None, patterns, _) => patterns.to_vec(),
            (Some(_), _, _) => return Err(PartPolicyError::StrategyAndSubject),
        };
        let context = patterns[0].get_context();
        let has_mixed_contexts = patterns
            .iter()
            .any(|pattern| pattern.get_context() != context);
        if has_mixed_contexts || context.is_some_and(|name| name.contains(['*', '?', '[', '{'])) {
            return Err(PartPolicyError::MixedContexts);
        }
        Ok(AllowedSubjects::Patterns(patterns))
    }
}

impl AllowedSubjects {
    pub fn has_matching_pattern(&self, predicate: impl Fn(&SubjectPattern) -> bool) -> bool {
        matches!(self, Self::Patterns(patterns) if patterns.iter().any(predicate))
    }
}

impl TryFrom<RuleTable> for PolicyRule {
    type Error = RuleCompileError;

    fn try_from(RuleTable { name, expr }: RuleTable) -> Result<Self, RuleCompileError> {
        Rule::compile(&name, &expr).map(|rule| Self { expr, rule })
    }
}

impl TryFrom<String> for AllowedVersions {
    type Error = InvalidVersionsSetting;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let min_version = text
            .strip_prefix(">=")
            .and_then(|number| number.trim().parse().ok());
        match (text.as_str(), min_version) {
            ("any", _) => Ok(Self::Any),
            ("latest", _) => Ok(Self::Latest),
            ("compatible", _) => Ok(Self::Compatible),
            (_, Some(min_version @ 1..)) => Ok(Self::AtLeast(min_version)),
            _ => Err(InvalidVersionsSetting(text)),
        }
    }
}
