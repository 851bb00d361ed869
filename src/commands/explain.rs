//! `schemagate explain`: the policy for a topic, and the subjects and versions that it accepts.

use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::error::CommandError;
use super::missing_policy::MissingPolicyError;
use super::offline_validator::OfflineValidator;
use super::output::CommandReport;
use crate::config::policy_set::PolicySet;
use crate::config::{AllowedVersions, Config, PartPolicy, PolicyMode, ValidationLevel};
use crate::schema::framing::{RecordPart, SchemaIdLocation};
use crate::telemetry::get_utc_date;
use crate::validation::{ReportedSubject, TopicValidator};

/// The requirements on keys or values, named as in the configuration.
#[derive(Serialize)]
struct PartRequirements {
    #[serde(skip)]
    uses_schema: bool,
    check: &'static str,
    framing: &'static str,
    versions: String,
    null: bool,
    allow: Vec<&'static str>,
    rules: Vec<RuleDescription>,
    registry_rules: bool,
    subjects: Vec<ReportedSubject>,
    /// Why `subjects` could not be listed.
    error: Option<String>,
}

#[derive(Serialize)]
struct RuleDescription {
    name: String,
    expr: String,
}

pub(super) fn run_explain(config_path: &Path, topic: &str) -> Result<CommandReport, CommandError> {
    let mut config = Config::load(config_path)?;
    let policies = PolicySet::new(&config)?;
    let Some(policy) = policies.find_policy(topic) else {
        let mut report = CommandReport::new(true, json!({ "topic": topic, "policy": null }));
        report.add_line(MissingPolicyError::new(&policies, topic));
        return Ok(report);
    };
    let topic_validator = TopicValidator::new(topic.into(), policy.clone(), config.limits);
    let mut offline_validator = OfflineValidator::new(&mut config)?;
    let [key, value] = [
        (RecordPart::Key, &policy.key),
        (RecordPart::Value, &policy.value),
    ]
    .map(|(part, settings)| {
        let mut requirements = PartRequirements::from_settings(settings.as_ref()?);
        match offline_validator.resolve_subject_report(|validator| {
            topic_validator.build_subject_report(part, &validator.get_registry_view())
        }) {
            Ok(subject_report) => requirements.subjects = subject_report.subjects,
            Err(error) => requirements.error = Some(format!("{error}; run `schemagate doctor`")),
        }
        Some(requirements)
    });
    let dead_letter = policy
        .dead_letter
        .as_ref()
        .map(|template| template.format_name(topic));
    let mut report = CommandReport::new(
        key.iter()
            .chain(&value)
            .all(PartRequirements::is_satisfiable),
        json!({ "topic": topic, "policy": {
            "topics": policy.patterns,
            "mode": policy.mode.as_str(),
            "owner": policy.owner,
            "dead_letter": dead_letter,
            "exempt": policy.exempt,
            "key": key,
            "value": value,
        }}),
    );

    let (mode, patterns) = (policy.mode.as_str(), policy.patterns.join(", "));
    report.add_line(format_args!(
        "{topic}: {mode}, by the policy for {patterns}"
    ));
    match policy.mode {
        PolicyMode::Off => report.add_line("the settings below do not apply in off mode"),
        PolicyMode::Audit if dead_letter.is_some() || !policy.exempt.is_empty() => {
            report.add_line("dead letters and exemptions apply only in enforce mode")
        }
        PolicyMode::Audit | PolicyMode::Enforce => {}
    }
    for (name, setting) in [("owner", &policy.owner), ("dead letters", &dead_letter)] {
        if let Some(setting) = setting {
            report.add_line(format_args!("{name}: {setting}"));
        }
    }
    for exemption in &policy.exempt {
        let expiry_label = if exemption.until < get_utc_date() {
            "expired after"
        } else {
            "until"
        };
        let reason = exemption.reason.as_deref().unwrap_or("no reason given");
        report.add_line(format_args!(
            "exempt: {}, {expiry_label} {} ({reason})",
            exemption.describe_producer(),
            exemption.until
        ));
    }
    for (part, requirements) in [(RecordPart::Key, key), (RecordPart::Value, value)] {
        match requirements {
            Some(requirements) => requirements.add_to_report(part, &mut report),
            None => report.add_line(format_args!("{}: not validated", part.name())),
        }
    }
    Ok(report)
}

