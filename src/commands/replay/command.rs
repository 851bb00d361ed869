//! `schemagate replay`: runs the replay and builds its report.

use std::path::Path;

use super::arguments::ReplayArgs;
use super::error::ReplayError;
use super::replay_dead_letters;
use crate::commands::output::CommandReport;
use crate::config::Config;

pub(crate) fn run_replay(
    config_path: &Path,
    args: &ReplayArgs,
) -> Result<CommandReport, ReplayError> {
    let summary = replay_dead_letters(&mut Config::load(config_path)?, args)?;
    let mut report = CommandReport::new(summary.is_success(), &summary);
    let written_label = if args.dry_run {
        "would be written"
    } else {
        "written"
    };
    report.add_line(format_args!("{} {written_label}", summary.written));
    for (topic, count) in &summary.topics {
        report.add_line(format_args!("  {count} to {topic}"));
    }
    let other_counts = [
        (summary.already_written, "written by an earlier run"),
        (
            summary.skipped_valid,
            "skipped as valid records of rejected batches; --include-valid writes them",
        ),
        (
            summary.skipped_transactional,
            "skipped as part of a transaction; --include-transactional writes them",
        ),
        (
            summary.skipped_duplicates,
            "skipped as duplicates from a resent batch; --include-duplicates writes them",
        ),
        (
            summary.not_dead_letters,
            "skipped because they are not dead letters",
        ),
        (
            summary.misdirected,
            "for topics whose policy does not send dead letters here; set its dead_letter to this topic",
        ),
        (
            summary.unchecked,
            "not validated; run this again when the registry is available",
        ),
        (summary.failed, "could not be written"),
        (
            summary.still_invalid,
            "still invalid; register their schema or change the policy, or have their producer send corrected records",
        ),
    ];
    for (count, description) in other_counts.into_iter().filter(|&(count, _)| count > 0) {
        report.add_line(format_args!("{count} {description}"));
    }
    report.add_violations(&summary.violations);
    for error in &summary.errors {
        report.add_line(format_args!("error: {error}"));
    }
    Ok(report)
}
