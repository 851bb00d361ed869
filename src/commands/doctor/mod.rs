//! `schemagate doctor`: diagnoses a configuration by testing each file and service that it depends on.

mod addresses;
mod brokers;
mod certificates;
mod diagnostics;
mod error;
mod metrics;
mod produce;
mod sasl;
mod schemas;

use std::path::Path;

use serde_json::json;

use super::output::CommandReport;
use crate::client::consumer::{IsolationLevel, TopicReader};
use crate::config::Config;
use crate::config::policy_set::PolicySet;
use brokers::BrokerConnector;
use diagnostics::{DiagnosticCheck, DiagnosticStatus, Diagnostics};
pub(super) use error::DoctorError;

pub(super) fn run_doctor(config_path: &Path) -> Result<CommandReport, DoctorError> {
    let diagnostics = run_diagnostics(&mut Config::load(config_path)?)?;
    let count_with_status = |status| {
        diagnostics
            .iter()
            .filter(|diagnostic| diagnostic.status == status)
            .count()
    };
    let (failure_count, warning_count) = (
        count_with_status(DiagnosticStatus::Failed),
        count_with_status(DiagnosticStatus::Warning),
    );
    let mut report = CommandReport::new(failure_count == 0, json!({ "findings": diagnostics }));
    for diagnostic in diagnostics.iter() {
        let status = match diagnostic.status {
            DiagnosticStatus::Ok => "ok",
            DiagnosticStatus::Warning => "warning",
            DiagnosticStatus::Failed => "FAILED",
        };
        report.add_line(format_args!(
            "{status:8} {:18} {}",
            <&str>::from(diagnostic.check),
            diagnostic.message
        ));
    }
    report.add_line(format_args!(
        "failures: {failure_count}, warnings: {warning_count}"
    ));
    Ok(report)
}

fn run_diagnostics(config: &mut Config) -> Result<Diagnostics, DoctorError> {
    let policies = PolicySet::new(config)?;
    let runtime = tokio::runtime::Runtime::new().map_err(DoctorError::StartRuntime)?;
    let mut diagnostics = Diagnostics::default();
    certificates::check_certificate_files(config, &mut diagnostics);
    let is_proxy_running =
        runtime.block_on(metrics::check_failure_counters(config, &mut diagnostics));
    let mut cluster = None;
    match BrokerConnector::new(config) {
        Err(error) => diagnostics.add_failure(DiagnosticCheck::Bootstrap, error),
        Ok(connector)
            if runtime.block_on(connector.check_bootstrap_addresses(config, &mut diagnostics)) =>
        {
            match TopicReader::new(&config.kafka, IsolationLevel::Committed)
                .and_then(|reader| reader.fetch_cluster_metadata())
            {
                Ok(metadata) => runtime.block_on(async {
                    let cluster = cluster.insert(metadata);
                    let reachable_brokers =
                        connector.check_brokers(cluster, &mut diagnostics).await;
                    addresses::check_advertised_addresses(
                        config,
                        cluster,
                        is_proxy_running,
                        &mut diagnostics,
                    )
                    .await;
                    produce::check_produce_access(
                        &connector,
                        &config.kafka,
                        &reachable_brokers,
                        cluster,
                        &policies,
                        &mut diagnostics,
                    )
                    .await;
                }),
                Err(error) => diagnostics.add_failure(DiagnosticCheck::Brokers, error),
            }
        }
        Ok(_) => {}
    }
    if schemas::check_registry(config, &mut diagnostics)
        && let Some(cluster) = &cluster
        && let Err(error) = schemas::check_subjects(config, cluster, &policies, &mut diagnostics)
    {
        diagnostics.add_failure(DiagnosticCheck::Subjects, error);
    }
    // A name lookup may still be blocked.
    runtime.shutdown_background();
    Ok(diagnostics)
}