impl PartRequirements {
    fn from_settings(settings: &PartPolicy) -> Self {
        let allow_flags = [
            (settings.leniency.trailing_bytes, "trailing-bytes"),
            (settings.leniency.invalid_utf8, "invalid-utf8"),
            (settings.leniency.logical_values, "logical-values"),
            (settings.leniency.unknown_fields, "unknown-fields"),
            (settings.leniency.formats, "formats"),
            (settings.leniency.duplicate_keys, "duplicate-keys"),
            (settings.allow_missing_indexes, "no-indexes"),
        ];
        Self {
            uses_schema: settings.validation_level != ValidationLevel::NonNull,
            check: match settings.validation_level {
                ValidationLevel::NonNull => "off",
                ValidationLevel::Id => "id",
                ValidationLevel::Payload => "payload",
            },
            framing: match settings.id_location {
                Some(SchemaIdLocation::Prefix) => "prefix",
                Some(SchemaIdLocation::Header) => "header",
                Some(SchemaIdLocation::Any) => "any",
                None => "none",
            },
            versions: match settings.versions {
                AllowedVersions::Any => "any".into(),
                AllowedVersions::Latest => "latest".into(),
                AllowedVersions::Compatible => "compatible".into(),
                AllowedVersions::AtLeast(min_version) => format!(">={min_version}"),
            },
            null: settings.allow_null,
            allow: allow_flags
                .into_iter()
                .filter_map(|(is_enabled, name)| is_enabled.then_some(name))
                .collect(),
            rules: (settings.rules.iter())
                .map(|configured_rule| RuleDescription {
                    name: configured_rule.rule.name().into(),
                    expr: configured_rule.expr.clone(),
                })
                .collect(),
            registry_rules: settings.registry_rules,
            subjects: Vec::new(),
            error: None,
        }
    }

    fn is_satisfiable(&self) -> bool {
        !self.uses_schema
            || (self.subjects.iter()).any(|subject| {
                subject.is_pattern
                    || subject
                        .versions
                        .iter()
                        .any(|version| version.rejection.is_none())
            })
    }

    fn add_to_report(&self, part: RecordPart, report: &mut CommandReport) {
        let Self {
            check,
            framing,
            versions,
            null,
            allow,
            ..
        } = self;
        if !self.uses_schema {
            return report.add_line(format_args!(
                "{}: check = {check}, null = {null}",
                part.name()
            ));
        }
        report.add_line(format_args!(
            "{}: check = {check}, framing = {framing}, versions = {versions}, null = {null}, allow = [{}]",
            part.name(),
            allow.join(", ")
        ));
        for RuleDescription { name, expr } in &self.rules {
            report.add_line(format_args!("  rule {name}: {expr}"));
        }
        if self.registry_rules {
            report.add_line("  and the rules that the registry holds for each schema");
        }
        for ReportedSubject {
            subject,
            is_pattern,
            versions,
        } in &self.subjects
        {
            if *is_pattern {
                report.add_line(format_args!("  {subject}: any subject of this form"));
            } else if versions.is_empty() {
                report.add_line(format_args!(
                    "  {subject}: not in the registry; register a schema under it"
                ));
            }
            for version in versions {
                let status = version
                    .rejection
                    .as_ref()
                    .map_or("accepted".into(), |reason| format!("rejected: {reason}"));
                report.add_line(format_args!(
                    "  {subject} v{}, id {}: {status}",
                    version.version, version.id
                ));
            }
        }
        if let Some(error) = &self.error {
            report.add_line(format_args!("  {error}"));
        }
    }
}
