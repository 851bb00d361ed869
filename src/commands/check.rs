//! `schemagate check`: verifies the configuration and the schema directory without network access.

use std::path::Path;

use serde_json::json;

use super::error::CommandError;
use super::output::CommandReport;
use crate::config::policy_set::PolicySet;
use crate::config::{Config, RegistryConfig};
use crate::registry::directory::SchemaDirectory;
use crate::telemetry::get_utc_date;

pub(super) fn run_check(config_path: &Path) -> Result<CommandReport, CommandError> {
    let config = Config::load(config_path)?;
    let policies = PolicySet::new(&config).map_err(|error| error.with_path(config_path))?;
    let directory = match &config.registry {
        RegistryConfig::Directory(settings) => {
            SchemaDirectory::load_and_record_ids(&settings.dir, &settings.compatibility)?
        }
        RegistryConfig::Remote(_) => SchemaDirectory::default(),
    };
    let (policy_count, unchecked_subjects, today) = (
        config.policies.len(),
        directory.list_unchecked_subjects(),
        get_utc_date(),
    );
    let expired_exemptions: Vec<_> = (policies.as_slice().iter())
        .flat_map(|policy| {
            policy
                .exempt
                .iter()
                .map(move |exemption| (policy, exemption))
        })
        .filter(|(_, exemption)| exemption.until < today)
        .collect();
    let schemas: Vec<_> = (directory.iter_versions())
        .map(|(subject_version, id)| json!({ "subject": subject_version.subject, "version": subject_version.version, "id": id }))
        .collect();
    let exemptions_json = expired_exemptions.iter().map(|(policy, exemption)| {
        json!({ "topics": policy.patterns, "owner": policy.owner, "exemption": exemption })
    });
    let mut report = CommandReport::new(
        expired_exemptions.is_empty(),
        json!({
            "policies": policy_count,
            "schemas": schemas,
            "compatibility_not_checked": unchecked_subjects,
            "expired_exemptions": exemptions_json.collect::<Vec<_>>(),
        }),
    );

    for (subject_version, id) in directory.iter_versions() {
        report.add_line(format_args!(
            "{} v{}: id {id}",
            subject_version.subject, subject_version.version
        ));
    }
    for (subject, reason) in &unchecked_subjects {
        report.add_line(format_args!(
            "{subject}: compatibility is not checked, because {reason}"
        ));
    }
    for (policy, exemption) in &expired_exemptions {
        report.add_line(format_args!(
            "{}: the exemption for {} expired after {}; remove it, or set a later until",
            policy.patterns.join(", "),
            exemption.describe_producer(),
            exemption.until
        ));
    }
    let status = match expired_exemptions.is_empty() {
        true => "is valid",
        false => "has expired exemptions",
    };
    report.add_line(format_args!(
        "{} {status} (policies: {policy_count}, schema files: {})",
        config_path.display(),
        schemas.len()
    ));
    Ok(report)
}
