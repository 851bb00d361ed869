//! `schemagate scan`: its options, progress bar and report.

use std::path::Path;

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::depth::ScanDepth;
use super::draft::draft_policies;
use super::error::ScanError;
use super::result::{ScanOutcome, SchemaUsage, TopicScanResult};
use super::scan_topics;
use crate::commands::output::{CommandReport, print_error};
use crate::config::{Config, GlobPattern, PolicyMode};

#[derive(Debug, clap::Args)]
pub(crate) struct ScanArgs {
    /// Names or globs [default: all but internal and dead-letter topics]
    #[arg(value_name = "TOPIC", value_parser = GlobPattern::new)]
    topics: Vec<GlobPattern>,
    /// How many of the newest offsets to read in each partition
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    sample: u32,
    /// Read every record
    #[arg(long, conflicts_with = "sample")]
    all: bool,
    /// Print [[policy]] tables: enforce where --all found a topic clean, and otherwise audit
    #[arg(long)]
    emit_policy: bool,
}

pub(crate) fn run_scan(config_path: &Path, args: &ScanArgs) -> Result<CommandReport, ScanError> {
    let mut config = Config::load(config_path)?;
    let depth = if args.all {
        ScanDepth::All
    } else {
        ScanDepth::Sample(args.sample)
    };
    // The progress bar draws on standard error, and only if that is a terminal.
    let style =
        ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} offsets, {elapsed}");
    let progress_bar =
        ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let topics = scan_topics(
        &mut config,
        &args.topics,
        depth,
        |offsets_read, total_offsets| {
            if progress_bar.length() != Some(total_offsets) {
                progress_bar.set_length(total_offsets);
            }
            progress_bar.set_position(offsets_read);
        },
    );
    progress_bar.finish_and_clear();
    let topics = topics?;

    let is_complete = topics.iter().all(|topic| topic.error.is_none());
    let mut fields = json!({ "sample": (!args.all).then_some(args.sample), "topics": topics });
    if args.emit_policy {
        let draft = draft_policies(config_path, &config, &topics, depth)?;
        for topic in &topics {
            if let Some(error) = &topic.error {
                let _ = print_error(format_args!("{}: {error}", topic.topic));
            }
        }
        fields["policy"] = draft.as_str().into();
        // A draft is meant for topics that may have invalid records, so those are not a failure
        // here.
        let mut report = CommandReport::new(is_complete, fields);
        report.add_verbatim(&draft);
        return Ok(report);
    }
    let mut report = CommandReport::new(
        is_complete && topics.iter().all(|topic| topic.invalid == 0),
        fields,
    );
    let mut counts = Vec::new();
    // The most severe outcomes are printed last, so that they stay visible in a terminal.
    for outcome in ScanOutcome::ALL.into_iter().rev() {
        let matching_topics: Vec<_> = topics
            .iter()
            .filter(|topic| topic.outcome == outcome)
            .collect();
        matching_topics
            .iter()
            .for_each(|topic| add_topic_lines(topic, &mut report));
        if !matching_topics.is_empty() {
            counts.insert(
                0,
                format!(", {}: {}", outcome.as_str(), matching_topics.len()),
            );
        }
    }
    report.add_line(format_args!("topics: {}{}", topics.len(), counts.concat()));
    if !args.all {
        report.add_line(format_args!(
            "read the newest {} offsets of each partition; --all reads everything",
            args.sample
        ));
    }
    Ok(report)
}

fn add_topic_lines(topic: &TopicScanResult, report: &mut CommandReport) {
    let TopicScanResult {
        records,
        invalid,
        unchecked,
        ..
    } = *topic;
    let mut line = format!(
        "{}: {}, records: {records}",
        topic.topic,
        topic.outcome.as_str()
    );
    if let Some(invalid_ratio) = topic.invalid_share.filter(|_| invalid > 0) {
        line += &match invalid_ratio * 100.0 {
            ..0.1 => format!(", invalid: {invalid} (under 0.1%)"),
            percent => format!(", invalid: {invalid} ({percent:.1}%)"),
        };
    }
    if unchecked > 0 {
        line += &format!(", unchecked: {unchecked}");
    }
    let mut policy_details = vec![
        topic
            .mode
            .map_or("no policy", PolicyMode::as_str)
            .to_owned(),
    ];
    policy_details.extend(topic.owner.iter().map(|owner| format!("owner {owner}")));
    policy_details.extend(
        topic
            .inferred_policy
            .iter()
            .map(|(name, value)| format!("inferred {name} = {value}")),
    );
    report.add_line(format_args!("{line} [{}]", policy_details.join(", ")));
    let framing: Vec<_> = topic
        .framing
        .iter()
        .map(|(&kind, count)| format!("{} {count}", <&str>::from(kind)))
        .collect();
    let schemas: Vec<_> = topic.schemas.iter().map(format_schema_usage).collect();
    for (name, items) in [("framing", framing), ("schemas", schemas)] {
        if !items.is_empty() {
            report.add_line(format_args!("  {name}: {}", items.join(", ")));
        }
    }
    report.add_violations(&topic.violations);
    if let Some(error) = &topic.error {
        report.add_line(format_args!("  {error}"));
    }
}

fn format_schema_usage(usage: &SchemaUsage) -> String {
    let SchemaUsage { id, records, .. } = usage;
    match (usage.format, &usage.subject, usage.version) {
        (Some(format), Some(subject), Some(version)) => {
            format!("id {id} ({format}, {subject} v{version}) in {records}")
        }
        _ => format!("id {id} in {records}"),
    }
}
